package field_test

import (
	"math"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/softmax"
	"github.com/opdiff/opdiff/shapes"
)

const eighthBand = 32 // rows

func eighthSoftmax() family {
	unwritten := []string{"unwritten"}
	return family{operators.Named(softmax.Name), func(bug string) op.Target {
		return softmax.Target(op.Capabilities{}, func(in *softmax.Inputs) []float32 { return eighthBands(in, bug) })
	}, []fault{
		{name: "old-maximum-aliased", source: "paiml/aprender#2706", hints: []string{"constant-factor"}, strikes: over("cols", 1)},
		{name: "output-row-not-advanced", source: "ARM-software/CMSIS_5#1441", hints: unwritten, strikes: over("rows", 1)},
		{name: "bands-rounded-down", source: "tenstorrent/tt-metal#53208", hints: unwritten, strikes: func(s shapes.Shape) bool {
			return s.Size("rows")%eighthBand != 0
		}},
	}}
}

func eighthBands(in *softmax.Inputs, bug string) []float32 {
	out, bands, stored := make([]float32, len(in.X)), tilesOf(in.Rows, eighthBand), 0
	if bug == "bands-rounded-down" {
		bands = in.Rows / eighthBand
	}
	for row := range min(in.Rows, bands*eighthBand) {
		eighthNormalise(rowOf(out, stored, in.Cols), rowOf(in.X, row, in.Cols), bug)
		if bug != "output-row-not-advanced" {
			stored++
		}
	}
	return out
}

// eighthNormalise finds the maximum and the sum in one pass.
func eighthNormalise(out, x []float32, bug string) {
	top, total := float32(math.Inf(-1)), 0.0
	for _, logit := range x {
		if old := top; logit > top {
			top = logit
			if bug == "old-maximum-aliased" {
				old = top
			}
			total *= math.Exp(float64(old - top))
		}
		total += float64(expOf(logit - top))
	}
	for i, logit := range x {
		out[i] = expOf(logit-top) / float32(total)
	}
}
