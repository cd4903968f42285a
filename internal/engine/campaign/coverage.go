package campaign

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/opdiff/opdiff/internal/base/words"
	"github.com/opdiff/opdiff/internal/engine/scope"
	"github.com/opdiff/opdiff/internal/layout"
	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

// newCoverage begins with what the search may not send.
func (r *run) newCoverage() *record.Coverage {
	k := r.kernel
	v := &record.Coverage{
		Sizes: map[string][2]int{}, DTypes: map[tensor.DType]int{}, Settings: map[string]int{}, Relations: map[string]int{},
		Undeclared: slices.DeleteFunc(slices.Clone(k.Operator.Features), k.Caps.Has), Axes: k.Operator.Space.AxisNames(), Domain: k.Caps.Domain, Where: r.Where,
	}
	v.LeftOut = keptFrom(k.Scope)
	if !k.Caps.TakesStrides() && k.Operator.Signature != nil {
		v.Undeclared = append(v.Undeclared, op.Strided)
	}
	if names := k.Caps.Compiles; len(names) > 0 {
		v.LeftOut = append(v.LeftOut, fmt.Sprintf("all but %s of %s, which it compiles for", words.Count(k.Compiles, "combination"), words.List(names, "and")))
	}
	if settings := k.Values.LeftOut(); settings != nil {
		v.LeftOut = append(v.LeftOut, "the regimes and options "+strings.Join(settings, ", "))
	}
	if within := k.Values.Within(); within != "" {
		v.LeftOut = append(v.LeftOut, "values outside "+within+", which were clamped")
	}
	return v
}

// keptFrom says what a kernel's declaration spares it, of the ways in which production calls one.
func keptFrom(s *scope.Scope) (spared []string) {
	signature, widest := s.Operator.Signature, slices.MaxFunc(s.Caps.Activations(), func(a, b tensor.DType) int { return a.Size() - b.Size() })
	switch {
	case signature == nil:
		return nil
	case !s.Caps.TakesStrides():
		spared = append(spared, "all offsets past 2^31, which need strides")
	case !s.Caps.Reaches(layout.Past31, widest):
		spared = append(spared, fmt.Sprintf("offsets past 2^31 in %s, as the kernel's reach is %.1f GB", widest, float64(*s.Caps.Reach)/1e9))
	case !s.Caps.Reaches(layout.Past32, widest):
		spared = append(spared, fmt.Sprintf("offsets past 2^32 in %s, as the kernel's reach is %.1f GB", widest, float64(*s.Caps.Reach)/1e9))
	}
	if s.Caps.TakesStrides() && !s.Caps.Has(op.Strided) {
		spared = append(spared, "inputs whose last axis is not dense")
	}
	if signature.Tensor("final_state").Name != "" && len(s.Caps.InPlace) == 0 {
		spared = append(spared, "whether the caller's own state is updated, as in_place is not declared")
	}
	return spared
}

// largestInput leaves out the values that stand for a mask.
func largestInput(call op.Call) (largest float64) {
	const largestF16 = 65504
	for _, t := range call.Tensors {
		if op.IsActivation(t.DType) {
			for _, x := range tensor.Values[float32](t) {
				if size := math.Abs(float64(x)); size < largestF16 {
					largest = max(largest, size)
				}
			}
		}
	}
	return largest
}

// cover counts a generated case that was judged, and the relation that was judged after it, if any.
func (r *run) cover(c shapes.Case, call op.Call, relation string) {
	if r.result.Generated++; r.result.Covered == nil {
		r.result.Covered = r.newCoverage()
	}
	v, space := r.result.Covered, r.kernel.Operator.Space
	if cost := space.Cost(c.Shape); v.Largest == "" || cost > v.LargestCost {
		v.Largest, v.LargestCost = space.Format(c.Shape), cost
	}
	widen := func(axis string, n int) {
		seen, ok := v.Sizes[axis]
		if !ok {
			seen = [2]int{n, n}
		}
		v.Sizes[axis] = [2]int{min(seen[0], n), max(seen[1], n)}
	}
	for axis, n := range c.Shape.Axes {
		widen(axis, n)
	}
	for _, axis := range v.Axes {
		lengths := c.Shape.Lengths(axis)
		for _, n := range lengths {
			widen(axis, n)
			widen(shapes.Seqs, len(lengths))
		}
	}
	if r.kernel.Caps.Precision == oracle.F16 && len(c.Values) > 0 {
		v.LargestInput = max(v.LargestInput, largestInput(call))
	}
	v.DTypes[c.DType]++
	for name, setting := range c.Settings() {
		// A shape may leave no room for a layout.
		if input, isLayout := shapes.LayoutOf(name); !isLayout || call.Layouts[input].Strides != nil {
			v.Settings[name+"="+setting]++
		}
	}
	if relation != "" {
		v.Relations[relation]++
	}
}
