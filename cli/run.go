package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/opdiff/opdiff/internal/atomicfile"
	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/internal/report"
	"github.com/opdiff/opdiff/variants/external"
)

// runFlags are the flags of every command that runs a kernel.
type runFlags struct {
	config       campaign.Config
	startTimeout time.Duration
	jsonFile     string
	set          *pflag.FlagSet
}

func (f *runFlags) register(set *pflag.FlagSet) {
	f.set, set.SortFlags = set, false
	set.BoolVar(&f.config.FailFast, "fail-fast", false, "stop after the first finding")
	set.StringVar(&f.jsonFile, "json", "", "write the result as JSON to `FILE`; - is standard output")
	set.DurationVar(&f.config.Timeout, "timeout", campaign.DefaultTimeout, "longest wait for one call")
	set.DurationVar(&f.startTimeout, "start-timeout", external.DefaultStartTimeout, "longest wait for a kernel to start")
	set.Float64Var(&f.config.Limits.MinCosine, "min-cosine", 0, "also fail a well-conditioned output whose cosine is lower")
	set.Float64Var(&f.config.Limits.MaxNRMSE, "max-nrmse", 0, "also fail a well-conditioned output whose NRMSE is higher")
}

func (f *runFlags) validate() (err error) {
	f.set.Visit(func(flag *pflag.Flag) {
		duration, notDuration := f.set.GetDuration(flag.Name)
		number, notNumber := f.set.GetInt(flag.Name)
		if notDuration == nil && duration <= 0 || notNumber == nil && number <= 0 {
			err = fmt.Errorf("--%s is %s, want more than 0", flag.Name, flag.Value)
		}
	})
	if err != nil {
		return err
	}
	return f.config.Limits.Validate()
}

// replayWords returns the flags that a replay needs to fail in the same way.
func (f *runFlags) replayWords() (words []string) {
	for _, name := range []string{"timeout", "start-timeout", "min-cosine", "max-nrmse"} {
		if flag := f.set.Lookup(name); flag.Changed {
			words = append(words, "--"+name, flag.Value.String())
		}
	}
	return words
}

// run conducts a campaign on the target, prints its result and sets the exit status.
func (in *invocation) run(f *runFlags, t target, conduct func(campaign.Config) (*campaign.Result, error)) error {
	if err := f.validate(); err != nil {
		return err
	}
	config := f.config
	config.Operators, config.Target, config.Variant = in.Operators, t.Target, t.variant
	status := newStatusLine(in.Stderr)
	if status != nil {
		config.Progress = status.update
	}
	result, err := conduct(config)
	if status != nil {
		status.erase()
	}
	if err != nil {
		return err
	}

	io.WriteString(in.textOutput(f.jsonFile), report.Text(result, func(file string) string {
		return report.ShellLine(slices.Concat([]string{in.program, "replay", file}, f.replayWords(), t.words)...)
	}))
	in.exit = exitStatus(result)
	if f.jsonFile == "" {
		return nil
	}
	text, err := report.JSON(result)
	if err != nil {
		return err
	}
	return in.writeFile(f.jsonFile, text)
}

func exitStatus(result *campaign.Result) int {
	switch verdict, _ := result.Verdict(); {
	case result.Interrupted:
		return exitInterrupted
	case verdict == campaign.Pass:
		return exitPass
	case verdict == campaign.Fail:
		return exitFail
	}
	return exitUntestable
}

// textOutput is standard output, unless the JSON goes there.
func (in *invocation) textOutput(jsonFile string) io.Writer {
	if jsonFile == "-" {
		return in.Stderr
	}
	return in.Stdout
}

func (in *invocation) writeFile(path string, data []byte) error {
	if path == "-" {
		_, err := in.Stdout.Write(data)
		return err
	}
	return atomicfile.Write(path, data)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}
