// Package add draws cases of elementwise addition and builds their tensors.
package add

import (
	"cmp"
	"slices"

	"pgregory.net/rapid"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

// recipe numbers the way in which Build turns a case into tensors. Saved cases
// depend on it, so no result of it may ever change.
const recipe = 1

var regimes = shapes.Choices{"values": {"opposite", "unequal", "tiny", "large"}}

// Space returns the operator's one axis, n.
func Space() *shapes.Space {
	elements := func(s shapes.Shape) float64 { return 3 * float64(s.Axes["n"]) }
	return &shapes.Space{Axes: []shapes.Axis{{Name: "n", Max: 1 << 20}}, Cost: elements, Elements: elements}
}

// Region returns the shapes that a kernel declares.
func Region(caps op.Capabilities) (*shapes.Region, error) {
	return Space().Region(caps.Domain, false)
}

// Cases draws cases of a region that a kernel with this declaration can take.
func Cases(region *shapes.Region, caps op.Capabilities) *rapid.Generator[shapes.Case] {
	return rapid.Custom(func(t *rapid.T) shapes.Case {
		most := shapes.OneOf(t, 17, 130, 130, 520, 520, 2100, 8200, 70_000)
		c := shapes.Case{
			Shape: region.Draw(t, shapes.Box{"n": {Lo: 1, Hi: most}}, 1e6),
			DType: shapes.OneOf(t, caps.Activations()...), Recipe: recipe, Seed: shapes.Seed(t),
		}
		if shapes.Percent(t, 40) {
			c.Values = map[string]string{"values": shapes.OneOf(t, regimes["values"]...)}
		}
		return c
	})
}

// Revealing returns c with plain values, in the type with the tightest limits.
func Revealing(c shapes.Case, caps op.Capabilities) []shapes.Case {
	c.Values = nil
	if slices.Contains(caps.Activations(), tensor.F32) {
		c.DType = tensor.F32
	}
	return []shapes.Case{c}
}

// Build returns the tensors that c stands for.
func Build(c shapes.Case) (op.Call, error) {
	err := cmp.Or(c.Validate(Space(), recipe), shapes.Choices{}.Validate("option", c.Options), regimes.Validate("values", c.Values))
	if err != nil {
		return op.Call{}, err
	}
	n, stream := c.Shape.Axes["n"], shapes.Stream(shapes.Mix(c.Seed))
	x, y := make([]float64, n), make([]float64, n)
	for i := range n {
		x[i], y[i] = stream.Normal(), stream.Normal()
		switch c.Values["values"] {
		case "opposite":
			y[i] = float64(0.25*y[i]) - x[i]
		case "unequal":
			y[i] *= 1e-3
		case "tiny":
			x[i], y[i] = x[i]*1e-4, y[i]*1e-4
		case "large":
			x[i], y[i] = x[i]*1e3, y[i]*1e3
		}
	}
	return op.Call{Tensors: map[string]tensor.Tensor{
		"x": tensor.Of(c.DType, []int{n}, x),
		"y": tensor.Of(c.DType, []int{n}, y),
	}}, nil
}
