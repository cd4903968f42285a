package field_test

import (
	"slices"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/decode"
	"github.com/opdiff/opdiff/shapes"
)

const ninthWorkGroup = 32 // threads

func ninthDecode() family {
	return family{operators.Named(decode.Name), func(bug string) op.Target {
		var caps op.Capabilities
		if bug == "" || bug == "padding-sent-to-last-slot" { // the other triggers are stated for live sequences
			caps.Features = []string{decode.PaddingSlots}
		}
		return decode.Target(caps, func(in *decode.Inputs) (out, pool []float32) { return ninthSteps(in, bug), in.State })
	}, []fault{
		{name: "draft-gates-not-gathered", source: "vllm-project/vllm#51812", strikes: func(s shapes.Shape) bool {
			single := slices.Index(s.Lens, 1)
			return single >= 0 && slices.Max(s.Lens[single:]) > 1
		}},
		{name: "padding-sent-to-last-slot", source: "sgl-project/sglang#36885", strikes: func(s shapes.Shape) bool {
			return len(s.Lens) > 1 // a lone sequence is never padding
		}},
		{name: "vacant-rows-restore-state", source: "vllm-project/tpu-inference#2469", strikes: func(s shapes.Shape) bool {
			return powerOfTwo(len(s.Lens)) != len(s.Lens)
		}},
		{name: "spare-threads-store", source: "intel/llm-scaler#437", hints: []string{"unwritten"}, strikes: func(s shapes.Shape) bool {
			return s.Tokens() > 1 && ninthHeadRoom(s.Size("hqk")) > s.Size("hv")
		}},
	}}
}

// ninthHeadRoom returns how many value heads a work group has threads for, at four to a key head and two to a value head.
func ninthHeadRoom(hqk int) int { return (ninthWorkGroup - 4*hqk) / 2 }

// ninthSteps gathers the sequences with draft tokens for a launch of their own, and pads the batch to a power of two.
func ninthSteps(in *decode.Inputs, bug string) []float32 {
	out, size, gathered := make([]float32, len(in.Value)), in.Hv*in.Dv*in.Dk, 0
	for _, seq := range in.Sequences() {
		slots, firstGate := in.Indices[seq.First:seq.End], seq.First
		if len(slots) > 1 {
			if bug == "draft-gates-not-gathered" {
				firstGate = gathered
			}
			gathered += len(slots)
		}
		if seq.Start == decode.Padding {
			if bug != "padding-sent-to-last-slot" {
				continue
			}
			slots = slices.Repeat([]int{in.Slots - 1}, len(slots))
		}
		old := slices.Clone(rowOf(in.State, slots[0], size))
		state := slices.Clone(old)
		for step, slot := range slots {
			for h := range in.Hv {
				row, keyRow, gate := (seq.First+step)*in.Hv+h, (seq.First+step)*in.Hqk+in.KeyHead(h), (firstGate+step)*in.Hv+h
				seventhUpdate(rowOf(state, h, in.Dv*in.Dk), rowOf(out, row, in.Dv), rowOf(in.Query, keyRow, in.Dk), rowOf(in.Key, keyRow, in.Dk),
					rowOf(in.Value, row, in.Dv), in.G[gate], in.Beta[gate], in.Scale)
			}
			copy(rowOf(in.State, slot, size), state)
		}
		// A vacant row writes back the state that it read, and the first one still names the last sequence's slot.
		if next := seq.Index + 1; bug == "vacant-rows-restore-state" && next == len(in.SeqLens) && next < powerOfTwo(next) {
			copy(rowOf(in.State, slots[0], size), old)
		}
	}
	for t := 0; bug == "spare-threads-store" && t < in.Tokens; t++ {
		for h := in.Hv; h < ninthHeadRoom(in.Hqk) && t*in.Hv+h < in.Tokens*in.Hv; h++ {
			clear(rowOf(out, t*in.Hv+h, in.Dv))
		}
	}
	return out
}
