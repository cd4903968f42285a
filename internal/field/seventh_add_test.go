package field_test

import (
	"math"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/add"
)

const seventhLostBits = 1<<13 - 1 // of a float32, in a register that holds tf32

func seventhAdd() family {
	return family{operators.Named(add.Name), func(bug string) op.Target {
		load := func(x float32) float32 { return x }
		if bug == "operands-loaded-as-tf32" {
			load = func(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ seventhLostBits) }
		}
		return add.Target(op.Capabilities{}, func(in *add.Inputs) []float32 {
			for i, y := range in.Y {
				in.X[i] = load(in.X[i]) + load(y)
			}
			return in.X
		})
	}, []fault{
		{name: "operands-loaded-as-tf32", source: "tenstorrent/tt-metal#16352", hints: []string{"coarser-arithmetic"}, strikes: always},
	}}
}
