package field_test

import (
	"math"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/add"
	"github.com/opdiff/opdiff/tensor"
)

func ninthAdd() family {
	caps := op.Capabilities{Op: add.Name, Features: []string{op.Strided}}
	return family{operators.Named(add.Name), func(bug string) op.Target {
		return op.OnViews(caps, func(_ map[string]string, inputs map[string]tensor.View) (op.Reply, error) {
			x := inputs["x"]
			return op.Reply{Tensors: map[string]tensor.Tensor{"out": op.Output(x.DType, x.Shape, ninthSums(x, inputs["y"], bug))}}, nil
		})
	}, []fault{
		{name: "scalar-route-without-strides", source: "ikawrakow/ik_llama.cpp#2072", strikes: over("n", 1)},
	}}
}

// ninthSums has a route for a y that is one number. What lies past the storage of x reads as NaN, like a gap.
func ninthSums(x, y tensor.View, bug string) []float32 {
	out, step, stored := make([]float32, x.Shape[0]), x.Strides[0], len(x.Storage)/x.DType.Size()-x.Start
	if bug == "scalar-route-without-strides" && y.Strides[0] == 0 {
		step = 1
	}
	for i := range out {
		out[i] = float32(math.NaN())
		if i*step < stored {
			out[i] = float32(x.At(i*step) + y.At(i*y.Strides[0]))
		}
	}
	return out
}
