package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is the tag, or the commit, that Go stamped into the binary.
func release() string {
	const module = "github.com/opdiff/opdiff"
	stamped := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" {
				stamped = m.Version
			}
		}
	}
	return stamped
}

func version() string {
	return fmt.Sprintf("%s %s/%s %s", release(), runtime.GOOS, runtime.GOARCH, runtime.Version())
}

func (in *invocation) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: takes(0, "no arguments"),
		Run: func(*cobra.Command, []string) { fmt.Fprintln(in.Stdout, "opdiff version", version()) },
	}
}
