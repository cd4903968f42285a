package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/opdiff/opdiff/internal/atomicfile"
	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/internal/report"
	"github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/python"
)

func (in *invocation) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Write the Python adapter and a starter kernel into this folder",
		Long:  "Init writes opdiff_adapter.py and kernel.py. It never replaces a file.",
		Args:  takes(0, "no arguments"),
		RunE: func(*cobra.Command, []string) error {
			if err := in.writeNew("opdiff_adapter.py", python.Adapter); err != nil {
				return err
			}
			if _, err := campaign.Operator(in.Operators, deltarule.Name); err != nil {
				return nil // the starter is of no use to a command with other operators
			}
			if err := in.writeNew("kernel.py", python.Starter); err != nil {
				return err
			}
			fmt.Fprintf(in.Stdout, "\nCheck the starter (it needs NumPy), then put your own kernel in it:\n\n  %s\n",
				report.ShellLine(in.program, "check", "--", "python3", "kernel.py"))
			return nil
		},
	}
}

func (in *invocation) writeNew(name, text string) error {
	if _, err := os.Lstat(name); err != nil {
		if err := atomicfile.Write(name, []byte(text)); err != nil {
			return err
		}
		fmt.Fprintln(in.Stdout, "wrote", name)
		return nil
	}
	if existing, _ := os.ReadFile(name); string(existing) == text {
		fmt.Fprintln(in.Stdout, "kept", name+", which is up to date")
	} else {
		fmt.Fprintln(in.Stdout, "kept your", name+"; move it away and run init again for a fresh one")
	}
	return nil
}
