package define

import (
	"fmt"
	"math"
	"slices"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/shapes"
)

const (
	eps = 0x1p-24 // float32's roundoff; every kernel is taken to sum in float32
	// With this many nudges, an element's sensitivity comes out 30 times too low once in 10¹¹.
	nudges = 8
	// shortSum is the most terms behind an element that a sparse nudge leaves alone.
	shortSum = 64
)

// oracle bounds each output by its own size, and by how far it moves when every input
// is off by a rounding. docs/own-operator.md gives the reasons.
func (s Spec) oracle(call op.Call, arithmetic oracle.Arithmetic) (result *oracle.Result, err error) {
	given, err := parse[float64](s, call)
	if err != nil {
		return nil, err
	}
	defer func() {
		if cause := recover(); cause != nil {
			result, err = nil, fmt.Errorf("the reference of %s panicked at %v: %v", s.Name, given.sizes, cause)
		}
	}()
	precision := arithmetic.Precision.For(given.DType)
	exact := s.evaluate(s.Reference, given, nil)
	result = &oracle.Result{}
	for _, t := range s.Outputs {
		dims := t.dims(given.sizes)
		output := oracle.NewOutput(t.Name, t.dtype(given.DType), dims, dims[len(dims)-1])
		copy(output.Values, exact.tensors[t.Name])
		result.Outputs = append(result.Outputs, output)
	}
	if arithmetic.ValuesOnly {
		return result, nil
	}
	largest, inputs := 1.0, 0
	for _, input := range s.Inputs {
		largest, inputs = max(largest, largestOf(given.tensors[input.Name])), max(inputs, len(given.tensors[input.Name]))
	}
	sparse := s.evaluate(s.Reference, given, sparseNudge())
	for o, sizes := range s.squaredSizes(given, exact, precision.Roundoff()) {
		output := &result.Outputs[o]
		terms := inputs / len(sizes)
		for _, size := range given.sizes {
			terms = max(terms, size)
		}
		if isLocal(exact.tensors[output.Name], sparse.tensors[output.Name]) {
			terms = min(terms, shortSum)
		}
		bound(output, sizes, precision, float64(terms), largest)
		if !(max(largest, math.Sqrt(largestOf(sizes))) < precision.Overflow(given.DType)) {
			result.Unjudgeable = "values are not finite, or come too close to overflow"
		}
	}
	return result, nil
}

// evaluate runs f on a copy of the inputs, each element of which is off by the fraction that nudge gives it.
func (s Spec) evaluate(f func(Data[float64]), given Data[float64], nudge func(off []float64)) Data[float64] {
	d := given
	d.tensors = map[string][]float64{}
	for _, input := range s.Inputs {
		values := make([]float64, len(given.tensors[input.Name]))
		if nudge != nil {
			nudge(values)
		}
		for i, x := range given.tensors[input.Name] {
			values[i] = x * (1 + values[i])
		}
		d.tensors[input.Name] = values
	}
	for _, output := range s.Outputs {
		d.tensors[output.Name] = make([]float64, len(given.tensors[output.Name]))
	}
	f(d)
	return d
}

// sparseNudge moves one element in 16.
func sparseNudge() func(off []float64) {
	var stream shapes.Stream
	return func(off []float64) {
		for i := range off {
			if stream.Uint64()%16 == 0 {
				off[i] = 0.01
			}
		}
	}
}

// isLocal reports whether few elements moved with a sparse nudge, which rules out long sums.
func isLocal(exact, nudged []float64) bool {
	var moved, all int
	for i, y := range exact {
		if nudged[i] != y {
			moved++
		}
		if nudged[i] != 0 {
			all++
		}
	}
	return 10*moved < 3*all
}

// squaredSizes returns, for each element of each output, the square of what its error is relative to.
func (s Spec) squaredSizes(given, exact Data[float64], roundoff float64) (all [][]float64) {
	for _, output := range s.Outputs {
		all = append(all, make([]float64, len(exact.tensors[output.Name])))
	}
	var stream shapes.Stream
	for range nudges {
		nudged := s.evaluate(s.Reference, given, func(off []float64) { stream.Normals(off, roundoff) })
		for o, output := range s.Outputs {
			values := exact.tensors[output.Name]
			for i, y := range nudged.tensors[output.Name] {
				moved := (y - values[i]) / roundoff
				all[o][i] += moved * moved / nudges
			}
		}
	}
	for _, input := range s.Inputs {
		if rowLen := given.sizes[input.Shape[len(input.Shape)-1]]; rowLen <= 2 {
			allowForShortRows(given.tensors[input.Name], rowLen, exact, s.Outputs, all)
		}
	}
	atLeast := []Data[float64]{exact}
	if s.Terms != nil {
		atLeast = append(atLeast, s.evaluate(s.Terms, given, nil))
	}
	for _, d := range atLeast {
		for o, output := range s.Outputs {
			for i, y := range d.tensors[output.Name] {
				all[o][i] = max(all[o][i], y*y)
			}
		}
	}
	return all
}

// allowForShortRows covers what nudges cannot. A normalised row of one or two is the same
// for any inputs, while a kernel's result still depends on how its mean was rounded.
func allowForShortRows(rows []float64, rowLen int, exact Data[float64], outputs []Tensor, all [][]float64) {
	for o, output := range outputs {
		values := exact.tensors[output.Name]
		for i := 0; i < len(values) && len(values) == len(rows); i++ {
			if a, y := rows[i], values[i]; rowLen == 1 && y == 0 {
				all[o][i] = max(all[o][i], a*a)
			} else if b := rows[i^(rowLen-1)]; a != b {
				all[o][i] = max(all[o][i], y*y*(a*a+b*b)/((a-b)*(a-b)))
			}
		}
	}
}

// bound fills in an output's bounds. terms is how many a sum may have.
func bound(output *oracle.Output, squaredSizes []float64, precision oracle.Precision, terms, largestInput float64) {
	n := float64(output.RowLen())
	floor := precision.Underflow() * math.Sqrt(n) * largestInput
	for r := range output.Rows {
		row, total := squaredSizes[r*output.RowLen():][:output.RowLen()], 0.0
		for _, squared := range row {
			total += squared
		}
		size := math.Sqrt(total)
		b := oracle.Bound{Size: size, Noise: size * (precision.Roundoff() + eps*(2+math.Sqrt(terms)/4)), Drift: size*eps*terms/32 + floor}
		output.Rows[r] = b
		absolute := floor / b.Unit()
		for i, squared := range row {
			output.RowShares(r)[i] = float32(absolute + (1-absolute)*math.Sqrt(max(squared/max(total, 1e-300), 1/n)))
		}
	}
}

// largestOf returns the largest magnitude, or NaN if there is one.
func largestOf(values []float64) float64 { return max(slices.Max(values), -slices.Min(values)) }
