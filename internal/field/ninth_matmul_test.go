package field_test

import (
	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/matmul"
	"github.com/opdiff/opdiff/shapes"
)

const (
	ninthTile       = 64 // along M and N
	ninthStage      = 32 // along K
	ninthPrefetched = 2  // stages
	ninthSwizzle    = 2  // tiles along M
	ninthPanel      = 128
)

func ninthMatmul() family {
	return family{operators.Named(matmul.Name), func(bug string) op.Target {
		caps := op.Capabilities{Features: []string{matmul.Bias}}
		if bug == "" || bug == "host-counts-tiles-unswizzled" { // the other triggers are stated for one product
			caps.Features = append(caps.Features, matmul.Grouped)
		}
		return matmul.Target(caps, func(in *matmul.Inputs) []float32 { return ninthProduct(in, bug) })
	}, []fault{
		{name: "host-counts-tiles-unswizzled", source: "NVIDIA/cutlass#3497", hints: []string{"unwritten"}, strikes: func(s shapes.Shape) bool {
			return s.Size("groups") > 1 && s.Size("m") > 1
		}},
		{name: "panel-route-without-bias", source: "microsoft/onnxruntime#28742", hints: []string{"bias-ignored"}, strikes: func(s shapes.Shape) bool {
			return ninthInPanels(s.Size("n"), s.Size("k"))
		}},
		{name: "prefetch-past-short-depth", source: "lightseekorg/tokenspeed#605", strikes: func(s shapes.Shape) bool {
			return tilesOf(s.Size("k"), ninthStage) < ninthPrefetched
		}},
		{name: "bounds-only-in-edge-tiles", source: "Cjkkkk/CUDA_gemm#6", strikes: func(s shapes.Shape) bool {
			return s.Size("m") > ninthTile && s.Size("n") > ninthTile && s.Size("k")%ninthStage != 0
		}},
	}}
}

// ninthInPanels reports whether b can be packed whole, for a route with an epilogue of its own.
func ninthInPanels(n, k int) bool { return n%ninthPanel == 0 && k%ninthStage == 0 }

// ninthProduct numbers the bands of tiles through all groups, and pads each group to whole swizzles.
func ninthProduct(in *matmul.Inputs, bug string) []float32 {
	out, a, launched, firstBand := make([]float32, in.M*in.N), in.A.Elements(0), 0, 0
	for _, group := range in.Groups() {
		bands := tilesOf(group.End-group.Start, ninthTile)
		if bug != "host-counts-tiles-unswizzled" {
			bands = tilesOf(bands, ninthSwizzle) * ninthSwizzle
		}
		launched += bands
	}
	biased := in.Bias != nil && !(bug == "panel-route-without-bias" && ninthInPanels(in.N, in.K))
	for g, group := range in.Groups() {
		b, bands := in.B.Elements(g), tilesOf(group.End-group.Start, ninthTile)
		for i := group.Start; i < min(group.End, group.Start+(launched-firstBand)*ninthTile); i++ {
			for j := range in.N {
				inner := (i-group.Start)/ninthTile < bands-1 && j/ninthTile < (in.N-1)/ninthTile
				sum := dotOf(rowOf(a, i, in.K), rowOf(b, j, in.K))
				for k, end := ninthOverrun(in.K, inner, bug); k < end; k++ {
					sum += a[(i*in.K+k)%len(a)] * b[(j*in.K+k)%len(b)] // an operand's own start stands for the memory after it
				}
				if biased {
					sum += in.Bias[g*in.N+j]
				}
				out[i*in.N+j] = sum
			}
		}
		firstBand += tilesOf(bands, ninthSwizzle) * ninthSwizzle
	}
	return out
}

// ninthOverrun returns the positions past K that a tile loads without a mask.
func ninthOverrun(k int, inner bool, bug string) (first, end int) {
	whole := tilesOf(k, ninthStage) * ninthStage
	switch {
	case bug == "prefetch-past-short-depth":
		return whole, ninthPrefetched * ninthStage
	case bug == "bounds-only-in-edge-tiles" && inner:
		return k, whole
	}
	return k, k
}
