package field_test

import (
	"slices"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/decode"
	"github.com/opdiff/opdiff/shapes"
)

const (
	eighthUnrolled = 2   // tokens
	eighthCrowd    = 128 // sequences times heads, from which each head gets only one warp
)

func eighthDecode() family {
	return family{operators.Named(decode.Name), func(bug string) op.Target {
		return decode.Target(op.Capabilities{}, func(in *decode.Inputs) (out, pool []float32) { return eighthSteps(in, bug), in.State })
	}, []fault{
		{name: "one-pair-of-steps", source: "flashinfer-ai/flashinfer#4616", hints: []string{"unwritten"}, strikes: over("len", eighthUnrolled)},
		{name: "one-warp-route-without-slots", source: "flashinfer-ai/flashinfer#4935", hints: []string{"slot-from-batch"}, strikes: func(s shapes.Shape) bool {
			return len(s.Lens)*s.Size("hv") >= eighthCrowd && s.Tokens()+s.Size("spare") > 1 // else the pool has one slot
		}},
		{name: "head-divided-by-key-heads", source: "PSAL-POSTECH/ONNXim#34", strikes: func(s shapes.Shape) bool {
			return s.Size("hqk") > 1 && s.Size("hv") != s.Size("hqk")*s.Size("hqk")
		}},
	}}
}

func eighthSteps(in *decode.Inputs, bug string) []float32 {
	out, size, group := make([]float32, len(in.Value)), in.Hv*in.Dv*in.Dk, in.Hv/in.Hqk
	if bug == "head-divided-by-key-heads" {
		group = in.Hqk
	}
	for _, seq := range in.Sequences() {
		slots := in.Indices[seq.First:seq.End]
		switch {
		case bug == "one-pair-of-steps":
			slots = slots[:min(len(slots), eighthUnrolled)]
		case bug == "one-warp-route-without-slots" && len(in.SeqLens)*in.Hv >= eighthCrowd:
			slots = slices.Repeat([]int{seq.Index}, len(slots))
		}
		state := slices.Clone(rowOf(in.State, slots[0], size))
		for step, slot := range slots {
			for h := range in.Hv {
				row, keyRow := (seq.First+step)*in.Hv+h, (seq.First+step)*in.Hqk+h/group%in.Hqk
				seventhUpdate(rowOf(state, h, in.Dv*in.Dk), rowOf(out, row, in.Dv), rowOf(in.Query, keyRow, in.Dk), rowOf(in.Key, keyRow, in.Dk),
					rowOf(in.Value, row, in.Dv), in.G[row], in.Beta[row], in.Scale)
			}
			copy(rowOf(in.State, slot, size), state)
		}
	}
	return out
}
