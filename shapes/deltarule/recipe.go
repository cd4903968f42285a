package deltarule

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/opdiff/opdiff/op"
	rule "github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

// recipe numbers the way in which this file and regimes.go turn a case into
// tensors. Saved cases depend on it, so no result of it may ever change: add a
// regime, or a second recipe beside this one. A product that feeds a sum is
// written float64(x*y), which keeps the compiler from fusing the two.
const recipe = 1

// Build returns the tensors that c stands for.
func Build(c shapes.Case) (op.Call, error) {
	if err := cmp.Or(c.Validate(Space(), recipe), validateSettings(c)); err != nil {
		return op.Call{}, err
	}
	scale, err := scaleOf(c)
	if err != nil {
		return op.Call{}, err
	}
	b := newBuilder(c)
	b.call.Attrs = map[string]string{"scale": scale}
	if b.l2norm {
		b.call.Attrs["l2norm"] = "1"
	}
	first := 0
	for seq, tokens := range c.Shape.Lens {
		b.buildState(seq)
		for t := range tokens {
			b.buildToken(place{seed: c.Seed, seq: seq, token: t, tokens: tokens}, first+t)
		}
		first += tokens
	}
	return b.call, nil
}

func scaleOf(c shapes.Case) (string, error) {
	scale := 1 / math.Sqrt(float64(c.Shape.Axes[dk]))
	if text, ok := c.Options["scale"]; ok {
		var err error
		if scale, err = strconv.ParseFloat(text, 32); err != nil || !(scale > 0) || math.IsInf(scale, 0) {
			return "", fmt.Errorf("option scale is %q, want a positive float32", text)
		}
	}
	// All the digits, so that a kernel that reads it as a float64 gets the same number.
	return strconv.FormatFloat(float64(float32(scale)), 'f', -1, 64), nil
}

type builder struct {
	regime          map[string]string
	seed            uint64
	hqk, hv, dk, dv int
	l2norm          bool
	call            op.Call

	keyed, valued []float64 // scratch rows
}

func newBuilder(c shapes.Case) *builder {
	axes, tokens, sequences := c.Shape.Axes, c.Shape.Tokens(), len(c.Shape.Lens)
	b := &builder{
		regime: c.Values, seed: c.Seed, l2norm: c.Options["l2norm"] != "",
		hqk: axes[hqk], hv: axes[hv], dk: axes[dk], dv: axes[dv],
		keyed: make([]float64, axes[dk]), valued: make([]float64, axes[dv]),
	}
	b.call.StateDType = cmp.Or(c.StateDType, c.DType)
	b.call.Tensors = map[string]tensor.Tensor{
		"actual_seq_lengths": tensor.Of(tensor.I32, []int{sequences}, c.Shape.Lens),
	}
	add := func(name string, dtype tensor.DType, shape ...int) {
		if c.Options[name] != absent {
			b.call.Tensors[name] = tensor.New(dtype, shape...)
		}
	}
	add("query", c.DType, tokens, b.hqk, b.dk)
	add("key", c.DType, tokens, b.hqk, b.dk)
	add("value", c.DType, tokens, b.hv, b.dv)
	add("beta", c.DType, tokens, b.hv)
	add("g", tensor.F32, tokens, b.hv)
	add("initial_state", b.call.StateDType, sequences, b.hv, b.dv, b.dk)
	if c.Options["gk"] != "" {
		add("gk", tensor.F32, tokens, b.hv, b.dk)
	}
	return b
}

func (b *builder) buildState(seq int) {
	initial, ok := b.call.Tensors["initial_state"]
	if !ok {
		return
	}
	for h := range b.hv {
		for j := range b.dv {
			fillState(b.keyed, b.regime[state], place{seed: b.seed, seq: seq, token: j, head: h})
			tensor.Write(initial, ((seq*b.hv+h)*b.dv+j)*b.dk, b.keyed)
		}
	}
}

// buildToken fills the token at row t of the packed tensors.
func (b *builder) buildToken(at place, t int) {
	for keyHead := range b.hqk {
		at.head = keyHead
		kk := b.buildQueryAndKey(at, t*b.hqk+keyHead)
		for i := range b.hv / b.hqk {
			at.head = keyHead*(b.hv/b.hqk) + i
			b.buildValueHead(at, t*b.hv+at.head, kk)
		}
	}
}

// buildQueryAndKey returns the |k|² that the kernel will see.
func (b *builder) buildQueryAndKey(at place, row int) float64 {
	if regime := b.regime[queries]; regime == "equal-keys" {
		fillDirection(b.keyed, b.regime[keys], at, keyStream)
	} else {
		fillDirection(b.keyed, regime, at, queryStream)
	}
	setNorm(b.keyed, rowNorm(b.regime[queryNorms], b.l2norm, 16, at.stream(queryNormStream)))
	tensor.Write(b.call.Tensors["query"], row*b.dk, b.keyed)

	largest := 4.0
	if _, ok := b.call.Tensors["beta"]; !ok {
		largest = 1 // no beta is there to make up for a longer key
	}
	fillDirection(b.keyed, b.regime[keys], at, keyStream)
	setNorm(b.keyed, rowNorm(b.regime[keyNorms], b.l2norm, largest, at.stream(keyNormStream)))
	key := b.call.Tensors["key"]
	tensor.Write(key, row*b.dk, b.keyed)

	tensor.Read(key, row*b.dk, b.keyed)
	kk := sumOfSquares(b.keyed)
	if b.l2norm {
		kk /= kk + rule.L2NormEpsilon
	}
	return kk
}

func (b *builder) buildValueHead(at place, row int, kk float64) {
	fillValue(b.valued, b.regime[values], at)
	tensor.Write(b.call.Tensors["value"], row*b.dv, b.valued)
	if t, ok := b.call.Tensors["beta"]; ok {
		tensor.Write(t, row, []float64{stableBeta(drawBeta(b.regime[beta], at), kk, t.DType)})
	}
	if t, ok := b.call.Tensors["g"]; ok {
		tensor.Write(t, row, []float64{0 - drawGate(b.regime[gates], at)}) // never -0
	}
	if t, ok := b.call.Tensors["gk"]; ok {
		fillChannelGates(b.keyed, b.regime[channelGates], at)
		tensor.Write(t, row*b.dk, b.keyed)
	}
}

// stableBeta keeps beta·|k|² where it would be for a unit key, and never above 2.
func stableBeta(beta, kk float64, dtype tensor.DType) float64 {
	if kk > 2 {
		beta /= kk
	}
	if dtype.Round(beta)*kk > 1.9999 {
		return 1.98 / kk
	}
	return beta
}

func setNorm(row []float64, norm float64) {
	factor := norm / math.Sqrt(sumOfSquares(row))
	for i := range row {
		row[i] *= factor
	}
}

func sumOfSquares(row []float64) float64 {
	sum := 0.0
	for _, x := range row {
		sum += float64(x * x)
	}
	return sum
}
