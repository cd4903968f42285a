package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is the release, or the commit, that Go stamped into the binary.
func version() string {
	const module = "github.com/opdiff/opdiff"
	stamped := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" {
				stamped = m.Version
			}
		}
	}
	return fmt.Sprintf("%s %s/%s %s", stamped, runtime.GOOS, runtime.GOARCH, runtime.Version())
}

func (in *invocation) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: takes(0, "no arguments"),
		Run: func(*cobra.Command, []string) { fmt.Fprintln(in.Stdout, "opdiff version", version()) },
	}
}
