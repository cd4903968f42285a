package field_test

import (
	"math"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/softmax"
	"github.com/opdiff/opdiff/tensor"
)

const seventhLongRow = 100_000 // a longer one has a kernel of its own

func seventhSoftmax() family {
	caps := op.Capabilities{Op: softmax.Name, Features: []string{softmax.Mask, op.StridedRows}}
	return family{operators.Named(softmax.Name), func(bug string) op.Target {
		return op.OnViews(caps, func(_ map[string]string, inputs map[string]tensor.View) (op.Reply, error) {
			x := inputs["x"]
			in := &softmax.Inputs{Rows: x.Shape[0], Cols: x.Shape[1], X: seventhLoad(x, bug)}
			if mask, ok := inputs["mask"]; ok {
				in.Mask = mask.Dense().Data
			}
			for row := range in.Rows {
				seventhNormalise(in, row, bug)
			}
			return op.Reply{Tensors: map[string]tensor.Tensor{"out": op.Output(x.DType, x.Shape, in.X)}}, nil
		})
	}, []fault{
		{name: "pitch-from-lengths", source: "ROCm/rocm-libraries#11387", strikes: over("rows", 1)},
		{name: "hidden-columns-stored", source: "jax-ml/jax#16208", strikes: over("cols", 1)},
		{name: "stray-logarithm-in-long-rows", source: "PaddlePaddle/Paddle#53657", hints: []string{"constant-factor"}, strikes: over("cols", seventhLongRow)},
	}}
}

// seventhLoad returns the logits densely. What lies past their storage reads as NaN, like a gap.
func seventhLoad(x tensor.View, bug string) []float32 {
	if bug != "pitch-from-lengths" {
		return tensor.Values[float32](x.Dense())
	}
	logits, stored := make([]float32, x.Shape[0]*x.Shape[1]), len(x.Storage)/x.DType.Size()-x.Start
	for i := range logits {
		logits[i] = float32(math.NaN())
		if i < stored {
			logits[i] = float32(x.At(i))
		}
	}
	return logits
}

func seventhNormalise(in *softmax.Inputs, row int, bug string) {
	x, first := rowOf(in.X, row, in.Cols), row*in.Cols
	top, total := float32(math.Inf(-1)), float32(0)
	for i, logit := range x {
		if in.Keeps(first + i) {
			top = max(top, logit)
		}
	}
	for i, logit := range x {
		x[i] = expOf(logit - top)
		if in.Keeps(first + i) {
			total += x[i]
		} else if bug != "hidden-columns-stored" {
			x[i] = 0
		}
	}
	if bug == "stray-logarithm-in-long-rows" && in.Cols > seventhLongRow {
		total = logOf(total)
	}
	scaleBy(x, 1/total)
}
