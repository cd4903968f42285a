package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opdiff/opdiff/internal/bisect"
	"github.com/opdiff/opdiff/internal/report"
	"github.com/opdiff/opdiff/variants/ascend"
)

func (in *invocation) bisectCommand() *cobra.Command {
	var flags runFlags
	var search searchFlags
	var builds, caseFile string
	var config bisect.Config
	command := &cobra.Command{
		Use:   "bisect [flags] --builds GOOD..BAD",
		Short: "Find the build in which a failure came, or went",
		Long: `Bisect follows one failure through the built-in history. Without --case, it first
looks for a case that fails on the bad end and passes on the good one.

It exits with 0 if it names a build, and 125 if the ends do not verify or
skipped builds hide the answer.`,
		Example: `  opdiff bisect --builds 00e39ab5..d0906c3e --case beta-cast
  opdiff bisect --builds a9c66ddb..048d0427 --case beta-cast --find-fix`,
		Args:                  takes(0, "only flags"),
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, _ []string) error {
			if !strings.Contains(builds, "..") || strings.Contains(builds, ",") {
				return fmt.Errorf("--builds is %q, want GOOD..BAD from %s", builds, strings.Join(ascend.History(), ", "))
			}
			targets, err := in.buildTargets(builds, &flags)
			if err != nil {
				return err
			}
			if len(targets) < 2 {
				return errors.New("both ends of --builds are the same; name two builds")
			}
			for _, t := range targets {
				config.Builds = append(config.Builds, bisect.Build{Name: t.variant, Target: t.Target})
			}
			if err := search.resolve(command, &flags.config); err != nil {
				return err
			}
			if caseFile != "" {
				saved, err := loadOneCase(caseFile)
				if err != nil {
					return err
				}
				config.Case = &saved
			}
			badEnd := targets[len(targets)-1]
			if config.FindFix {
				badEnd = targets[0]
			}
			return in.bisect(command, config, &flags, badEnd)
		},
	}
	set := command.Flags()
	set.StringVar(&builds, "builds", "", "the `RANGE` of built-in builds, the older one first")
	set.StringVar(&caseFile, "case", "", "follow this saved case: a `FILE`, or a bug from 'opdiff repro'")
	set.BoolVar(&config.FindFix, "find-fix", false, "look for the first good build; the range is then BAD..GOOD")
	search.register(set, &flags.config)
	flags.register(set)
	return command
}

func (in *invocation) bisect(command *cobra.Command, config bisect.Config, flags *runFlags, badEnd target) error {
	var done func()
	config.Campaign, done = in.campaignConfig(flags)
	result, err := bisect.Run(command.Context(), config)
	if done(); err != nil {
		return err
	}
	in.exit = bisectStatus(result)
	return in.publish(&flags.outputs, report.BisectText(result, in.replayLine(flags, badEnd)), report.BisectRecord(result, in.replayLine(flags, badEnd)))
}

func bisectStatus(result *bisect.Result) int {
	switch {
	case result.Interrupted:
		return exitInterrupted
	case result.First == "":
		return exitUntestable
	}
	return exitPass
}

// buildTargets reads a list of variants and of ranges of the history, such as "vector,88d8b965..cube".
func (in *invocation) buildTargets(list string, flags *runFlags) (targets []target, err error) {
	if err := flags.validate(); err != nil {
		return nil, err
	}
	for item := range strings.SplitSeq(list, ",") {
		names, err := expandRange(item)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			t, err := in.builtinTarget(strings.TrimSpace(name))
			if err == nil {
				t, err = flags.model.apply(t)
			}
			if err != nil {
				return nil, err
			}
			targets = append(targets, t)
		}
	}
	return targets, nil
}

func expandRange(item string) ([]string, error) {
	older, newer, isRange := strings.Cut(item, "..")
	if !isRange {
		return []string{item}, nil
	}
	history := ascend.History()
	var ends [2]int
	for i, name := range []string{older, newer} {
		if ends[i] = slices.Index(history, strings.TrimSpace(name)); ends[i] < 0 {
			return nil, fmt.Errorf("%q is not in the history;%s it is %s", name, suggest(name, history), strings.Join(history, ", "))
		}
	}
	if ends[0] > ends[1] {
		return nil, fmt.Errorf("%s is newer than %s; write %[2]s..%[1]s, and to bisect for a fix add --find-fix", older, newer)
	}
	return history[ends[0] : ends[1]+1], nil
}
