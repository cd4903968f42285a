package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/opdiff/opdiff/internal/matrix"
	"github.com/opdiff/opdiff/internal/report"
	"github.com/opdiff/opdiff/variants/ascend"
)

func (in *invocation) matrixCommand() *cobra.Command {
	var flags runFlags
	var builds, seed string
	var config matrix.Config
	command := &cobra.Command{
		Use:   "matrix [flags] [CASE...]",
		Short: "Run the same cases on several builds, as one table",
		Long: `Matrix runs saved cases, or generated ones if --cases, --seed or --where is given.
By default it runs the cases of 'opdiff repro' on the whole history.

A dot is a pass. It exits with 1 if any cell fails.`,
		Example: `  opdiff matrix
  opdiff matrix --builds vector,d0906c3e..cube --cases 20 --where 'dv%16==0'`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, paths []string) error {
			targets, err := in.buildTargets(builds, &flags)
			if err != nil {
				return err
			}
			for _, t := range targets {
				config.Targets = append(config.Targets, t.Target)
			}
			if flags.config.Seed, err = parseSeed(seed); err != nil {
				return err
			}
			generated := slices.ContainsFunc([]string{"cases", "seed", "where"}, command.Flags().Changed)
			switch {
			case generated && len(paths) > 0:
				return errors.New("both saved cases and flags that generate cases; give one or the other")
			case !generated && len(paths) == 0:
				paths = bugNames()
			}
			if !generated {
				if config.Cases, err = loadCases(paths); err != nil {
					return err
				}
			}
			var done func()
			config.Campaign, done = in.campaignConfig(&flags)
			result, err := matrix.Run(command.Context(), config)
			if done(); err != nil {
				return err
			}
			in.exit = exitStatus(result.Verdict(), result.Interrupted)
			return in.publish(&flags.outputs, report.MatrixText(result), report.MatrixRecord(result))
		},
	}
	set, history := command.Flags(), ascend.History()
	set.StringVar(&builds, "builds", history[0]+".."+history[len(history)-1], "a `LIST` of variants and ranges of the history, with commas")
	set.IntVar(&config.Runs, "runs", 3, "how often to run each case on each build")
	set.IntVar(&flags.config.Cases, "cases", 20, "how many cases to generate")
	registerCampaign(set, &seed, &flags.config)
	flags.register(set)
	return command
}
