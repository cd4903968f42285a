package cli

import (
	"github.com/spf13/cobra"

	"github.com/opdiff/opdiff/internal/engine/campaign"
	"github.com/opdiff/opdiff/internal/engine/score"
	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/internal/report/figures"
)

func (in *invocation) scoreCommand() *cobra.Command {
	var flags runFlags
	var seed string
	command := &cobra.Command{
		Use:   "score [flags] [VARIANT...]",
		Short: "Score opdiff's verdict and other tools' tolerances on the built-in kernels",
		Long: `Score runs the same cases on sound and faulty variants, and judges each reply by
opdiff's limits and by each tolerance. It also checks each finding's rule and hint against the truth.
By default it takes all but the builds of the Ascend prefill kernel, which takes some minutes.`,
		Example:               "  opdiff score --cases 100",
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, names []string) (err error) {
			if err := flags.validate(); err != nil {
				return err
			}
			if flags.config.Seed, err = parseSeed(seed); err != nil {
				return err
			}
			chosen := map[string]bool{}
			for _, name := range names {
				if _, err := in.builtinTarget(name); err != nil {
					return err
				}
				chosen[name] = true
			}
			var kernels []score.Kernel
			for _, v := range in.Variants {
				if chosen[v.Name] || len(names) == 0 && !isAscend(v.Name) {
					kernels = append(kernels, score.Kernel{Name: v.Name, Sound: v.Sound, Target: v.Target, Trigger: v.Trigger, Hint: v.Hint, Staged: v.Staged})
				}
			}
			config, done := in.campaignConfig(&flags)
			result, err := score.Run(command.Context(), config, kernels)
			if done(); err != nil {
				return err
			}
			in.exit = exitStatus(record.Pass, result.Interrupted)
			return in.print(flags.jsonFile, figures.ScoreText(result), func() ([]byte, error) { return figures.ScoreJSON(result) })
		},
	}
	flags.set = command.Flags()
	flags.set.IntVar(&flags.config.Cases, "cases", campaign.DefaultCases, "how many cases to judge on each kernel")
	registerCampaign(flags.set, &seed, &flags.config)
	flags.registerJSON(flags.set)
	return command
}
