package field_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/opdiff/opdiff/internal/engine/campaign"
	"github.com/opdiff/opdiff/internal/engine/score"
	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/op"
)

var (
	set   = flag.String("set", "", "the faults to measure: first, second and so on; the last has those that no rule was tuned on")
	seeds = flag.Int("seeds", 1, "from how many seeds")
	first = flag.Uint64("seed", 1, "the first seed")
)

// each measures the faults of the chosen set, and then sums up what the measurements returned.
func each[T any](t *testing.T, measure func(t *testing.T, f fault, config campaign.Config) T, sum func(all []T)) {
	families, ok := sets()[*set]
	if !ok {
		t.Skip("needs -set; run make soak-field")
	}
	var lock sync.Mutex
	var all []T
	t.Cleanup(func() { sum(all) })
	for _, f := range faultsOf(families) {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(*seeds) {
				one := measure(t, f, campaign.Config{Operators: []*op.Operator{f.operator}, Target: f.target(), Seed: *first + seed, FailFast: true})
				lock.Lock()
				all = append(all, one)
				lock.Unlock()
			}
		})
	}
}

func TestFaultsAreCaughtEarly(t *testing.T) {
	const late = 250
	each(t, func(t *testing.T, f fault, config campaign.Config) int {
		config.Survey = func(o campaign.Observation) bool { return o.Status != record.Failed }
		result, err := campaign.Check(t.Context(), config)
		if err != nil || result.Failed() == 0 {
			t.Errorf("%s: missed from seed %d: %v", f.name, config.Seed, err)
		} else if result.Cases > late/2 {
			t.Logf("%s: %d cases from seed %d", f.name, result.Cases, config.Seed)
		}
		return result.Cases
	}, func(until []int) {
		slices.Sort(until)
		early, _ := slices.BinarySearch(until, late+1)
		t.Logf("%d runs: a median of %d cases, %d at the 90th percentile, at most %d, and %d runs over %d",
			len(until), until[len(until)/2], until[len(until)*9/10], slices.Max(until), len(until)-early, late)
	})
}

func TestRulesAndHintsAreTrue(t *testing.T) {
	each(t, func(t *testing.T, f fault, config campaign.Config) string {
		result, err := campaign.Check(t.Context(), config)
		if err != nil || len(result.Findings) == 0 {
			t.Errorf("%s: missed from seed %d: %v", f.name, config.Seed, err)
			return "missed"
		}
		found, outcome, agreed := result.Findings[0], "no rule", ""
		if found.RuleInWords() != "" {
			share := agreement(t, f, config, found.Rule)
			if outcome, agreed = "right", fmt.Sprintf("%.0f%%", 100*share); share < score.Enough {
				outcome = "wrong"
				t.Fail()
			}
		}
		if found.Hint != "" && !slices.Contains(f.hints, found.Hint) {
			outcome += ", untrue hint"
			t.Fail()
		} else if found.Hint != "" {
			outcome += ", true hint"
		}
		t.Logf("%s (%.1f s): %s %s: %s; %s; %s %q", f.name, result.Seconds, outcome, agreed, found.Title, found.RuleInWords(), found.Hint, found.Notes)
		return outcome
	}, func(outcomes []string) {
		counts := map[string]int{}
		for _, part := range strings.Split(strings.Join(outcomes, ", "), ", ") {
			counts[part]++
		}
		t.Logf("%d runs: %v", len(outcomes), counts)
	})
}

// agreement holds a rule against the shapes of another campaign.
func agreement(t *testing.T, f fault, config campaign.Config, conditions []string) float64 {
	config.Seed += 1000
	kernel, err := config.Open(t.Context(), f.target())
	if err != nil {
		t.Fatal(err)
	}
	defer kernel.Close()
	return score.Agreement(kernel.Scope, conditions, f.strikes)
}

// TestAReportSaysNothingUntrue holds one campaign for each way in which a rule or a hint is apt to mislead.
func TestAReportSaysNothingUntrue(t *testing.T) {
	for _, c := range []struct {
		set, name  string
		seed       uint64
		rule, note string
	}{
		{"sixth", "exit-by-thread-for-lane", 1, "rows>=2,cols<=127,cols<32*rows", "its symptom varies"},
		{"sixth", "scale-fixed-at-half", 1, "keys>=2,d!=4", ""},
		{"seventh", "padding-capped", 1, "vocab!=pow2(vocab)", "sinks under its limit"},
		{"seventh", "grid-axes-exchanged", 1, "(m+63)/64!=(n+63)/64", ""},
		{"seventh", "bins-as-sliding-window", 1, "width%bins>=2", ""},
		{"seventh", "first-output-without-stride", 2, "width>=2,taps>=4", ""},
		{"eighth", "last-block-unpadded", 1, "rows*cols%64!=0", ""},
		{"ninth", "padding-raises-sum-to-zero", 1, "height%2+width%3>=1", ""},
		{"fifth", "maximum-of-first-subgroups", 2, "", "depends on the values"},
		{"third", "bias-after-cap", 11, "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			faults := faultsOf(sets()[c.set])
			f := faults[slices.IndexFunc(faults, func(f fault) bool { return f.name == c.name })]
			result, err := campaign.Check(t.Context(), campaign.Config{Operators: []*op.Operator{f.operator}, Target: f.target(), Seed: c.seed, FailFast: true})
			if err != nil || len(result.Findings) != 1 {
				t.Fatal(result, err)
			}
			if found := result.Findings[0]; found.Hint != "" && !slices.Contains(f.hints, found.Hint) || strings.Join(found.Rule, ",") != c.rule || !strings.Contains(strings.Join(found.Notes, ""), c.note) {
				t.Errorf("got the rule %q, the hint %q and the notes %q", found.Rule, found.Hint, found.Notes)
			}
		})
	}
}
