package field_test

import (
	"math"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/add"
	"github.com/opdiff/opdiff/tensor"
)

const (
	eighthScratch = 192 << 10 / 4 // floats, for a tile each of x, y and out
	eighthUsable  = 184 << 10 / 4 // the runtime keeps its own data above this
)

func eighthAdd() family {
	caps := op.Capabilities{Op: add.Name, Features: []string{op.StridedRows}}
	return family{operators.Named(add.Name), func(bug string) op.Target {
		return op.OnViews(caps, func(_ map[string]string, inputs map[string]tensor.View) (op.Reply, error) {
			x, y := inputs["x"], inputs["y"]
			if bug == "views-bound-at-storage-start" {
				x.Start, y.Start = 0, 0
			}
			out := eighthSums(tensor.Values[float32](x.Dense()), tensor.Values[float32](y.Dense()), bug)
			return op.Reply{Tensors: map[string]tensor.Tensor{"out": op.Output(x.DType, x.Shape, out)}}, nil
		})
	}, []fault{
		{name: "views-bound-at-storage-start", source: "pytorch/pytorch#105801", strikes: always},
		{name: "tiles-reach-reserved-scratch", source: "hw-native-sys/pto-isa#170", strikes: over("n", eighthUsable/3)},
	}}
}

func eighthSums(x, y []float32, bug string) []float32 {
	room := eighthUsable
	if bug == "tiles-reach-reserved-scratch" {
		room = eighthScratch
	}
	tile := min(len(x), room/3)
	out, scratch := make([]float32, len(x)), make([]float32, 3*tile)
	for first := 0; first < len(x); first += tile {
		left, right, sums := rowOf(scratch, 0, tile), rowOf(scratch, 1, tile), rowOf(scratch, 2, tile)
		copy(left, x[first:])
		for i := range copy(right, y[first:]) {
			sums[i] = left[i] + right[i]
		}
		for i := eighthUsable; i < len(scratch); i++ {
			scratch[i] = float32(math.NaN())
		}
		copy(out[first:], sums)
	}
	return out
}
