package deltarule

import (
	"math"
	"slices"
	"testing"

	"github.com/opdiff/opdiff/oracle"
)

// stateAfter writes the same key, without decay, once for each value.
func stateAfter(t *testing.T, beta float64, values, initial f) oracle.Output {
	t.Helper()
	keys := slices.Repeat(f{1, 0}, len(values))
	result, err := Reference(oneHead(keys, keys, values, slices.Repeat(f{beta}, len(values)), make(f, len(values)), initial), oracle.Arithmetic{})
	if err != nil {
		t.Fatal(err)
	}
	return result.Outputs[1]
}

func TestManySmallWritesAreAsLargeAsTheirSum(t *testing.T) {
	state := stateAfter(t, 1e-3, slices.Repeat(f{1}, 400), f{0, 0})
	if size := state.Rows[0].Size; size < state.Values[0]*(1-1e-12) {
		t.Errorf("the terms of %v have the size %v", state.Values, size)
	}
}

func TestUndampedErrorsAddUp(t *testing.T) {
	// At beta = 2 each token reflects the state, and keeps every earlier error whole.
	const tokens = 100
	bound := stateAfter(t, 2, make(f, tokens), f{1, 0}).Rows[0]
	if bound.Drift < math.Sqrt(tokens)*bound.Noise {
		t.Errorf("got %+v", bound)
	}
}

func TestAnErasedChannelKeepsItsShareOfTheError(t *testing.T) {
	state := stateAfter(t, 1, f{100, 0}, f{0, 0})
	if state.Values[0] != 0 || state.Shares[0] < 0.99 || state.Shares[1] > 0.71 {
		t.Errorf("%v has the shares %v", state.Values, state.Shares)
	}
}

func TestAScaledQueryMayUnderflow(t *testing.T) {
	call := oneHead(f{6e-5, 0}, f{1, 0}, f{0}, f{0}, f{0}, f{300, 0})
	call.Attrs["scale"] = "0.001"
	result, _ := Reference(call, oracle.Arithmetic{Precision: oracle.F16})
	if unit := result.Outputs[0].Rows[0].Unit(); unit < 300*oracle.F16.Underflow() {
		t.Errorf("the unit is %v", unit)
	}
}
