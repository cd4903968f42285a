package field_test

import (
	"slices"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/shapes"
)

const (
	seventhChunk    = 64
	seventhShare    = 128  // the tokens of a sequence that one rank takes in turn
	seventhPass     = 2048 // the elements that a block's threads load at once
	seventhGateRoom = 16   // chunks times heads, in one program of the gates' running sum
)

func seventhPrefill() family {
	return family{operators.Named(deltarule.Name), func(bug string) op.Target {
		return deltarule.Target(op.Capabilities{}, func(in *deltarule.Inputs) (out, state []float32) { return seventhScan(in, bug) })
	}, []fault{
		{name: "initial-state-in-every-share", source: "vllm-project/vllm-ascend#11508", strikes: over("len", seventhShare)},
		{name: "scratch-sized-for-packed-tokens", source: "vllm-project/vllm-ascend#16180", strikes: func(s shapes.Shape) bool {
			return slices.ContainsFunc(s.Lens, func(n int) bool { return n%seventhChunk != 0 })
		}},
		{name: "gate-sum-spans-program", source: "vllm-project/vllm-ascend#11598", strikes: func(s shapes.Shape) bool {
			return s.Size("len") > seventhChunk && seventhChunksPerProgram(s.Size("hv")) > 1
		}},
		{name: "staging-passes-rounded-down", source: "ROCm/rocm-libraries#11223", strikes: func(s shapes.Shape) bool {
			return min(s.Size("len"), seventhChunk)*s.Size("dk") > seventhWholePasses(s.Size("dk"))
		}},
		{name: "state-never-carried-in", source: "gittensor-ai-lab/sparkinfer#1071", hints: []string{"initial-state-ignored"}, strikes: always},
	}}
}

func seventhChunksPerProgram(heads int) int { return powerOfTwo(max(1, seventhGateRoom/heads)) }

// seventhWholePasses returns how many elements of a chunk's keys are loaded without a last, partial pass.
func seventhWholePasses(dk int) int { return max(1, seventhChunk*dk/seventhPass) * seventhPass }

func seventhScan(in *deltarule.Inputs, bug string) (out, final []float32) {
	out, final = make([]float32, len(in.Value)), slices.Clone(in.InitialState)
	switch bug {
	case "state-never-carried-in":
		clear(final)
	case "scratch-sized-for-packed-tokens":
		in.Value = seventhAfterScratch(in)
	}
	size, start := in.Dv*in.Dk, 0
	for seq, length := range in.SeqLens {
		for h := range in.Hv {
			state, earlier := rowOf(final, seq*in.Hv+h, size), float32(0)
			for at := 0; at < length; at += seventhChunk {
				if bug == "initial-state-in-every-share" && at > 0 && at%seventhShare == 0 {
					addScaled(state, 1, rowOf(in.InitialState, seq*in.Hv+h, size))
				}
				if bug != "gate-sum-spans-program" || at/seventhChunk%seventhChunksPerProgram(in.Hv) == 0 {
					earlier = 0
				}
				scaleBy(state, expOf(earlier)) // an offset in a chunk's sums cancels in all terms but the state's
				earlier += seventhScanChunk(in, bug, h, start+at, min(seventhChunk, length-at), state, out)
			}
		}
		start += length
	}
	return out, final
}

// seventhAfterScratch returns the values, which follow a scratch buffer with room for one key per token and head.
// That is filled with whole chunks of beta·k, padded with zeros.
func seventhAfterScratch(in *deltarule.Inputs) []float32 {
	room, width := in.Tokens*in.Hv*in.Dk, in.Hv*in.Dk
	workspace, slot, start := append(make([]float32, room), in.Value...), 0, 0
	for _, length := range in.SeqLens {
		for t := range tilesOf(length, seventhChunk) * seventhChunk {
			row := make([]float32, width)
			for h := 0; t < length && h < in.Hv; h++ {
				addScaled(rowOf(row, h, in.Dk), in.Beta[(start+t)*in.Hv+h], rowOf(in.Key, (start+t)*in.Hqk+in.KeyHead(h), in.Dk))
			}
			slot += copy(workspace[slot:], row)
		}
		start += length
	}
	return workspace[room:]
}

// seventhScanChunk returns the sum of the chunk's gates.
func seventhScanChunk(in *deltarule.Inputs, bug string, h, first, n int, state, out []float32) (gates float32) {
	keys := make([]float32, n*in.Dk)
	for i := range n {
		copy(rowOf(keys, i, in.Dk), rowOf(in.Key, (first+i)*in.Hqk+in.KeyHead(h), in.Dk))
	}
	if bug == "staging-passes-rounded-down" {
		clear(keys[min(len(keys), seventhWholePasses(in.Dk)):])
	}
	for i := range n {
		row, q := (first+i)*in.Hv+h, rowOf(in.Query, (first+i)*in.Hqk+in.KeyHead(h), in.Dk)
		seventhUpdate(state, rowOf(out, row, in.Dv), q, rowOf(keys, i, in.Dk), rowOf(in.Value, row, in.Dv), in.G[row], in.Beta[row], in.Scale)
		gates += in.G[row]
	}
	return gates
}
