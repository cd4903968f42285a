package properties

import (
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

const (
	rows, columns = 1024, 256
	u             = 0x1p-11
)

// reference returns two well-conditioned outputs of values from 0.5 to 1.5, with f16's error bounds.
func reference() *oracle.Result {
	result, random := &oracle.Result{}, rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"out", "state"} {
		o := oracle.NewOutput(name, tensor.F32, []int{rows / 4, 4, columns}, columns)
		for i := range o.Values {
			o.Values[i], o.Shares[i] = float64(float32(0.5+random.Float64())), 1.0/16
		}
		for r := range o.Rows {
			o.Rows[r] = oracle.Bound{Size: 16, Noise: 16 * u}
		}
		result.Outputs = append(result.Outputs, o)
	}
	return result
}

func judgeChanged(want *oracle.Result, extra Limits, change func(i int, x float64) float64) Verdict {
	return Judge(want, changed(want, change), extra)
}

// changed returns the reference as a reply, with each element of the last output changed.
func changed(want *oracle.Result, change func(i int, x float64) float64) op.Reply {
	reply := op.Reply{Tensors: map[string]tensor.Tensor{}}
	for _, o := range want.Outputs {
		values := slices.Clone(o.Values)
		for i, x := range values {
			if o.Name == "state" {
				values[i] = change(i, x)
			}
		}
		reply.Tensors[o.Name] = tensor.Of(o.DType, o.Shape, values)
	}
	return reply
}

func noise(units float64) func(int, float64) float64 {
	return func(i int, x float64) float64 { return x + units*u*float64(1-i%2*2) }
}

func times(factor float64) func(int, float64) float64 {
	return func(_ int, x float64) float64 { return factor * x }
}

func adding(amount float64, from, to int) func(int, float64) float64 {
	return func(i int, x float64) float64 {
		if from <= i && i < to {
			x += amount
		}
		return x
	}
}

func TestEachCheckCatchesWhatTheOthersMiss(t *testing.T) {
	want := reference()
	for name, c := range map[string]struct {
		change  func(int, float64) float64
		extra   Limits
		kind    op.Kind
		check   Check
		message string
	}{
		"one row":       {adding(40*u, 256, 512), Limits{}, op.Wrong, Row, "state has wrong values"},
		"one element":   {adding(80*u, 300, 301), Limits{}, op.Wrong, Element, "state has wrong values"},
		"noise":         {noise(8), Limits{}, op.Wrong, NRMSE, "too inaccurate as a whole"},
		"a small gain":  {times(1 + 4.2*u), Limits{}, op.Wrong, Bias, "is inflated: 1.0021 times"},
		"halved":        {times(0.5), Limits{}, op.Wrong, Row, "is shrunken: 0.5 times"},
		"negated":       {times(-0.3), Limits{}, op.Wrong, Row, "state has wrong values"},
		"almost zero":   {times(1e-6), Limits{}, op.Zero, Row, "shrunken to almost zero"},
		"zeros":         {times(0), Limits{}, op.Zero, Row, "state is all zeros"},
		"one NaN":       {adding(math.NaN(), 7, 8), Limits{}, op.NonFinite, Finite, "in 1 of 262144 elements"},
		"one Inf":       {adding(math.Inf(-1), 7, 8), Limits{}, op.NonFinite, Finite, "NaN or Inf"},
		"user's NRMSE":  {noise(2), Limits{MaxNRMSE: u}, op.Wrong, NRMSE, "too inaccurate"},
		"user's cosine": {noise(2), Limits{MinCosine: 1 - 1e-8}, op.Wrong, Cosine, "too inaccurate"},
		"loose limits":  {noise(8), Limits{MinCosine: 0.1, MaxNRMSE: 9}, op.Wrong, NRMSE, "too inaccurate"},
	} {
		v := judgeChanged(want, c.extra, c.change).Violation
		if v == nil || v.Kind != c.kind || v.Check != c.check || v.Output != "state" || !strings.Contains(v.Message, c.message) {
			t.Errorf("%s: got %+v", name, v)
		}
	}
	if verdict := judgeChanged(want, Limits{}, noise(3)); verdict.Violation != nil || verdict.Unjudged != "" {
		t.Errorf("rounding noise gave %+v", verdict)
	}
}

func TestViolationLocatesTheWorstElement(t *testing.T) {
	want, at := reference(), 6*columns+9
	v, x := judgeChanged(want, Limits{}, adding(1, at, at+1)).Violation, want.Outputs[1].Values[at]
	expected := &Violation{
		Kind: op.Wrong, Check: Row, Message: "state has wrong values", Output: "state",
		Index: []int{1, 2, 9}, Got: x + 1, Want: x, Excess: 1 / (16 * u * rowLimit), BadRows: 1, Rows: rows,
	}
	if diff := cmp.Diff(expected, v, cmpopts.EquateApprox(1e-6, 0)); diff != "" {
		t.Error(diff)
	}
}

func TestMetrics(t *testing.T) {
	o := oracle.NewOutput("state", tensor.F32, []int{2}, 2)
	o.Values, o.Rows[0] = []float64{3, -4}, oracle.Bound{Size: 5, Noise: 1e-6}
	got := judgeChanged(&oracle.Result{Outputs: []oracle.Output{o}}, Limits{}, adding(4, 1, 2)).Metrics
	if diff := cmp.Diff([]Metrics{{"state", 0.6, 0.8, 3, 4, false}}, got, cmpopts.EquateApprox(1e-12, 0)); diff != "" {
		t.Error(diff)
	}
}

func TestHalfPrecisionIsNeverAllowedMoreThanTheUsualNRMSE(t *testing.T) {
	o := oracle.NewOutput("state", tensor.F32, []int{2}, 2)
	o.Values, o.Rows[0] = []float64{3, 4}, oracle.Bound{Size: 14, Noise: 14 * u}
	if v := judgeChanged(&oracle.Result{Outputs: []oracle.Output{o}}, Limits{}, adding(0.11, 0, 1)).Violation; v == nil || v.Check != NRMSE {
		t.Errorf("an NRMSE of 0.022 gave %+v", v)
	}
}

func TestCancellationSuspendsOnlyTheWholeOutputChecks(t *testing.T) {
	want := reference()
	for r := range rows {
		want.Outputs[1].Rows[r] = oracle.Bound{Size: 160, Noise: 160 * u}
	}
	if v := judgeChanged(want, Limits{MaxNRMSE: u}, noise(100)).Violation; v != nil {
		t.Errorf("10 units gave %+v", v)
	}
	if v := judgeChanged(want, Limits{}, noise(400)).Violation; v == nil || v.Check != Row {
		t.Errorf("40 units gave %+v", v)
	}
}

func TestNoPassWithoutEvidence(t *testing.T) {
	swamped := reference()
	for r := range rows {
		swamped.Outputs[0].Rows[r] = oracle.Bound{Size: 1e4, Noise: 1e4 * u}
	}
	if verdict := judgeChanged(swamped, Limits{}, times(1)); !strings.Contains(verdict.Unjudged, "zeros would pass") {
		t.Errorf("got %+v", verdict)
	}
	if judgeChanged(swamped, Limits{}, times(2)).Violation == nil {
		t.Error("the other output must still be able to fail")
	}

	overflowing := reference()
	overflowing.Unjudgeable = "overflow"
	if verdict := judgeChanged(overflowing, Limits{}, times(math.Inf(1))); verdict.Violation != nil || verdict.Unjudged != "overflow" {
		t.Errorf("got %+v", verdict)
	}
}

func TestLayoutIsAlwaysJudged(t *testing.T) {
	want := &oracle.Result{Outputs: []oracle.Output{oracle.NewOutput("out", tensor.F16, []int{2, 3}, 3)}, Unjudgeable: "overflow"}
	for message, tensors := range map[string]map[string]tensor.Tensor{
		"out is missing, want f16[2 3]":  nil,
		"out is f16[3 2], want f16[2 3]": {"out": tensor.New(tensor.F16, 3, 2)},
		"out is f32[2 3], want f16[2 3]": {"out": tensor.New(tensor.F32, 2, 3)},
		"out holds 0 bytes":              {"out": {DType: tensor.F16, Shape: []int{2, 3}}},
	} {
		if v := Judge(want, op.Reply{Tensors: tensors}, Limits{}).Violation; v == nil || v.Kind != op.Shape || !strings.HasPrefix(v.Message, message) {
			t.Errorf("got %+v, want %q", v, message)
		}
	}
}

func TestThreadsDoNotChangeTheVerdict(t *testing.T) {
	o, stream := oracle.NewOutput("out", tensor.F16, []int{20000, 100}, 100), shapes.Stream(1)
	stream.Normals(o.Values, 1)
	for r := range o.Rows {
		o.Rows[r] = oracle.Bound{Size: 10, Noise: 0.01}
	}
	got := tensor.Of(o.DType, o.Shape, o.Values)
	tensor.Write(got, 1_500_007, []float64{50})
	want, reply := &oracle.Result{Outputs: []oracle.Output{o}}, op.Reply{Tensors: map[string]tensor.Tensor{"out": got}}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	alone := Judge(want, reply, Limits{})
	runtime.GOMAXPROCS(3)
	if shared := Judge(want, reply, Limits{}); !reflect.DeepEqual(alone, shared) || !slices.Equal(alone.Violation.Index, []int{15000, 7}) {
		t.Errorf("one thread gives %+v, and three %+v", alone, shared)
	}
}
