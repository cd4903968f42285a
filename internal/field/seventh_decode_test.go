package field_test

import (
	"slices"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/decode"
	"github.com/opdiff/opdiff/shapes"
)

const (
	seventhHistory  = 3  // tokens, of the convolution that shares the accepted counts
	seventhRegister = 64 // lanes
)

func seventhDecode() family {
	caps := op.Capabilities{Features: []string{decode.Accepted, decode.PaddingSlots}}
	return family{operators.Named(decode.Name), func(bug string) op.Target {
		return decode.Target(caps, func(in *decode.Inputs) (out, pool []float32) { return seventhSteps(in, bug), in.State })
	}, []fault{
		{name: "counts-capped-at-history", source: "xLLM-AI/xllm#2247", strikes: over("len", seventhHistory)},
		{name: "padding-clamped-to-first-slot", source: "lightseekorg/tokenspeed#700", strikes: func(s shapes.Shape) bool {
			return len(s.Lens) > 1 // a lone sequence is never padding
		}},
		{name: "last-register-unmasked", source: "flashserve/flash-linear-attention-npu#510", strikes: func(s shapes.Shape) bool {
			return s.Size("hv") > 1 && s.Size("dv")%seventhRegister != 0
		}},
	}}
}

func seventhSteps(in *decode.Inputs, bug string) []float32 {
	switch bug {
	case "counts-capped-at-history":
		for i, count := range in.Accepted {
			in.Accepted[i] = min(count, seventhHistory)
		}
	case "padding-clamped-to-first-slot":
		for i, slot := range in.Indices {
			in.Indices[i] = max(slot, 0)
		}
	}
	stored := in.Dv
	if bug == "last-register-unmasked" {
		stored = tilesOf(in.Dv, seventhRegister) * seventhRegister
	}
	out, size, scratch := make([]float32, len(in.Value)), in.Hv*in.Dv*in.Dk, make([]float32, stored)
	for lane := range scratch {
		scratch[lane] = float32(lane) // left by an earlier kernel
	}
	for _, seq := range in.Sequences() {
		if seq.Start == decode.Padding {
			continue
		}
		state := slices.Clone(rowOf(in.State, seq.Start, size))
		for t := seq.First; t < seq.End; t++ {
			for h := in.Hv - 1; h >= 0; h-- { // downwards, so that a store into the next head stays
				row, keyRow := t*in.Hv+h, t*in.Hqk+in.KeyHead(h)
				seventhUpdate(rowOf(state, h, in.Dv*in.Dk), scratch, rowOf(in.Query, keyRow, in.Dk), rowOf(in.Key, keyRow, in.Dk),
					rowOf(in.Value, row, in.Dv), in.G[row], in.Beta[row], in.Scale)
				copy(rowOf(out, t, in.Hv*in.Dv)[h*in.Dv:], scratch)
			}
			copy(rowOf(in.State, in.Indices[t], size), state)
		}
	}
	return out
}

// seventhUpdate takes one head through one token.
func seventhUpdate(state, out, q, k, v []float32, g, beta, scale float32) {
	scaleBy(state, expOf(g))
	for j, value := range v {
		column := rowOf(state, j, len(k))
		addScaled(column, beta*(value-dotOf(column, k)), k)
		out[j] = scale * dotOf(column, q)
	}
}
