package field_test

import (
	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/matmul"
	"github.com/opdiff/opdiff/shapes"
)

const seventhTile = 64 // along M, N and K

func seventhMatmul() family {
	caps := op.Capabilities{Features: []string{matmul.TransA, matmul.MXFP8E4M3}}
	return family{operators.Named(matmul.Name), func(bug string) op.Target {
		return matmul.Target(caps, func(in *matmul.Inputs) []float32 { return seventhProduct(in, bug) })
	}, []fault{
		{name: "steps-taken-in-pairs", source: "HazyResearch/HipKittens#65", strikes: func(s shapes.Shape) bool {
			return tilesOf(s.Size("k"), seventhTile)%2 == 1
		}},
		{name: "depth-from-stored-columns", source: "kokkos/kokkos-kernels#147", strikes: func(s shapes.Shape) bool { return s.Size("m") != s.Size("k") }},
		{name: "grid-axes-exchanged", source: "tpoisonooo/how-to-optimize-gemm#19", hints: []string{"unwritten"}, strikes: func(s shapes.Shape) bool {
			return tilesOf(s.Size("m"), seventhTile) != tilesOf(s.Size("n"), seventhTile)
		}},
		{name: "scales-advanced-twice", source: "ml-explore/mlx#4202", strikes: over("k", seventhTile)},
	}}
}

func seventhProduct(in *matmul.Inputs, bug string) []float32 {
	rows, cols, depth := in.M, in.N, in.K
	var past, end int // a range along K that is read although it is beyond the operands' lines
	switch {
	case bug == "steps-taken-in-pairs":
		past, end = tilesOf(in.K, seventhTile)*seventhTile, tilesOf(in.K, 2*seventhTile)*2*seventhTile
	case bug == "depth-from-stored-columns" && in.TransA():
		depth, past, end = min(in.K, in.M), in.K, in.M
	case bug == "grid-axes-exchanged":
		rows, cols = min(rows, tilesOf(in.N, seventhTile)*seventhTile), min(cols, tilesOf(in.M, seventhTile)*seventhTile)
	}
	var aScales, bScales []float32
	if in.A.MX != "" {
		aScales, bScales = in.A.BlockScales(0), in.B.BlockScales(0)
	}
	a, b, out, blocks := in.A.Elements(0), in.B.Elements(0), make([]float32, in.M*in.N), tilesOf(in.K, matmul.Block)
	for i := range rows {
		for j := range cols {
			var sum float32
			for k := 0; k < depth; k += matmul.Block {
				part := dotOf(rowOf(a, i, in.K)[k:min(k+matmul.Block, depth)], rowOf(b, j, in.K)[k:])
				if block := k / matmul.Block; aScales != nil {
					part *= aScales[i*blocks+block] * seventhScale(rowOf(bScales, j, blocks), block, bug)
				}
				sum += part
			}
			for k := past; k < end; k++ { // an operand's own start stands for the memory after it
				sum += a[(i*in.K+k)%len(a)] * b[(j*in.K+k)%len(b)]
			}
			out[i*in.N+j] = sum
		}
	}
	return out
}

// seventhScale returns the scale of a block of b, or 0 if it looks for that past the last.
func seventhScale(scales []float32, block int, bug string) float32 {
	const perStep = seventhTile / matmul.Block
	if bug == "scales-advanced-twice" {
		block = block/perStep*perStep*perStep + block%perStep
	}
	if block >= len(scales) {
		return 0
	}
	return scales[block]
}
