package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/variants/ascend"
	"github.com/opdiff/opdiff/variants/external"
)

// A target is the kernel that a command line names.
type target struct {
	op.Target
	variant string   // the built-in variant's name, if it is one
	words   []string // how to name it to the replay command
	build   *ascend.Build
}

// splitAtDash separates a command's own arguments from the kernel's command line.
func splitAtDash(command *cobra.Command, args []string) (own, kernel []string, err error) {
	dash := command.ArgsLenAtDash()
	switch dash {
	case -1:
		return args, nil, nil
	case len(args):
		return nil, nil, errors.New("nothing follows --; give the command that starts your kernel")
	}
	return args[:dash], args[dash:], nil
}

func externalTarget(command []string, startTimeout time.Duration) target {
	child := external.Command(command[0], command[1:]...)
	child.StartTimeout = startTimeout
	return target{Target: child, words: append([]string{"--"}, command...)}
}

func (in *invocation) builtinTarget(name string) (target, error) {
	var names []string
	for _, v := range in.Variants {
		if v.Name == name {
			return target{Target: v.Target, variant: name, words: []string{"--variant", name}, build: v.Build}, nil
		}
		names = append(names, v.Name)
	}
	_, notFile := os.Stat(name)
	if _, notProgram := exec.LookPath(name); notFile == nil || notProgram == nil {
		return target{}, fmt.Errorf("unknown variant %q; to run your own kernel, put its command after --, or run 'opdiff list' for the built-in ones", name)
	}
	return target{}, fmt.Errorf("unknown variant %q;%s run 'opdiff list' for the built-in ones", name, suggest(name, names))
}
