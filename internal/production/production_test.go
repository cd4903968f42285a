// Package production_test holds kernels that go wrong only when they are called as production calls them.
package production_test

import (
	"flag"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/opdiff/opdiff/internal/engine/campaign"
	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/internal/report"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/add"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/tensor"
)

var (
	cases = flag.Int("cases", 60, "how many cases each sound kernel must pass")
	seeds = flag.Int("seeds", 0, "from how many seeds each fault must be caught; if 0, the quick ones get one")
)

var families = map[string]family{
	"decode": inPython("kernels.py", "decode"), "matmul": inPython("kernels.py", "matmul"), "add": inPython("kernels.py", "add"),
	"conv1d": inPython("torch_kernels.py", "conv1d"), "rms_norm": inPython("torch_kernels.py", "rms_norm"),
	"rms_norm_in_place": inPython("torch_kernels.py", "rms_norm_in_place"),
	"softmax-c":         softmaxInC, "matmul-go": matmulInGo, "add-go": addInGo,
}

func isSlow(name string) bool {
	return strings.HasPrefix(name, "rms_norm") || strings.HasPrefix(name, "conv1d")
}

// faults holds a pattern for each one's cause, in the message and the title of its shrunk case.
var faults = map[string]string{
	// Strides.
	"decode/token-stride-assumed":     `seq_lens=\[1, 1\] hqk=1 hv=1 dk=[12] dv=1 .* key.layout=[a-z]+$`,
	"conv1d/gradient-read-as-dense":   `grad_(x|weight) .* grad_out.layout=\S+$`,
	"softmax-c/columns-assumed-dense": `cols=2, .* x.layout=(stepped|transposed)$`,
	"softmax-c/clears-the-padding":    `^wrote 1 element in the .* rows=[12] cols=1, f32, x.layout=[a-z]+$`,
	"matmul-go/rows-assumed-dense":    `m=2 n=1 k=1 groups=1, .*a.layout=[a-z]+$`,
	"add-go/start-rounded-down":       `n=1, f32, y.layout=unaligned$`,
	// Offsets.
	"decode/wraps-at-2^32":    `dk=1 dv=1 .* state.layout=past-2\^32$`,
	"matmul-go/wraps-at-2^32": `m=4 n=1 k=1 groups=1, f32, a.layout=past-2\^32$`,
	"softmax-c/wraps-at-2^31": `rows=[34] cols=2, .*x.layout=past-2\^3[12]$`,
	// In place.
	"decode/pool-not-updated":          `^final_state .* len=1 hqk=1 hv=1 dk=1 dv=1 spare=1, [^.]*$`,
	"decode/slots-remembered":          `seq_lens=\[1, 1\] hqk=1 hv=1 dk=1 dv=1 spare=1`,
	"rms_norm_in_place/updates-a-copy": ` x.layout=\S+$`,
	"softmax-c/writes-elsewhere":       `rows=1 cols=1, [^.]*$`,
	"add-go/only-returns":              `n=1, [^.]*$`,
	"add-go/one-too-many":              `^wrote outside the elements of x n=7, f32$`,
	// What the kernel allocates.
	"add/unmasked-store":           `^wrote 7 elements in the margin after the tensor from empty\(\) at kernels.py:\d+, of shape \[1\].* n=1, \w+$`,
	"matmul/adds-to-empty":         `NaN.* m=17 n=1 k=1 groups=1, \w+$`,
	"rms_norm/unmasked-store":      `^wrote 31 elements in the margin after the tensor from empty\(\) at .* rows=1 cols=1, \w+$`,
	"rms_norm/last-rows-unwritten": `NaN.* rows=5 cols=1, \w+$`,
	// The whole range.
	"matmul/operand-through-f16":   `m=1 n=1 k=1 groups=1, .*range=vast-a$`,
	"matmul/sum-through-f16":       `m=1 n=1 k=1 groups=1, .*range=vast-sums$`,
	"decode/value-through-f16":     `dk=1 dv=1 .*values=vast$`,
	"rms_norm/input-saturates":     `rows=1 cols=1, .*x=vast$`,
	"rms_norm/squares-through-f16": `rows=1 cols=1, .*x=(vast|offset)$`,
}

func check(t *testing.T, name string, config campaign.Config) *record.Result {
	t.Helper()
	of, fault, _ := strings.Cut(name, "/")
	config.Operators, config.Target, config.FailFast = operators.All(), families[of](t, fault), true
	result, err := campaign.Check(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestFaultsShrinkToTheirCause(t *testing.T) {
	t.Parallel()
	for name, cause := range faults {
		if *seeds == 0 && isSlow(name) && name != "conv1d/gradient-read-as-dense" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var needed []int
			for seed := range uint64(max(*seeds, 1)) {
				result := check(t, name, campaign.Config{Seed: seed + 1, Brief: true})
				if len(result.Findings) != 1 || !regexp.MustCompile(cause).MatchString(result.Findings[0].Message+" "+result.Findings[0].Title) {
					t.Errorf("seed %d: want %s in\n%s", seed+1, cause, report.Text(result))
				}
				needed = append(needed, result.Cases)
			}
			t.Logf("%s: caught within %d cases", name, slices.Max(needed))
		})
	}
}

func TestSoundKernelsPass(t *testing.T) {
	t.Parallel()
	names := []string{"rms_norm/resizes", "rms_norm_in_place/sound"}
	for of := range families {
		if !isSlow(of) {
			names = append(names, of+"/sound")
		}
	}
	if *seeds > 0 {
		names = append(names, "conv1d/sound", "rms_norm/sound", "rms_norm/compiled")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if result := check(t, name, campaign.Config{Seed: 1, Cases: *cases, Brief: true}); result.Verdict != record.Pass {
				t.Error(report.Text(result))
			}
		})
	}
}

func TestARuleNamesTheLayout(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"add-go/start-rounded-down": "fails when y is unaligned",
		"matmul-go/wraps-at-2^32":   "fails when m >= 4 and a is spread past offset 2^32",
	} {
		if got := check(t, name, campaign.Config{Seed: 1}).Findings[0].RuleInWords(); got != want {
			t.Errorf("%s %s, want: %s", name, got, want)
		}
	}
}

func TestADomainLimitsTheLayouts(t *testing.T) {
	t.Parallel()
	for where, verdict := range map[string]record.Verdict{
		"*.layout!=unaligned": record.Pass, "y.layout==plain|stepped": record.Pass, "y.layout==unaligned": record.Fail, "*.layout==unaligned": record.Fail,
	} {
		if result := check(t, "add-go/start-rounded-down", campaign.Config{Where: where, Cases: 200, Brief: true}); result.Verdict != verdict {
			t.Errorf("%s: %s", where, report.Text(result))
		}
	}
}

func TestAPassSaysWhatTheDeclarationKeptFromIt(t *testing.T) {
	t.Parallel()
	narrow := add.Target(op.Capabilities{Precision: oracle.F16, Domain: "n<=99"}, func(in *add.Inputs) []float32 {
		for i := range in.X {
			in.X[i] = float32(tensor.F16.Round(float64(in.X[i] + in.Y[i])))
		}
		return in.X
	})
	result, err := campaign.Check(t.Context(), campaign.Config{Operators: operators.All(), Target: narrow, Cases: 200})
	for _, want := range []string{`^PASS`, `the undeclared feature strided`, `offsets past 2\^31, which need strides`, `inputs over \d{4}, as precision=f16`} {
		if err != nil || !regexp.MustCompile(want).MatchString(report.Text(result)) {
			t.Errorf("want %s: %v\n%s", want, err, report.Text(result))
		}
	}
}

func TestATypedKernelCannotDeclareStrides(t *testing.T) {
	_, _, err := add.Target(op.Capabilities{Features: []string{op.Strided}}, nil).Open(t.Context())
	if err == nil || !strings.Contains(err.Error(), "op.OnViews") {
		t.Error(err)
	}
}
