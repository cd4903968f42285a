package ascend

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/oracle"
	reference "github.com/opdiff/opdiff/oracle/deltarule"
	"github.com/opdiff/opdiff/tensor"
	"github.com/opdiff/opdiff/variants/aicore"
)

// A suite is upstream's 13 accuracy tests as of 69300ffc, with their inputs and limits, on one build.
type suite struct {
	*testing.T
	build  Build
	device *aicore.Device
	random *rand.Rand
	notes  []string
}

func newSuite(t *testing.T, build string, seed uint64) *suite {
	const deviceRate = 1.2e-4
	return &suite{T: t, build: named(build), device: aicore.NewDevice(aicore.Config{Seed: seed, RaceRate: deviceRate}), random: rand.New(rand.NewPCG(seed, 0))}
}

func (s *suite) inputs(seqs, heads, dk, dv int) op.Call {
	draw := func(dtype tensor.DType, unitRows bool, element func() float64, shape ...int) tensor.Tensor {
		values := make([]float64, tensor.Tensor{Shape: shape}.Len())
		for i := range values {
			values[i] = element()
		}
		for i := 0; unitRows && i < len(values); i += dk {
			row := values[i : i+dk]
			floats.Scale(1/math.Sqrt(floats.Dot(row, row)+1e-6), row)
		}
		return tensor.Of(dtype, shape, values)
	}
	normal, tokens := s.random.NormFloat64, 64*seqs
	return op.Call{Attrs: map[string]string{"scale": fmt.Sprint(1 / math.Sqrt(float64(dk)))}, Tensors: map[string]tensor.Tensor{
		"query":              draw(tensor.F16, true, normal, tokens, heads, dk),
		"key":                draw(tensor.F16, true, normal, tokens, heads, dk),
		"value":              draw(tensor.F16, false, normal, tokens, heads, dv),
		"beta":               draw(tensor.F16, false, func() float64 { return 1 / (1 + math.Exp(-normal())) }, tokens, heads),
		"g":                  draw(tensor.F32, false, func() float64 { return -s.random.Float64() - 0.01 }, tokens, heads),
		"initial_state":      draw(tensor.F16, false, normal, seqs, heads, dv, dk),
		"actual_seq_lengths": tensor.Of(tensor.I32, []int{seqs}, slices.Repeat([]int{64}, seqs)),
	}}
}

type outputs [2][]float64 // out and final_state

// launch gives NaN for a crash, which fails every assertion.
func (s *suite) launch(call op.Call) (got outputs) {
	launch, err := s.build.Launch(s.Context(), s.device, call)
	for i, want := range exact(call) {
		if got[i] = slices.Repeat([]float64{math.NaN()}, len(want)); err == nil {
			got[i] = tensor.Values[float64](launch.Reply.Tensors[[]string{"out", "final_state"}[i]])
		}
	}
	return got
}

func exact(call op.Call) outputs {
	want, _ := reference.Reference(call, oracle.Arithmetic{})
	return outputs{want.Outputs[0].Values, want.Outputs[1].Values}
}

func (s *suite) finite(call op.Call) bool {
	got := s.launch(call)
	return !slices.ContainsFunc(slices.Concat(got[:]...), func(x float64) bool { return x-x != 0 })
}

func (s *suite) accurate(got, want outputs) bool {
	ok := true
	for i := range got {
		cosine, nrmse := compare(got[i], want[i])
		s.notes = append(s.notes, fmt.Sprintf("cosine %.4g, NRMSE %.3g", cosine, nrmse))
		ok = ok && cosine >= 0.999 && nrmse <= 0.02
	}
	return ok
}

func within(got, want []float64, limit float64) bool {
	return floats.EqualFunc(got, want, func(x, y float64) bool { return math.Abs(x-y) < limit })
}

// resized returns values with each row cut, or padded with zeros, to another length.
func resized(values []float64, from, to int) (rows []float64) {
	for row := range slices.Chunk(values, from) {
		rows = append(rows, slices.Concat(row, make([]float64, to))[:to]...)
	}
	return rows
}

func (s *suite) paddedWidth(dk int) bool {
	call := s.inputs(1, 2, dk, 32)
	_, bucket := fourBuckets.choose(dk)
	padded := op.Call{Attrs: call.Attrs, Tensors: maps.Clone(call.Tensors)}
	for _, name := range []string{"query", "key", "initial_state"} {
		t := call.Tensors[name]
		shape := append(slices.Clone(t.Shape[:len(t.Shape)-1]), bucket)
		padded.Tensors[name] = tensor.Of(t.DType, shape, resized(tensor.Values[float64](t), dk, bucket))
	}
	got, wide := s.launch(call), s.launch(padded)
	return s.accurate(got, exact(call)) && within(got[0], wide[0], 5e-2) && within(got[1], resized(wide[1], bucket, dk), 5e-2)
}

func (s *suite) zeroBeta() bool {
	call := s.inputs(1, 8, 64, 64)
	delete(call.Tensors, "g")
	clear(call.Tensors["beta"].Data)
	got, want := s.launch(call), exact(call)
	return within(got[0], want[0], 5e-2) && within(got[1], want[1], 5e-3)
}

// run returns the names of the tests that pass, and the metrics that each failure saw.
func (s *suite) run() (passed []string, failed map[string][]string) {
	failed = map[string][]string{}
	record := func(name string, ok bool) {
		if ok {
			passed = append(passed, name)
		} else {
			failed[name] = s.notes
		}
		s.notes = nil
	}
	record("shapes", s.finite(s.inputs(1, 8, 64, 64)))
	ungated := s.inputs(1, 8, 64, 64)
	delete(ungated.Tensors, "g")
	record("optional g", s.finite(ungated))
	record("zero beta", s.zeroBeta())
	call := s.inputs(2, 2, 32, 32)
	record("recurrent reference", s.accurate(s.launch(call), exact(call)))
	for _, dk := range []int{63, 65, 79, 80, 81, 95, 96, 97, 127} {
		record(fmt.Sprint("width ", dk), s.paddedWidth(dk))
	}
	return passed, failed
}

func TestUpstreamSuitePassesOnTheFirstCubeBuild(t *testing.T) {
	if passed, failed := newSuite(t, "a9c66ddb", 1).run(); len(passed) != 13 {
		t.Errorf("failed: %v", failed)
	}
}

func TestUpstreamSuitePassesOnlyItsFiniteChecksOnZeros(t *testing.T) {
	passed, failed := newSuite(t, "725cf45d", 1).run()
	if !slices.Equal(passed, []string{"shapes", "optional g"}) || len(failed) != 11 {
		t.Errorf("passed: %v", passed)
	}
	for name, notes := range failed {
		if name != "zero beta" && !slices.Equal(notes, []string{"cosine 0, NRMSE 1", "cosine 0, NRMSE 1"}) {
			t.Errorf("%s: %v", name, notes)
		}
	}
}

// Upstream recorded one run: 12 passes, and an NRMSE of 0.0269.
func TestUpstreamSuiteSeesTheScratchOverrunFaintly(t *testing.T) {
	var errors []float64
	for seed := range uint64(101) {
		s := newSuite(t, "d0906c3e", seed)
		call := s.inputs(2, 2, 32, 32)
		if _, nrmse := compare(s.launch(call)[0], exact(call)[0]); nrmse == nrmse {
			errors = append(errors, nrmse)
		}
	}
	slices.Sort(errors)
	quantile := func(p float64) float64 { return stat.Quantile(p, stat.Empirical, errors, nil) }
	t.Logf("median %.4f, 5%% to 95%%: %.4f to %.4f, over %d launches that did not crash", quantile(0.5), quantile(0.05), quantile(0.95), len(errors))
	if median := quantile(0.5); median < 0.027 || median > 0.033 {
		t.Error("want a median near 0.03")
	}

	_, failed := newSuite(t, "d0906c3e", 1).run()
	t.Log("failed: ", failed)
	delete(failed, "width 63") // in the same bucket, and near its limit
	if len(failed) != 1 || failed["recurrent reference"] == nil {
		t.Error("want the recurrent reference to fail")
	}
}
