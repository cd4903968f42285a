package deltarule

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"pgregory.net/rapid"

	"github.com/opdiff/opdiff/op"
	rule "github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

// Cases draws cases of a region that a kernel with this declaration can take.
// It works under rapid.Check; [Build] gives a case's tensors.
func Cases(region *shapes.Region, caps op.Capabilities) *rapid.Generator[shapes.Case] {
	return rapid.Custom(func(t *rapid.T) shapes.Case {
		box, budget := drawBox(t)
		return drawCase(t, region.Draw(t, box, budget), caps, 20)
	})
}

// NumberedCases draws a campaign's case with the given number. The first hundred
// cover every triple of coarse size classes, and later ones sweep the lengths.
func NumberedCases(region *shapes.Region, caps op.Capabilities, number int) *rapid.Generator[shapes.Case] {
	box, budget, ok := boxOfNumber(number)
	if !ok {
		return Cases(region, caps)
	}
	return rapid.Custom(func(t *rapid.T) shapes.Case {
		// These cases are there for their shape, which hard values would often hide.
		return drawCase(t, region.Draw(t, box, budget), caps, 60)
	})
}

func drawCase(t *rapid.T, shape shapes.Shape, caps op.Capabilities, gentlePercent int) shapes.Case {
	c := shapes.Case{Shape: shape, DType: shapes.OneOf(t, caps.Activations()...), Recipe: recipe, Seed: shapes.Seed(t)}
	c.StateDType = caps.StateDType(c.DType)
	c.Options = drawOptions(t, caps)
	if shapes.Percent(t, gentlePercent) {
		c.Values = drawGentleValues(t)
	} else {
		c.Values = drawHardValues(t, caps, caps.Precision.For(c.DType))
	}
	return tidy(c)
}

func drawOptions(t *rapid.T, caps op.Capabilities) map[string]string {
	options := map[string]string{"scale": shapes.OneOf(t, "", "", "", "", "1", "1", "0.3", "0.017", "2.5")}
	for _, o := range optionalInputs {
		if caps.Has(o.feature) && shapes.Percent(t, 22) {
			options[o.name] = o.setting
		}
	}
	return options
}

// drawGentleValues keeps a long memory, so that a fault anywhere reaches the results.
func drawGentleValues(t *rapid.T) map[string]string {
	return map[string]string{
		gates: shapes.OneOf(t, "", "", "", "", "zero", "scattered-zeros", "usual"),
		beta:  shapes.OneOf(t, "", "", "", "high"),
		state: shapes.OneOf(t, "", "", "", "zero"),
	}
}

// drawHardValues combines regimes, as most value-dependent faults need several at once.
func drawHardValues(t *rapid.T, caps op.Capabilities, precision oracle.Precision) map[string]string {
	drawn := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(regimes)) {
		choices := slices.DeleteFunc(slices.Clone(regimes[name]), func(regime string) bool {
			feature, needed := regimeFeatures[regime]
			// 16-bit arithmetic cannot be judged under a beta that stays near 2.
			return needed && !caps.Has(feature) || regime == "near-2" && precision != oracle.F32
		})
		if shapes.Percent(t, cmp.Or(regimePercent[name], 25)) {
			drawn[name] = shapes.OneOf(t, choices...)
		}
	}
	switch theme := shapes.Uniform(t, 100); {
	case theme < 60:
	case theme < 76: // an ill-conditioned inverse
		drawn[keys] = shapes.OneOf(t, "identical", "identical", "near-parallel", "runs", "periodic")
		drawn[gates] = shapes.OneOf(t, "", "zero", "constant-tiny")
		drawn[beta], drawn[keyNorms] = shapes.OneOf(t, "high", "one"), ""
	case theme < 82: // the decay path alone
		drawn[beta], drawn[state] = "zero", ""
		drawn[gates] = shapes.OneOf(t, "", "zero", "constant-tiny")
	case theme < 88: // the writes alone
		drawn[gates], drawn[state] = "zero", "zero"
	case theme < 94:
		drawn[gates] = shapes.OneOf(t, "violent", "edge-spikes", "near-underflow")
	case caps.Has(rule.GInf):
		drawn[gates] = "resets"
	}
	keepInRange(drawn)
	return drawn
}

// keepInRange drops combinations that would leave nothing to judge.
func keepInRange(drawn map[string]string) {
	if drawn[values] == "large" || drawn[state] == "large" {
		if drawn[queryNorms] == "large" {
			drawn[queryNorms] = ""
		}
	}
	if drawn[state] == "zero" && (drawn[values] == "zero" || drawn[beta] == "zero") {
		drawn[state] = ""
	}
}

// tidy drops the settings that have no effect.
func tidy(c shapes.Case) shapes.Case {
	c.Options, c.Values = shapes.Compact(c.Options), maps.Clone(c.Values)
	for input, regime := range map[string]string{"g": gates, "beta": beta, "initial_state": state} {
		if c.Options[input] == absent {
			delete(c.Values, regime)
		}
	}
	if c.Options["gk"] == "" {
		delete(c.Values, channelGates)
	}
	c.Values = shapes.Compact(c.Values)
	return c
}

// Revealing returns c with values that each expose one path of the operator.
func Revealing(c shapes.Case, caps op.Capabilities) []shapes.Case {
	var cases []shapes.Case
	for i, regime := range []map[string]string{
		nil,
		{gates: "usual", beta: "high"},
		{gates: "zero", state: "zero"},
		{gates: "usual", beta: "zero"},
		{keys: "near-parallel", queries: "equal-keys", values: "positive"},
		{values: "large"},
	} {
		other := c
		other.Values, other.Seed = regime, shapes.Mix(c.Seed, uint64(100+i))%1e9
		cases = append(cases, other)
	}
	if slices.Contains(caps.Activations(), tensor.F32) {
		cases[0].DType, cases[0].StateDType = tensor.F32, tensor.F32 // the tightest limits
	}
	// The usual scale is 1 at dk = 1, where it would hide its own mishandling.
	cases[1].Options = map[string]string{"scale": "0.3"}
	maps.Copy(cases[1].Options, c.Options)
	for i := range cases {
		cases[i] = tidy(cases[i])
	}
	return cases
}

// Admits reports the feature or state type that c needs and the kernel lacks.
func Admits(c shapes.Case, caps op.Capabilities) error {
	var needed []string
	for _, o := range optionalInputs {
		if c.Options[o.name] != "" {
			needed = append(needed, o.feature)
		}
	}
	needed = append(needed, regimeFeatures[c.Values[gates]], regimeFeatures[c.Values[beta]])
	if slices.Contains(c.Shape.Lens, 0) {
		needed = append(needed, rule.EmptySeq)
	}
	for _, feature := range needed {
		if feature != "" && !caps.Has(feature) {
			return fmt.Errorf("it needs the feature %s, which the kernel does not declare", feature)
		}
	}
	if has, declared := cmp.Or(c.StateDType, c.DType), caps.StateDType(c.DType); has != declared {
		return fmt.Errorf("its state is in %s, and the kernel's in %s", has, declared)
	}
	return nil
}
