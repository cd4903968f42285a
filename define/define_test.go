package define_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/opdiff/opdiff/define"
	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

var cases = flag.Int("cases", 40, "how many cases each sound kernel must pass")

// Each operator is written once, and is its own float32 kernel. round narrows its intermediate values.
type number interface{ float32 | float64 }

func exactly[T number](x T) T { return x }

func layerNorm[T number](d define.Data[T], round func(T) T) {
	cols, out := d.Size("cols"), d.Tensor("out")[:0]
	for row := range slices.Chunk(d.Tensor("x"), cols) {
		var mean, variance T
		for _, x := range row {
			mean += x
		}
		mean = round(mean / T(cols))
		for _, x := range row {
			variance += (x - mean) * (x - mean)
		}
		for _, x := range row {
			out = append(out, round(x-mean)*round(T(1/math.Sqrt(float64(variance/T(cols)+d.Attr("eps"))))))
		}
	}
}

func dot[T number](d define.Data[T], round func(T) T) {
	weight, out := d.Tensor("weight"), d.Tensor("out")
	for i, x := range d.Tensor("x") {
		out[i/len(weight)] += round(x * weight[i%len(weight)])
	}
}

func gelu[T number](d define.Data[T], round func(T) T) {
	out := d.Tensor("out")
	for i, x := range d.Tensor("x") {
		out[i] = x / 2 * round(1+round(T(math.Erf(float64(x)/math.Sqrt2))))
	}
}

// logSoftmax works in base 2, so that a row of one comes out near 0 rather than as 0.
func logSoftmax[T number](d define.Data[T], round func(T) T) {
	out := d.Tensor("out")[:0]
	for row := range slices.Chunk(d.Tensor("x"), d.Size("cols")) {
		most, sum := slices.Max(row), T(0)
		for _, x := range row {
			sum += round(T(math.Exp(float64(x - most))))
		}
		for _, x := range row {
			if _, isReference := any(x).(float64); isReference {
				out = append(out, x-most-T(math.Log(float64(sum))))
			} else {
				out = append(out, x-T(T(most*math.Log2E)+T(math.Log2(float64(sum))))*math.Ln2)
			}
		}
	}
}

var matrix = []string{"rows", "cols"}

func spec(reference func(define.Data[float64], func(float64) float64)) define.Spec {
	return define.Spec{
		Name: "own", Axes: []define.Axis{{Name: "rows", UpTo: 40}, {Name: "cols", UpTo: 5000}}, Attrs: []define.Attr{{Name: "eps", Values: []float32{1e-5, 0.1}}},
		Inputs:    []define.Tensor{{Name: "x", Shape: matrix}, {Name: "weight", Shape: []string{"cols"}}},
		Outputs:   []define.Tensor{{Name: "out", Shape: matrix}},
		Reference: func(d define.Data[float64]) { reference(d, exactly) },
	}
}

func check(t *testing.T, s define.Spec, target op.Target, n int) *campaign.Result {
	result, err := campaign.Check(t.Context(), campaign.Config{Operators: []*op.Operator{s.MustOperator()}, Target: target, Seed: 1, Cases: n, FailFast: true, Brief: true})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestTheDefaultBoundPassesSoundKernelsAndNoCoarserOnes(t *testing.T) {
	dotSpec, geluSpec := spec(dot), spec(gelu)
	dotSpec.Outputs[0].Shape = []string{"rows"}
	geluSpec.Terms = func(d define.Data[float64]) { copy(d.Tensor("out"), d.Tensor("x")) }
	for name, c := range map[string]struct {
		define.Spec
		kernel func(define.Data[float32], func(float32) float32)
	}{"layer norm": {spec(layerNorm), layerNorm[float32]}, "log softmax": {spec(logSoftmax), logSoftmax[float32]}, "dot": {dotSpec, dot[float32]}, "gelu": {geluSpec, gelu[float32]}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			caps := op.Capabilities{DTypes: []tensor.DType{tensor.F32, tensor.F16, tensor.BF16}}
			narrowing := func(d define.Data[float32]) { c.kernel(d, d.DType.Round32) }
			result := check(t, c.Spec, c.Target(caps, narrowing), *cases)
			if verdict, reason := result.Verdict(); verdict != campaign.Pass {
				t.Errorf("%s: %s %+v", verdict, reason, result.Findings[0].Calls)
			}
			t.Log(result.Passed, "passed,", result.Unjudged, "unjudged, and used", result.Usage)
			if caps.Precision = oracle.F32; len(check(t, c.Spec, c.Target(caps, narrowing), 100).Findings) != 1 {
				t.Error("16-bit arithmetic passed for f32")
			}
		})
	}
}

func TestAFaultShrinksToItsBoundary(t *testing.T) {
	s := spec(layerNorm)
	result := check(t, s, s.Target(op.Capabilities{}, func(d define.Data[float32]) {
		if layerNorm(d, exactly); d.Size("cols") > 700 && d.Size("rows") > 2 {
			d.Tensor("out")[700] *= 1.1
		}
	}), 1000)
	if len(result.Findings) != 1 || result.Operator.Space.Format(result.Findings[0].Case().Shape) != "rows=3 cols=701" {
		t.Errorf("got %+v", result.Findings)
	}
}

func TestAFaultThatNeedsAnAttributeIsExplained(t *testing.T) {
	s := spec(layerNorm)
	result, err := campaign.Check(t.Context(), campaign.Config{Operators: []*op.Operator{s.MustOperator()}, FailFast: true, Where: "cols<=40",
		Target: s.Target(op.Capabilities{}, func(d define.Data[float32]) {
			if layerNorm(d, exactly); d.Attr("eps") > 0.01 {
				d.Tensor("out")[0]++
			}
		})})
	if err != nil || result.Stopped != "" || result.Findings[0].Region.Needs["eps"] != "0.1" {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestALongAxisLoosensNothingElementwise(t *testing.T) {
	s := spec(gelu)
	s.Terms = func(d define.Data[float64]) { copy(d.Tensor("out"), d.Tensor("x")) }
	result := check(t, s, s.Target(op.Capabilities{Domain: "cols>4096,rows==1"}, func(d define.Data[float32]) {
		gelu(d, exactly)
		for i := range d.Tensor("out")[4096:] {
			d.Tensor("out")[4096+i] *= 1.0001
		}
	}), 10)
	if len(result.Findings) != 1 {
		t.Error("it passed")
	}
}

func TestABrokenReferenceEarnsNoPass(t *testing.T) {
	for want, reference := range map[string]func(define.Data[float64]){
		`no tensor "y"; there are out, weight, x`: func(d define.Data[float64]) { d.Tensor("y") },
		"judged": func(d define.Data[float64]) { d.Tensor("out")[0] = math.NaN() },
		"judge":  func(define.Data[float64]) {},
	} {
		s := spec(gelu)
		s.Reference = reference
		if verdict, reason := check(t, s, s.Target(op.Capabilities{}, func(define.Data[float32]) {}), 5).Verdict(); verdict != campaign.Untestable || !strings.Contains(reason, want) {
			t.Errorf("got %s: %s; want %s", verdict, reason, want)
		}
	}
}

func TestABadSpecIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(*define.Spec){
		"needs Axes":          func(s *define.Spec) { s.Reference = nil },
		"goes up to 0":        func(s *define.Spec) { s.Axes[0].UpTo = 0 },
		"no input has":        func(s *define.Spec) { s.Axes = append(s.Axes, define.Axis{Name: "heads", UpTo: 4}) },
		"not among the Axes":  func(s *define.Spec) { s.Outputs[0].Shape = []string{"col"} },
		"has no Shape":        func(s *define.Spec) { s.Outputs[0].Shape = nil },
		"the name x is taken": func(s *define.Spec) { s.Outputs[0].Name = "x" },
		"must be a letter":    func(s *define.Spec) { s.Name = "my op" },
		"cannot be F32":       func(s *define.Spec) { s.Inputs[0].F32 = true },
		"has no Values":       func(s *define.Spec) { s.Attrs[0].Values = nil },
	} {
		s := spec(gelu)
		spoil(&s)
		if _, err := s.Operator(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestGoldenRecipe(t *testing.T) {
	digest, operator := sha256.New(), spec(gelu).MustOperator()
	for _, regime := range []string{"", "positive", "constant", "outliers", "zero-rows", "tiny", "large", "offset"} {
		call, err := operator.Build(shapes.Case{Shape: shapes.Shape{Axes: map[string]int{"rows": 7, "cols": 61}}, DType: tensor.F32, Recipe: 1, Seed: 5,
			Values: shapes.Compact(map[string]string{"x": regime})})
		if err != nil {
			t.Fatal(err)
		}
		digest.Write(tensor.File{Tensors: call.Tensors, Metadata: call.Attrs}.Encode())
	}
	if got := fmt.Sprintf("%.8x", digest.Sum(nil)); got != "97b256d22b15b26d" {
		t.Errorf("the recipe has changed: its digest is %s", got)
	}
}
