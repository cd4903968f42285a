package field_test

import (
	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/matmul"
	"github.com/opdiff/opdiff/shapes"
)

const (
	eighthStage = 64 // along K; the first stage clears the accumulator
	eighthSlice = 16 // along K, in one instruction
)

func eighthMatmul() family {
	caps := op.Capabilities{Features: []string{matmul.TransA, matmul.MXFP8E4M3}}
	return family{operators.Named(matmul.Name), func(bug string) op.Target {
		return matmul.Target(caps, func(in *matmul.Inputs) []float32 { return eighthProduct(in, bug) })
	}, []fault{
		{name: "cleared-for-each-slice", source: "tile-ai/tilelang#2627", strikes: over("k", eighthSlice)},
		{name: "rows-from-stored-shape", source: "tenstorrent/tt-metal#35247", hints: []string{"unwritten"}, strikes: func(s shapes.Shape) bool {
			return s.Size("m") > s.Size("k")
		}},
		{name: "packed-pitch-without-padding", source: "ROCm/hip-ep#588", strikes: func(s shapes.Shape) bool {
			return s.Size("n") > 1 && s.Size("k")%matmul.Block != 0
		}},
		{name: "scale-stride-taken-as-one", source: "vllm-project/vllm#53345", strikes: func(s shapes.Shape) bool {
			return s.Size("m") > 1 && s.Size("k") > matmul.Block
		}},
	}}
}

// eighthProduct pads each line of b to whole blocks, and keeps the scales of a as [blocks, M].
func eighthProduct(in *matmul.Inputs, bug string) []float32 {
	blocks := tilesOf(in.K, matmul.Block)
	rows, pitch, scaleStride := in.M, blocks*matmul.Block, in.M
	a, b, out := in.A.Elements(0), eighthPadRows(in.B.Elements(0), in.K, pitch), make([]float32, in.M*in.N)
	var aScales, bScales []float32
	if in.A.MX != "" {
		aScales, bScales = make([]float32, blocks*in.M), in.B.BlockScales(0)
		for i, scale := range in.A.BlockScales(0) {
			aScales[i%blocks*in.M+i/blocks] = scale
		}
	}
	switch {
	case bug == "rows-from-stored-shape" && in.TransA():
		rows = min(in.M, in.K)
	case bug == "packed-pitch-without-padding":
		pitch = in.K
	case bug == "scale-stride-taken-as-one":
		scaleStride = 1
	}
	clearsAgain := bug == "cleared-for-each-slice"
	for i := range rows {
		for j := range in.N {
			var sum float32
			for k := 0; k < in.K; k += eighthSlice {
				part := dotOf(rowOf(a, i, in.K)[k:min(k+eighthSlice, in.K)], b[j*pitch+k:])
				if block := k / matmul.Block; aScales != nil {
					part *= aScales[i+block*scaleStride] * bScales[j*blocks+block]
				}
				if clearsAgain && k < eighthStage {
					sum = 0
				}
				sum += part
			}
			out[i*in.N+j] = sum
		}
	}
	return out
}

func eighthPadRows[T float](matrix []T, width, pitch int) []T {
	padded := make([]T, len(matrix)/width*pitch)
	for row := range len(matrix) / width {
		copy(rowOf(padded, row, pitch), rowOf(matrix, row, width))
	}
	return padded
}
