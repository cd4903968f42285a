package field_test

import (
	"slices"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/softmax"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

const (
	ninthVector  = 8   // rows; a step takes two vectors of them
	ninthThreads = 128 // that share a row
)

func ninthSoftmax() family {
	return family{operators.Named(softmax.Name), func(bug string) op.Target {
		return softmax.Target(op.Capabilities{}, func(in *softmax.Inputs) []float32 { return ninthNormalise(in, bug) })
	}, []fault{
		{name: "first-maxima-stored-twice", source: "pytorch/pytorch#156379", strikes: over("rows", 2*ninthVector-1)},
		{name: "threads-add-for-maximum", source: "baidu-research/warp-ctc#30", strikes: over("cols", ninthThreads)},
		{name: "running-sum-in-bf16", source: "tenstorrent/tt-metal#52045", hints: []string{"coarser-arithmetic"}, strikes: over("cols", 1)},
		{name: "sums-broadcast-along-rows", source: "triton-lang/triton#11406", strikes: func(s shapes.Shape) bool {
			return s.Size("rows") > 1 && powerOfTwo(s.Size("rows")) == powerOfTwo(s.Size("cols"))
		}},
	}}
}

func ninthMaxima(in *softmax.Inputs, bug string) []float32 {
	tops, adds := make([]float32, in.Rows), bug == "threads-add-for-maximum"
	for row := range tops {
		x := rowOf(in.X, row, in.Cols)
		threads := slices.Clone(x[:min(len(x), ninthThreads)])
		for i := ninthThreads; i < len(x); i++ {
			if own := &threads[i%ninthThreads]; adds {
				*own += x[i]
			} else {
				*own = max(*own, x[i])
			}
		}
		tops[row] = slices.Max(threads)
	}
	for step := 0; bug == "first-maxima-stored-twice" && step < in.Rows/(2*ninthVector); step++ {
		copy(rowOf(tops, 2*step+1, ninthVector), rowOf(tops, 2*step, ninthVector))
	}
	return tops
}

// ninthNormalise holds the matrix as one block, whose sides are powers of two.
func ninthNormalise(in *softmax.Inputs, bug string) []float32 {
	out, totals, narrow := make([]float32, len(in.X)), make([]float64, in.Rows), bug == "running-sum-in-bf16"
	for row, top := range ninthMaxima(in, bug) {
		for i := row * in.Cols; i < (row+1)*in.Cols; i++ {
			out[i] = expOf(in.X[i] - top)
			if totals[row] += float64(out[i]); narrow {
				totals[row] = tensor.BF16.Round(totals[row])
			}
		}
	}
	// A vector that has lost its second axis lines up with the block's last axis, if their lengths agree.
	byColumn := bug == "sums-broadcast-along-rows" && powerOfTwo(in.Rows) == powerOfTwo(in.Cols)
	for i := range out {
		line := i / in.Cols
		if byColumn {
			line = min(i%in.Cols, in.Rows-1)
		}
		out[i] /= float32(totals[line])
	}
	return out
}
