package properties

import (
	"math"
	"strings"
	"testing"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/tensor"
)

// mostlyPassedOn returns a state of ones, of which only the first rows are computed.
func mostlyPassedOn(dtype tensor.DType, noise float64) *oracle.Result {
	o := oracle.NewOutput("state", dtype, []int{8192, 16}, 16)
	for i := range o.Values {
		o.Values[i] = 1
	}
	for r := range o.Rows {
		if o.Rows[r] = (oracle.Bound{Exact: true, Drift: 1e-60}); r < 256 {
			o.Rows[r] = oracle.Bound{Size: 4, Noise: 4 * noise}
		}
	}
	return &oracle.Result{Outputs: []oracle.Output{o}}
}

func TestNoRoundingExcusesAChangeToAnExactRow(t *testing.T) {
	const at = 5000
	want := mostlyPassedOn(tensor.F16, u)
	if v := judgeChanged(want, Limits{}, times(1)); v.Violation != nil || v.Unjudged != "" {
		t.Fatalf("the reference itself gets %+v", v)
	}
	// The f16 under 1 is only half an ulp of 1 away.
	v := judgeChanged(want, Limits{}, adding(-0x1p-11, at, at+1)).Violation
	if v == nil || !strings.Contains(v.Message, "must stay") || v.Index[0] != at/16 || v.Index[1] != at%16 {
		t.Errorf("the least change gets %+v", v)
	}
	if v := judgeChanged(want, Limits{}, adding(math.NaN(), at, at+1)).Violation; v == nil || v.Kind != op.NonFinite {
		t.Errorf("a NaN gets %+v", v)
	}
}

func TestExactRowsNeitherDiluteAnErrorNorEarnAPass(t *testing.T) {
	if v := judgeChanged(mostlyPassedOn(tensor.F32, u), Limits{}, adding(8*u, 0, 256*16)).Violation; v == nil || v.Check != Bias {
		t.Errorf("a bias of the computed rows gets %+v", v)
	}
	if Inconclusive(mostlyPassedOn(tensor.F32, 1)) == "" {
		t.Error("zeros would pass for every computed row, yet the case is judged")
	}
}
