package define

import (
	"cmp"
	"hash/fnv"
	"math"
	"slices"
	"strconv"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/shapes/plan"
	"github.com/opdiff/opdiff/tensor"
)

// recipe numbers the way in which build turns a case into tensors. Saved cases
// depend on it, so no result of it may ever change.
const recipe = 1

var regimes = []string{"positive", "constant", "outliers", "zero-rows", "tiny", "large", "offset"}

func (s Spec) plan() plan.Plan {
	p := plan.Plan{Space: &shapes.Space{Cost: s.cost, Elements: s.elements}, Classes: shapes.Classes{}, Budget: 2e6, Recipe: recipe}
	anything := shapes.Box{}
	for _, axis := range s.Axes {
		p.Space.Axes = append(p.Space.Axes, shapes.Axis{Name: axis.Name, Max: largestAxis})
		anything[axis.Name] = shapes.Range{Lo: 1, Hi: axis.UpTo}
		classes := []shapes.Range{{Lo: 1, Hi: min(8, max(axis.UpTo/2, 1))}}
		for lo := classes[0].Hi + 1; lo <= axis.UpTo || len(classes) == 1; lo = 8*(lo-1) + 1 {
			classes = append(classes, shapes.Range{Lo: min(lo, axis.UpTo), Hi: min(8*(lo-1), axis.UpTo)})
		}
		p.Classes[axis.Name] = classes
	}
	p.Boxes = []shapes.Box{anything, p.Classes.Small()}
	for _, axis := range s.Axes {
		p.Boxes = append(p.Boxes, p.Classes.Small().With(axis.Name, anything[axis.Name]))
	}
	positive := map[string]string{}
	for _, input := range s.Inputs {
		p.Values = append(p.Values, plan.Setting{Name: input.Name, Choices: regimes, Percent: 50})
		positive[input.Name] = "positive"
	}
	p.Revealing = []map[string]string{positive, {s.Inputs[0].Name: "large"}, {s.Inputs[0].Name: "tiny"}}
	for _, attr := range s.Attrs {
		option := plan.Setting{Name: attr.Name, Percent: 40}
		for _, value := range attr.Values[1:] {
			option.Choices = append(option.Choices, strconv.FormatFloat(float64(value), 'g', -1, 32))
		}
		p.Options = append(p.Options, option)
	}
	return p
}

func (s Spec) elements(shape shapes.Shape) (total float64) {
	for _, t := range slices.Concat(s.Inputs, s.Outputs) {
		n := 1.0
		for _, axis := range t.Shape {
			n *= float64(shape.Axes[axis])
		}
		total += n
	}
	return total
}

// cost takes the reference to be one loop over all the axes, as a matrix product is.
func (s Spec) cost(shape shapes.Shape) float64 {
	loop := 1.0
	for _, size := range shape.Axes {
		loop *= float64(size)
	}
	return 8*s.elements(shape) + 2*loop
}

func (s Spec) build(c shapes.Case) op.Call {
	call := op.Call{Tensors: map[string]tensor.Tensor{}, Attrs: map[string]string{}}
	for _, attr := range s.Attrs {
		value := float64(attr.Values[0])
		if text := c.Options[attr.Name]; text != "" {
			value, _ = strconv.ParseFloat(text, 32) // it is one of the choices
		}
		// All the digits, so that a kernel that reads it as a float64 gets the same number.
		call.Attrs[attr.Name] = strconv.FormatFloat(value, 'g', -1, 64)
	}
	for _, input := range s.Inputs {
		call.Tensors[input.Name] = input.generate(c)
	}
	return call
}

// generate gives each row a stream of its own, so that it keeps its values when the shape shrinks.
func (t Tensor) generate(c shapes.Case) tensor.Tensor {
	dims, name := t.dims(c.Shape.Axes), fnv.New64a()
	name.Write([]byte(t.Name))
	made, row := tensor.New(t.dtype(c.DType), dims...), make([]float64, dims[len(dims)-1])
	for r := range made.Len() / len(row) {
		seed := shapes.Mix(c.Seed, name.Sum64())
		for rest, d := r, len(dims)-2; d >= 0; rest, d = rest/dims[d], d-1 {
			seed = shapes.Mix(seed, uint64(rest%dims[d]))
		}
		fill(row, c.Values[t.Name], shapes.Stream(seed))
		for i := 0; t.Values != nil && i < len(row); i++ {
			row[i] = t.Values(row[i])
		}
		tensor.Write(made, r*len(row), row)
	}
	return made
}

func fill(row []float64, regime string, stream shapes.Stream) {
	other := shapes.Stream(stream.Uint64())
	stream.Normals(row, cmp.Or(map[string]float64{"tiny": 1e-3, "large": 30}[regime], 1))
	if regime == "zero-rows" && other.IntN(3) == 0 {
		clear(row)
	}
	for i, x := range row {
		switch {
		case regime == "positive":
			row[i] = math.Abs(x)
		case regime == "offset":
			row[i] = x + 1000
		case regime == "constant":
			row[i] = row[0]
		case regime == "outliers" && other.IntN(48) == 0:
			row[i] = 25 * x
		}
	}
}
