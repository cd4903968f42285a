package field_test

import (
	"slices"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/shapes"
)

const (
	tenthChunk   = 64 // tokens
	tenthSegment = 32 // key channels
)

func tenthPrefill() family {
	return family{operators.Named(deltarule.Name), func(bug string) op.Target {
		var caps op.Capabilities
		if bug == "" || bug == "sequences-counted-by-first-chunks" { // the other triggers are stated for sequences with tokens
			caps.Features = []string{deltarule.EmptySeq}
		}
		return deltarule.Target(caps, func(in *deltarule.Inputs) (out, state []float32) { return tenthScan(in, bug), in.InitialState })
	}, []fault{
		{name: "readout-takes-state-by-key", source: "vllm-project/vllm#40956", hints: []string{"state-transposed"}, strikes: func(s shapes.Shape) bool {
			return s.Size("dk") > 1 && s.Size("dv") > 1
		}},
		{name: "lone-last-channel-broadcast", source: "getkeops/keops#262", strikes: func(s shapes.Shape) bool {
			return s.Size("dk") > tenthSegment && s.Size("dk")%tenthSegment == 1
		}},
		{name: "sequences-counted-by-first-chunks", source: "fla-org/flash-linear-attention#103", strikes: func(s shapes.Shape) bool {
			empty := slices.Index(s.Lens, 0)
			return empty >= 0 && slices.Max(s.Lens[empty:]) > 0
		}},
		{name: "gates-staged-for-listed-heads", source: "huawei-csl/megagdn-pto#29", hints: []string{"gate-ignored"}, strikes: func(s shapes.Shape) bool {
			return powerOfTwo(s.Size("hv")) != s.Size("hv")
		}},
	}}
}

// tenthGates returns the gates as [Hv, Tokens]. Its dispatch has a transpose for each power of two, and a default.
func tenthGates(in *deltarule.Inputs, bug string) []float32 {
	gates, pitch := make([]float32, len(in.G)), powerOfTwo(in.Hv)
	if pitch != in.Hv && bug == "gates-staged-for-listed-heads" {
		return gates // the default does nothing
	}
	for i, g := range in.G {
		gates[i%in.Hv*in.Tokens+i/in.Hv] = g
	}
	return gates
}

func tenthScan(in *deltarule.Inputs, bug string) []float32 {
	out, gates, start, begun := make([]float32, len(in.Value)), tenthGates(in, bug), 0, 0
	for seq, length := range in.SeqLens {
		if bug == "sequences-counted-by-first-chunks" {
			seq = begun
		}
		for h := range in.Hv {
			own := rowOf(gates, h, in.Tokens)[start:]
			for at := 0; at < length; at += tenthChunk {
				tenthScanChunk(in, bug, h, start+at, own[at:min(at+tenthChunk, length)], rowOf(in.InitialState, seq*in.Hv+h, in.Dv*in.Dk), out)
			}
		}
		start, begun = start+length, begun+min(length, 1)
	}
	return out
}

// tenthScanChunk gives each token an output of two parts: one from the state that entered the chunk, and one from the chunk itself.
func tenthScanChunk(in *deltarule.Inputs, bug string, h, first int, gates, state, out []float32) {
	var misread []float32 // the entering state as the readout takes it, less the true one
	if bug == "readout-takes-state-by-key" {
		for i, x := range state {
			misread = append(misread, state[i%in.Dk*in.Dv+i/in.Dk]-x)
		}
	}
	// A segment of one channel, beside wider ones, is taken for a scalar and fills every lane.
	broadcast := bug == "lone-last-channel-broadcast" && in.Dk > tenthSegment && in.Dk%tenthSegment == 1
	for i, g := range gates {
		row, keyRow := (first+i)*in.Hv+h, (first+i)*in.Hqk+in.KeyHead(h)
		q, result := rowOf(in.Query, keyRow, in.Dk), rowOf(out, row, in.Dv)
		seventhUpdate(state, result, q, rowOf(in.Key, keyRow, in.Dk), rowOf(in.Value, row, in.Dv), g, in.Beta[row], in.Scale)
		scaleBy(misread, expOf(g))
		for j := range result {
			if misread != nil {
				result[j] += in.Scale * dotOf(rowOf(misread, j, in.Dk), q)
			}
			if broadcast {
				result[j] += in.Scale * (tenthSegment - 1) * state[(j+1)*in.Dk-1] * q[in.Dk-1]
			}
		}
	}
}
