package field_test

import (
	"math"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/add"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

func tenthAdd() family {
	caps := op.Capabilities{Op: add.Name, Features: []string{op.Strided}}
	return family{operators.Named(add.Name), func(bug string) op.Target {
		return op.OnViews(caps, func(_ map[string]string, inputs map[string]tensor.View) (op.Reply, error) {
			x := inputs["x"]
			return op.Reply{Tensors: map[string]tensor.Tensor{"out": op.Output(x.DType, x.Shape, tenthSums(x, inputs["y"], bug))}}, nil
		})
	}, []fault{
		{name: "thread-index-wraps", source: "cupy/cupy#10268", hints: []string{"unwritten"}, strikes: over("n", math.MaxUint16+1)},
		{name: "pair-loaded-from-one-number", source: "plaidml/plaidml#178", strikes: func(s shapes.Shape) bool { return s.Size("n")%2 == 0 }},
	}}
}

// tenthSums loads pairs if the length is even and y has no gaps. What lies past the storage of y reads as zero.
func tenthSums(x, y tensor.View, bug string) []float32 {
	out, stored := make([]float32, x.Shape[0]), len(y.Storage)/y.DType.Size()-y.Start
	paired := len(out)%2 == 0 && y.Strides[0] <= 1
	for i := range out {
		if bug == "thread-index-wraps" {
			i = int(uint16(i))
		}
		at := i * y.Strides[0]
		if paired && bug == "pair-loaded-from-one-number" {
			at = (i-i%2)*y.Strides[0] + i%2
		}
		sum := x.At(i * x.Strides[0])
		if at < stored {
			sum += y.At(at)
		}
		out[i] = float32(sum)
	}
	return out
}
