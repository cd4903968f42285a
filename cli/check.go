package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opdiff/opdiff/internal/campaign"
)

func (in *invocation) checkCommand() *cobra.Command {
	var flags runFlags
	var seed string
	command := &cobra.Command{
		Use:   "check [flags] (VARIANT | -- COMMAND ARG...)",
		Short: "Generate cases, judge a kernel, and shrink and save what fails",
		Long: `Check runs the cases saved in the output folder, and then new ones.

It exits with 0 if the kernel passed, 1 if it failed, 2 on bad usage,
125 if too little could be judged, and 130 if it was interrupted.`,
		Example: `  opdiff check stale-padding
  opdiff check --time 1m --where 'dk==128,dv==128' -- python3 kernel.py`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			t, err := in.checkTarget(command, args, &flags)
			if err != nil {
				return err
			}
			config := &flags.config
			if config.Seed, err = campaign.ParseSeed(seed); err != nil {
				return fmt.Errorf("--seed %w", err)
			}
			if config.Time > 0 && !command.Flags().Changed("cases") {
				config.Cases = 0
			}
			if config.Dir == "" || isFile(config.Dir) {
				return fmt.Errorf("--out is %q, want a folder", config.Dir)
			}
			return in.run(&flags, t, func(config campaign.Config) (*campaign.Result, error) {
				return campaign.Check(command.Context(), config)
			})
		},
	}
	set, config := command.Flags(), &flags.config
	set.StringVar(&seed, "seed", fmt.Sprint(campaign.DefaultSeed), "the campaign: a number `N`, or random")
	set.IntVar(&config.Cases, "cases", campaign.DefaultCases, "how many cases to judge")
	set.DurationVar(&config.Time, "time", 0, "search for this long, in place of a case count")
	set.StringVar(&config.Where, "where", "", "narrow the cases by `EXPR`, such as 'dk<=128,dv%16==0'")
	set.StringVar(&config.Dir, "out", "opdiff-out", "save findings in `DIR`, and run those first")
	set.DurationVar(&config.ShrinkTime, "shrink-time", campaign.DefaultShrinkTime, "longest time to shrink one finding")
	flags.register(set)
	return command
}

func (in *invocation) checkTarget(command *cobra.Command, args []string, flags *runFlags) (target, error) {
	names, kernel, err := splitAtDash(command, args)
	switch {
	case err != nil:
		return target{}, err
	case len(names) == 0 && kernel != nil:
		return externalTarget(kernel, flags.startTimeout), nil
	case len(names) == 0:
		return target{}, errors.New("nothing to check; name a variant from 'opdiff list', or put your kernel's command after --")
	case kernel != nil:
		return target{}, fmt.Errorf("both %q and a command after --; check one kernel at a time", names[0])
	case len(names) > 1:
		return target{}, fmt.Errorf("more than one variant; to run a command, write: opdiff check -- %s", strings.Join(names, " "))
	}
	return in.builtinTarget(names[0])
}
