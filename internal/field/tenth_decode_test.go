package field_test

import (
	"slices"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/decode"
	"github.com/opdiff/opdiff/shapes"
)

func tenthDecode() family {
	caps := op.Capabilities{Features: []string{decode.Accepted}}
	return family{operators.Named(decode.Name), func(bug string) op.Target {
		return decode.Target(caps, func(in *decode.Inputs) (out, pool []float32) { return tenthSteps(in, bug), in.State })
	}, []fault{
		{name: "slot-column-taken-as-dense", source: "vllm-project/vllm#51682", strikes: func(s shapes.Shape) bool {
			return len(s.Lens) > 1 && slices.Max(s.Lens[:len(s.Lens)-1]) > 1
		}},
		{name: "only-last-snapshot-stored", source: "ggml-org/llama.cpp#23174", hints: []string{"unwritten"}, strikes: over("len", 1)},
		{name: "draftless-row-reroutes-batch", source: "vllm-project/vllm#56531", hints: []string{"accepted-ignored"}, strikes: func(s shapes.Shape) bool {
			return slices.Min(s.Lens) == 1 && slices.Max(s.Lens) > 1
		}},
	}}
}

// tenthStart returns the slot that a sequence reads. The route for batches without drafts knows no accepted counts.
func tenthStart(in *decode.Inputs, seq decode.Sequence, bug string) int {
	first, accepted, drafts := seq.First, 1, slices.Max(in.SeqLens) > 1
	switch bug {
	case "slot-column-taken-as-dense":
		first = seq.Index
	case "draftless-row-reroutes-batch":
		drafts = slices.Min(in.SeqLens) > 1
	}
	if drafts && in.Accepted != nil {
		accepted = in.Accepted[seq.Index]
	}
	return in.Indices[first+accepted-1]
}

func tenthSteps(in *decode.Inputs, bug string) []float32 {
	out, size := make([]float32, len(in.Value)), in.Hv*in.Dv*in.Dk
	for _, seq := range in.Sequences() {
		state := slices.Clone(rowOf(in.State, tenthStart(in, seq, bug), size))
		for t := seq.First; t < seq.End; t++ {
			for h := range in.Hv {
				row, keyRow := t*in.Hv+h, t*in.Hqk+in.KeyHead(h)
				seventhUpdate(rowOf(state, h, in.Dv*in.Dk), rowOf(out, row, in.Dv), rowOf(in.Query, keyRow, in.Dk), rowOf(in.Key, keyRow, in.Dk),
					rowOf(in.Value, row, in.Dv), in.G[row], in.Beta[row], in.Scale)
			}
			if bug != "only-last-snapshot-stored" || t == seq.End-1 {
				copy(rowOf(in.State, in.Indices[t], size), state)
			}
		}
	}
	return out
}
