package field_test

import (
	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/matmul"
	"github.com/opdiff/opdiff/shapes"
)

const (
	tenthRegister  = 8   // along K; the main loop takes two at a time
	tenthPanel     = 6   // rows of a that are packed together
	tenthRowBlock  = 96  // rows of a that are packed at one time
	tenthSplitRows = 32  // up to so many, K is split
	tenthSplit     = 512 // along K
	tenthQuad      = 4   // elements in a vector load or store
)

func tenthMatmul() family {
	caps := op.Capabilities{Features: []string{matmul.Bias}}
	return family{operators.Named(matmul.Name), func(bug string) op.Target {
		return matmul.Target(caps, func(in *matmul.Inputs) []float32 { return tenthProduct(in, bug) })
	}, []fault{
		{name: "one-masked-step-after-pairs", source: "ermig1979/Simd#827", strikes: func(s shapes.Shape) bool {
			return s.Size("k")%(2*tenthRegister) > tenthRegister
		}},
		{name: "bias-vector-crosses-row", source: "NVIDIA/TransformerEngine#2669", strikes: func(s shapes.Shape) bool {
			return s.Size("m") > 1 && s.Size("n")%tenthQuad != 0
		}},
		{name: "split-length-in-other-unit", source: "ROCm/aiter#5261", strikes: func(s shapes.Shape) bool {
			return s.Size("m") <= tenthSplitRows && s.Size("k") > tenthSplit
		}},
		{name: "leftover-rows-from-first-block", source: "Tencent/FeatherCNN#18", strikes: func(s shapes.Shape) bool {
			return s.Size("m") > tenthRowBlock && s.Size("m")%tenthPanel != 0
		}},
	}}
}

func tenthProduct(in *matmul.Inputs, bug string) []float32 {
	out, a, b, share := make([]float32, in.M*in.N), in.A.Elements(0), in.B.Elements(0), in.K
	if in.M <= tenthSplitRows {
		share = tenthSplit
	}
	length := share
	if bug == "split-length-in-other-unit" {
		length *= 2
	}
	for i := range in.M {
		source := i
		if bug == "leftover-rows-from-first-block" && i >= in.M-in.M%tenthPanel {
			source %= tenthRowBlock
		}
		for j := range in.N {
			for first := 0; first < in.K; first += share {
				end := min(first+length, in.K)
				out[i*in.N+j] += tenthDot(rowOf(a, source, in.K)[first:end], rowOf(b, j, in.K)[first:end], bug)
			}
		}
	}
	if in.Bias != nil {
		tenthAddBias(out, in.Bias, bug)
	}
	return out
}

func tenthDot(a, b []float32, bug string) float32 {
	end := len(a)
	if bug == "one-masked-step-after-pairs" {
		end = min(end, end-end%(2*tenthRegister)+tenthRegister)
	}
	return dotOf(a[:end], b)
}

// tenthAddBias goes through the flat output by vectors. Zeros follow the bias in memory.
func tenthAddBias(out, bias []float32, bug string) {
	for i := range out {
		column := i % len(bias)
		if lane := i % tenthQuad; bug == "bias-vector-crosses-row" {
			column = (i-lane)%len(bias) + lane
		}
		if column < len(bias) {
			out[i] += bias[column]
		}
	}
}
