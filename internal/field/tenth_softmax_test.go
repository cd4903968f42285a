package field_test

import (
	"slices"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/softmax"
	"github.com/opdiff/opdiff/shapes"
)

const tenthAlignment = 16 // of the staged rows, in elements

func tenthSoftmax() family {
	return family{operators.Named(softmax.Name), func(bug string) op.Target {
		return softmax.Target(op.Capabilities{}, func(in *softmax.Inputs) []float32 { return tenthNormalise(in, bug) })
	}, []fault{
		{name: "input-read-at-output-pitch", source: "kaldi-asr/kaldi#985", strikes: func(s shapes.Shape) bool {
			return s.Size("rows") > 1 && s.Size("cols") > 1 && s.Size("cols")%tenthAlignment != 0
		}},
		{name: "maximum-never-subtracted", source: "NVIDIA/DeepLearningExamples#169", strikes: always},
		{name: "last-pass-stores-padding", source: "tensorflow/tensorflow#108244", strikes: func(s shapes.Shape) bool {
			return s.Size("rows") > 1 && s.Size("cols")%tenthQuad != 0
		}},
	}}
}

// tenthNormalise pads the rows with zeros, and finishes the last row first.
func tenthNormalise(in *softmax.Inputs, bug string) []float32 {
	out, pitch, stored := make([]float32, len(in.X)), tilesOf(in.Cols, tenthAlignment)*tenthAlignment, in.Cols
	staged := eighthPadRows(in.X, in.Cols, pitch)
	switch bug {
	case "input-read-at-output-pitch":
		pitch = in.Cols
	case "last-pass-stores-padding":
		stored = tilesOf(in.Cols, tenthQuad) * tenthQuad
	}
	for row := in.Rows - 1; row >= 0; row-- {
		x, top, total := rowOf(staged, row, pitch), float32(0), 0.0
		if bug != "maximum-never-subtracted" {
			top = slices.Max(x[:in.Cols])
		}
		for _, logit := range x[:in.Cols] {
			total += float64(expOf(logit - top))
		}
		for i := range min(stored, len(out)-row*in.Cols) {
			out[row*in.Cols+i] = expOf(x[i]-top) / float32(total)
		}
	}
	return out
}
