package field_test

import (
	"slices"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/shapes"
)

const (
	eighthChunk      = 64
	eighthFusedChunk = 16
)

func eighthPrefill() family {
	return family{operators.Named(deltarule.Name), func(bug string) op.Target {
		return deltarule.Target(op.Capabilities{}, func(in *deltarule.Inputs) (out, state []float32) { return eighthScan(in, bug) })
	}, []fault{
		{name: "lone-state-dropped", source: "vllm-project/vllm#22034", hints: []string{"initial-state-ignored"}, strikes: func(s shapes.Shape) bool {
			return len(s.Lens) == 1
		}},
		{name: "state-without-batch-offset", source: "BlinkDL/RWKV-LM#241", strikes: func(s shapes.Shape) bool { return len(s.Lens) > 1 }},
		{name: "chunks-pass-on-own-part", source: "huggingface/transformers#47250", strikes: over("len", eighthChunk)},
		{name: "chunks-listed-for-other-size", source: "fla-org/flash-linear-attention#915", hints: []string{"unwritten"}, strikes: over("len", eighthFusedChunk)},
		{name: "checkpoint-on-packed-grid", source: "sgl-project/sglang#31833", strikes: func(s shapes.Shape) bool {
			start := 0
			for _, length := range s.Lens {
				if length >= eighthChunk && start%eighthChunk != 0 {
					return true
				}
				start += length
			}
			return false
		}},
	}}
}

func eighthScan(in *deltarule.Inputs, bug string) (out, final []float32) {
	out, final = make([]float32, len(in.Value)), slices.Clone(in.InitialState)
	size, start := in.Dv*in.Dk, 0
	switch {
	case bug == "lone-state-dropped" && len(in.SeqLens) == 1:
		clear(final)
	case bug == "state-without-batch-offset":
		final = slices.Repeat(final[:in.Hv*size], len(in.SeqLens))
	}
	unused := make([]float32, len(out))
	for seq, length := range in.SeqLens {
		for h := range in.Hv {
			eighthScanHead(in, bug, h, start, length, rowOf(final, seq*in.Hv+h, size), out, unused)
		}
		start += length
	}
	return out, final
}

// eighthScanHead sends the outputs of any pass that is only for the state to unused.
func eighthScanHead(in *deltarule.Inputs, bug string, h, start, length int, state, out, unused []float32) {
	advance := func(first, end int, state, out []float32) {
		seventhScanChunk(in, "", h, start+first, end-first, state, out)
	}
	switch whole := length / eighthChunk * eighthChunk; {
	case bug == "chunks-listed-for-other-size":
		advance(0, min(length, tilesOf(length, eighthChunk)*eighthFusedChunk), state, out)
	case bug == "chunks-pass-on-own-part":
		for at := 0; at < length; at += eighthChunk {
			end := min(at+eighthChunk, length)
			advance(at, end, state, out)
			if at > 0 { // the initial state belongs to the first chunk's part
				clear(state)
				advance(at, end, state, unused)
			}
		}
	case bug == "checkpoint-on-packed-grid" && whole > 0:
		// The final state is the last checkpoint, taken on through the tokens after the sequence's whole chunks.
		saved := (start+whole)/eighthChunk*eighthChunk - start
		advance(0, saved, state, out)
		advance(saved, length, slices.Clone(state), out)
		advance(whole, length, state, unused)
	default:
		advance(0, length, state, out)
	}
}
