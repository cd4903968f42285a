package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/opdiff/opdiff/cli/internal/config"
	"github.com/opdiff/opdiff/internal/base/bounded"
	"github.com/opdiff/opdiff/internal/base/process"
	"github.com/opdiff/opdiff/internal/base/redact"
	"github.com/opdiff/opdiff/internal/engine/campaign"
	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/properties"
	"github.com/opdiff/opdiff/variants/external"
)

// runFlags are the flags of every command that runs a kernel.
type runFlags struct {
	config       campaign.Config
	startTimeout time.Duration
	outputs
	rule, reset, reference string
	configured             *external.Target // the reference of a target of the config
	job                    uint             // the first job's index
	devices                devices
	configPath             string
	file                   *config.File
	model                  modelFlags
	set                    *pflag.FlagSet
}

func (f *runFlags) registerFailFast(set *pflag.FlagSet) {
	set.BoolVar(&f.config.FailFast, "fail-fast", false, "stop after the first finding")
}

func (f *runFlags) register(set *pflag.FlagSet) {
	f.outputs.register(set)
	f.registerKernel(set)
}

// registerKernel adds the flags that say how a kernel is run and judged.
func (f *runFlags) registerKernel(set *pflag.FlagSet) {
	f.set, set.SortFlags = set, false
	set.DurationVar(&f.config.Timeout, "timeout", 0, "longest wait for one call; by default 10m, as a call may compile, and less once one has hung")
	set.DurationVar(&f.startTimeout, "start-timeout", external.DefaultStartTimeout, "longest wait for a kernel to start")
	f.registerLimits(set)
	set.StringVar(&f.reset, "reset", "", "a shell `COMMAND` that cleans the device, run before a dead kernel is restarted")
	f.registerReference(set)
	set.StringVar(&f.configPath, "config", "", "read targets and domains from `FILE`, by default opdiff.toml if there is one")
	f.model.register(set)
}

func (f *runFlags) registerLimits(set *pflag.FlagSet) {
	set.Float64Var(&f.config.Limits.MinCosine, "min-cosine", 0, "also fail a well-conditioned output whose cosine is lower")
	set.Float64Var(&f.config.Limits.MaxNRMSE, "max-nrmse", 0, "also fail a well-conditioned output whose NRMSE is higher")
	set.StringVar(&f.rule, "rule", "opdiff", "judge by another tool's tolerance instead: upstream, fla, torch or cann")
}

func (f *runFlags) validate() (err error) {
	f.set.Visit(func(flag *pflag.Flag) { err = cmp.Or(err, positive(f.set, flag.Name)) })
	if err != nil {
		return err
	}
	if f.rule != "" && f.rule != "opdiff" {
		if f.config.Peer, err = findPeer(f.rule); err != nil {
			return err
		}
	}
	if f.reset != "" {
		f.config.Reset = f.runReset
	}
	return f.config.Limits.Validate()
}

func positive(set *pflag.FlagSet, name string) error {
	duration, notDuration := set.GetDuration(name)
	number, notNumber := set.GetInt(name)
	if notDuration == nil && duration <= 0 || notNumber == nil && number <= 0 {
		return fmt.Errorf("--%s is %s, want more than 0", name, set.Lookup(name).Value)
	}
	return nil
}

func (f *runFlags) runReset(ctx context.Context, job int) error {
	job += int(f.job)
	ctx, cancel := context.WithTimeout(ctx, f.startTimeout)
	defer cancel()
	command := exec.Command("sh", "-c", strings.ReplaceAll(f.reset, jobPlaceholder, f.devices.of(job)))
	command.Env = append(command.Environ(), fmt.Sprint("OPDIFF_JOB=", job))
	output, err := process.Run(ctx, command)
	if err != nil {
		const mostShown = 300
		output = redact.OfLine(f.reset, "").Hide(output)
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(bounded.Last(output, mostShown)))
	}
	return nil
}

// finish applies the flags to a target, once they are all known.
func (f *runFlags) finish(t target, err error) (target, error) {
	if err = cmp.Or(err, f.validate()); err != nil {
		return t, err
	}
	return f.model.apply(t)
}

// run conducts a campaign on the target, prints its result and sets the exit status.
func (in *invocation) run(f *runFlags, t target, conduct func(campaign.Config) (*record.Result, error)) error {
	config, done := in.campaignConfig(f)
	config.Target, config.Variant = t.Target, t.variant
	result, err := conduct(config)
	if done(); err != nil {
		return err
	}
	result.Shard = shardOf(config, t, result)
	return in.publishRun(f, t, result)
}

// campaignConfig returns the flags' config, which shows its progress until done is called.
func (in *invocation) campaignConfig(f *runFlags) (config campaign.Config, done func()) {
	config = f.config
	config.Operators, config.Reference = in.Operators, f.referenceTarget()
	status := newStatusLine(in.Stderr)
	config.Notice = func(advice string) {
		if status != nil {
			io.WriteString(in.Stderr, eraseLine)
		}
		fmt.Fprintln(in.Stderr, "opdiff:", advice)
	}
	if status == nil {
		return config, func() {}
	}
	config.Progress = status.update
	return config, status.erase
}

// statusOf takes a bisection that names a build for a success, though its verdict is that of its bad end.
func statusOf(result *record.Result) int {
	if result.Answer() != "" {
		return exitStatus(record.Pass, result.Interrupted)
	}
	return exitStatus(result.Verdict, result.Interrupted)
}

func exitStatus(verdict record.Verdict, interrupted bool) int {
	switch {
	case interrupted:
		return exitInterrupted
	case verdict == record.Pass:
		return exitPass
	case verdict == record.Fail:
		return exitFail
	}
	return exitUntestable
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// findPeer returns the tolerance with this name.
func findPeer(name string) (*properties.Peer, error) {
	var names []string
	for _, peer := range properties.Peers() {
		if names = append(names, peer.Name); peer.Name == name {
			return &peer, nil
		}
	}
	return nil, fmt.Errorf("--rule has no tolerance %q: use opdiff, %s", name, strings.Join(names, ", "))
}
