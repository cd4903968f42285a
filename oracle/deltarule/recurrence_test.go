package deltarule

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/opdiff/opdiff/op"
	rule "github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/shapes"
	cases "github.com/opdiff/opdiff/shapes/deltarule"
	"github.com/opdiff/opdiff/tensor"
)

func reference(t *testing.T, call op.Call) (out, state []float64) {
	t.Helper()
	result, err := Reference(call, oracle.Arithmetic{})
	if err != nil {
		t.Fatal(err)
	}
	return result.Outputs[0].Values, result.Outputs[1].Values
}

func expectClose(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s has %d values, want %d", what, len(got), len(want))
	}
	size := max(slices.Max(want), -slices.Min(want), 1e-3)
	for i := range want {
		if !(math.Abs(got[i]-want[i]) <= tolerance*size) {
			t.Fatalf("%s[%d] = %v, want %v", what, i, got[i], want[i])
		}
	}
}

// oneHead returns a call of one sequence and head, with Dk = 2 and scale 0.5.
func oneHead(q, k, v, beta, g, state []float64) op.Call {
	tokens, dv := len(beta), len(state)/2
	return op.Call{Attrs: map[string]string{"scale": "0.5"}, Tensors: map[string]tensor.Tensor{
		"query":              tensor.Of(tensor.F32, []int{tokens, 1, 2}, q),
		"key":                tensor.Of(tensor.F32, []int{tokens, 1, 2}, k),
		"value":              tensor.Of(tensor.F32, []int{tokens, 1, dv}, v),
		"beta":               tensor.Of(tensor.F32, []int{tokens, 1}, beta),
		"g":                  tensor.Of(tensor.F32, []int{tokens, 1}, g),
		"initial_state":      tensor.Of(tensor.F32, []int{1, 1, dv, 2}, state),
		"actual_seq_lengths": tensor.Of(tensor.I32, []int{1}, []int{tokens}),
	}}
}

type f = []float64

func TestZeroBetaOnlyDecays(t *testing.T) {
	out, state := reference(t, oneHead(f{1, 0, 1, 1}, f{1, 0, 0, 1}, f{9, 9}, f{0, 0}, f{-1, -2}, f{2, 4}))
	expectClose(t, "out", out, f{0.5 * 2 * math.Exp(-1), 0.5 * 6 * math.Exp(-3)}, 1e-15)
	expectClose(t, "state", state, f{2 * math.Exp(-3), 4 * math.Exp(-3)}, 1e-15)
}

func TestOneTokenIsAnOuterProduct(t *testing.T) {
	out, state := reference(t, oneHead(f{2, 4}, f{0.5, 0.25}, f{1, -3, 8}, f{0.5}, f{-7}, make(f, 6)))
	expectClose(t, "state", state, f{0.25, 0.125, -0.75, -0.375, 2, 1}, 0)
	expectClose(t, "out", out, f{0.5, -1.5, 4}, 0)
}

func TestOrthogonalKeysStoreValuesExactly(t *testing.T) {
	// The third token overwrites the first one's slot, and reads the second's.
	out, state := reference(t, oneHead(f{1, 0, 1, 0, 0, 1}, f{1, 0, 0, 1, 1, 0}, f{10, 20, 30}, f{1, 1, 1}, f{0, 0, 0}, f{5, 6}))
	expectClose(t, "out", out, f{5, 5, 10}, 0)
	expectClose(t, "state", state, f{30, 20}, 0)
}

func TestAgreesWithTransformers(t *testing.T) {
	paths, _ := filepath.Glob("testdata/transformers_*.safetensors")
	if len(paths) != 4 {
		t.Fatalf("found the fixtures %v, want 4", paths)
	}
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		file, err := tensor.Decode(data)
		if err != nil {
			t.Fatal(err)
		}
		out, state := reference(t, op.Call{Tensors: file.Tensors, Attrs: file.Metadata})
		const float32Error = 1e-6
		expectClose(t, path+" out", out, tensor.Values[float64](file.Tensors["out"]), float32Error)
		expectClose(t, path+" state", state, tensor.Values[float64](file.Tensors["final_state"]), float32Error)
	}
}

func TestAgreesWithTheMatrixForm(t *testing.T) {
	caps := op.Capabilities{DTypes: []tensor.DType{tensor.F32, tensor.BF16}, Features: rule.Features()}
	region, err := cases.Space().Region("len<=40,seqs<=3,hv<=6,dk<=9,dv<=9", true)
	if err != nil {
		t.Fatal(err)
	}
	generator := cases.Cases(region, caps)
	for seed := range uint64(400) {
		c, _ := shapes.Example(generator, shapes.Mix(seed))
		call, err := cases.Build(c)
		if err != nil {
			t.Fatal(err)
		}
		in, _ := rule.Parse(call)
		var wantState f
		wantOut, first := make(f, in.Tokens*in.Hv*in.Dv), 0
		for seq, tokens := range in.SeqLens {
			for h := range in.Hv {
				wantState = append(wantState, matrixForm(in, seq, h, first, tokens, wantOut)...)
			}
			first += tokens
		}
		out, state := reference(t, call)
		expectClose(t, "out", out, wantOut, 1e-9)
		expectClose(t, "state", state, wantState, 1e-9)
	}
}

// matrixForm has no running state. With Γ(i,j) the decay from token i to j, the
// corrections U solve one triangular system, and all else is a product:
//
//	(I + diag(β)·tril(KΓKᵀ, −1))·U = diag(β)·(V − KΓ·S0ᵀ)
//	O = scale·(QΓ·S0ᵀ + tril(QΓKᵀ)·U)        S = S0·Γ + Uᵀ·KΓ
func matrixForm(in *rule.Inputs, seq, h, first, n int, out f) f {
	at := func(values []float32, i int, absent float64) float64 {
		if values == nil {
			return absent
		}
		return float64(values[i])
	}
	build := func(rows, columns int, entry func(i, j int) float64) *mat.Dense {
		m := mat.NewDense(rows, columns, nil)
		m.Apply(func(i, j int, _ float64) float64 { return entry(i, j) }, m)
		return m
	}
	s0 := build(in.Dv, in.Dk, func(j, d int) float64 { return at(in.InitialState, ((seq*in.Hv+h)*in.Dv+j)*in.Dk+d, 0) })
	if n == 0 {
		return s0.RawMatrix().Data
	}
	row := func(i int) int { return (first+i)*in.Hv + h }
	keyed := func(values []float32) *mat.Dense {
		m := build(n, in.Dk, func(i, d int) float64 { return at(values, ((first+i)*in.Hqk+h*in.Hqk/in.Hv)*in.Dk+d, 0) })
		if !in.L2Norm {
			return m
		}
		return build(n, in.Dk, func(i, d int) float64 { return m.At(i, d) / math.Sqrt(mat.Dot(m.RowView(i), m.RowView(i))+1e-6) })
	}
	q, k := keyed(in.Query), keyed(in.Key)
	decay := func(after, upTo, d int) float64 {
		sum := 0.0
		for i := after + 1; i <= upTo; i++ {
			sum += at(in.G, row(i), 0) + at(in.GK, row(i)*in.Dk+d, 0)
		}
		return math.Exp(sum)
	}
	// against returns XΓ·S0ᵀ and tril(XΓKᵀ, diagonal).
	against := func(x *mat.Dense, diagonal int) (state, pairs *mat.Dense) {
		state = &mat.Dense{}
		state.Mul(build(n, in.Dk, func(i, d int) float64 { return x.At(i, d) * decay(-1, i, d) }), s0.T())
		return state, build(n, n, func(i, j int) (sum float64) {
			for d := 0; d < in.Dk && j <= i+diagonal; d++ {
				sum += x.At(i, d) * decay(j, i, d) * k.At(j, d)
			}
			return sum
		})
	}

	recalled, overlaps := against(k, -1)
	system := mat.NewTriDense(n, mat.Lower, nil)
	for i := range n {
		for j := range i {
			system.SetTri(i, j, at(in.Beta, row(i), 1)*overlaps.At(i, j))
		}
		system.SetTri(i, i, 1)
	}
	var u, o, state mat.Dense
	if err := u.Solve(system, build(n, in.Dv, func(i, j int) float64 {
		return at(in.Beta, row(i), 1) * (at(in.Value, row(i)*in.Dv+j, 0) - recalled.At(i, j))
	})); err != nil {
		panic(err)
	}
	read, scores := against(q, 0)
	o.Mul(scores, &u)
	for i := range n {
		for j := range in.Dv {
			out[row(i)*in.Dv+j] = float64(in.Scale) * (read.At(i, j) + o.At(i, j))
		}
	}
	state.Mul(u.T(), build(n, in.Dk, func(i, d int) float64 { return k.At(i, d) * decay(i, n-1, d) }))
	return build(in.Dv, in.Dk, func(j, d int) float64 { return s0.At(j, d)*decay(-1, n-1, d) + state.At(j, d) }).RawMatrix().Data
}

func TestWhatCannotBeJudged(t *testing.T) {
	echoing := oneHead(slices.Repeat(f{1, 0}, 40), slices.Repeat(f{1, 0}, 40), make(f, 40), slices.Repeat(f{2}, 40), make(f, 40), f{1, 1})
	large := oneHead(f{1, 0}, f{1, 0}, f{2e4}, f{1}, f{0}, f{0, 0})
	for name, c := range map[string]struct {
		call      op.Call
		precision oracle.Precision
		judged    bool
	}{
		"diverging":    {oneHead(f{1, 0}, f{2, 0}, f{1}, f{0.6}, f{0}, f{0, 0}), oracle.F32, false},
		"large in f16": {large, oracle.F16, false},
		"large in f32": {large, oracle.F32, true},
		"echo in bf16": {echoing, oracle.BF16, false},
		"echo in f32":  {echoing, oracle.F32, true},
		"NaN input":    {oneHead(f{1, 0}, f{1, 0}, f{math.NaN()}, f{1}, f{0}, f{0, 0}), oracle.F32, false},
	} {
		result, err := Reference(c.call, oracle.Arithmetic{Precision: c.precision})
		if err != nil || (result.Unjudgeable == "") != c.judged {
			t.Errorf("%s: got %q, %v", name, result.Unjudgeable, err)
		}
	}
}

func TestWindowForgets(t *testing.T) {
	sums, peaks := window{}, window{largest: true}
	var values f
	for i := range 5 * windowTokens {
		x := float64(shapes.Mix(uint64(i)) % 1000)
		if i == 70 {
			x = 0x1p100
		}
		values = append(values, x)
		sums.push(x)
		peaks.push(x)
		recent := values[max(0, len(values)-windowTokens):]
		if want := floats.Dot(recent, slices.Repeat(f{1}, len(recent))); sums.value() != want || peaks.value() != slices.Max(recent) {
			t.Fatalf("after %d values: sum %v, want %v; peak %v, want %v", i+1, sums.value(), want, peaks.value(), slices.Max(recent))
		}
	}
}
