package cli

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/opdiff/opdiff/variants/aicore"
)

var modelFlagNames = []string{"sanitize", "race-rate", "read-ahead", "model-seed"}

// modelFlags configure the model of the AI core.
type modelFlags struct {
	config aicore.Config
	set    *pflag.FlagSet
}

func (f *modelFlags) register(set *pflag.FlagSet) {
	set.BoolVar(&f.config.Sanitize, "sanitize", false, "AI core model: check every access, and report mistakes as faults")
	f.registerParameters(set)
}

func (f *modelFlags) registerParameters(set *pflag.FlagSet) {
	f.set = set
	set.Float64Var(&f.config.RaceRate, "race-rate", aicore.DefaultRaceRate, "AI core model: chance that an unfenced read of L0C crashes; amplified from about 1.2e-4")
	set.IntVar(&f.config.ReadAhead, "read-ahead", aicore.DefaultReadAhead, "AI core model: elements that a vector instruction reads before it writes")
	set.Uint64Var(&f.config.Seed, "model-seed", 0, "AI core model: seed of the junk in memory, and of the races")
}

func (f *modelFlags) validate() error {
	if rate := f.config.RaceRate; !(rate > 0 && rate <= 1) {
		return fmt.Errorf("--race-rate is %v, want more than 0 and at most 1", rate)
	}
	return nil
}

// apply puts t on a device that follows the flags.
func (f *modelFlags) apply(t target) (target, error) {
	if t.onModel != nil {
		t.Target = t.onModel(f.config)
		return t, f.validate()
	}
	for _, name := range modelFlagNames {
		if f.set.Changed(name) {
			return t, fmt.Errorf("--%s is only for kernels on the AI core model, such as cube; leave it out", name)
		}
	}
	return t, nil
}
