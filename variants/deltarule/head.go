// Package deltarule holds Go kernels of the gated delta rule. They compute in
// float32 and narrow values where device kernels do, so their errors are those
// of real kernels. They share no arithmetic with the oracle, and are safe for
// concurrent calls.
package deltarule

import (
	"math"

	"github.com/opdiff/opdiff/op/deltarule"
)

// A head is one value head of one sequence: the unit of work that a device
// gives to a core. It does all of a kernel's loads and stores, with tokens
// counted from the start of the sequence.
type head struct {
	in    *deltarule.Inputs
	out   []float32
	fault Fault
	round rounding
	scale float32

	start, length      int // the sequence's tokens
	valueHead, keyHead int
	state              tile // [Dv, keyWidth]
}

// keyWidth returns the lanes that hold a q or k row. Large head sizes share
// one tiling per bucket of 16, and are padded up to it.
func keyWidth(dk int) int {
	if dk <= 64 {
		return dk
	}
	return (dk + 15) &^ 15
}

// forEachHead has advance take each head from its initial to its final state.
func forEachHead(in *deltarule.Inputs, round rounding, fault Fault, advance func(*head)) (out, finalState []float32) {
	stateSize := in.Dv * in.Dk
	out = make([]float32, in.Tokens*in.Hv*in.Dv)
	finalState = make([]float32, len(in.SeqLens)*in.Hv*stateSize)
	h := &head{in: in, out: out, fault: fault, round: round, scale: in.Scale, state: newTile(in.Dv, keyWidth(in.Dk))}
	if fault == ScaleIgnored {
		h.scale = 1
	}
	for seq, length := range in.SeqLens {
		h.length = length
		for valueHead := range in.Hv {
			offset := (seq*in.Hv + valueHead) * stateSize
			h.selectHead(valueHead)
			h.loadState(offset)
			advance(h)
			h.storeState(finalState[offset:])
		}
		h.start += length
	}
	return out, finalState
}

func (h *head) selectHead(valueHead int) {
	h.valueHead, h.keyHead = valueHead, h.in.KeyHead(valueHead)
	if h.fault == HeadsTiled {
		h.keyHead = valueHead % h.in.Hqk
	}
}

func (h *head) loadState(offset int) {
	clear(h.state.data)
	if h.in.InitialState == nil {
		return
	}
	src, dk, dv := h.in.InitialState[offset:], h.in.Dk, h.in.Dv
	if keyMajor := h.fault == StateTransposed && h.in.StateShape()[2] == dk; keyMajor {
		for i := range dk * dv {
			h.state.row(i % dv)[i/dv] = src[i]
		}
		return
	}
	for r := range dv {
		copy(h.state.row(r), src[r*dk:][:dk])
	}
}

func (h *head) storeState(dst []float32) {
	dk := h.in.Dk
	for r := range h.in.Dv {
		copy(dst[r*dk:][:dk], h.state.row(r))
	}
}

func (h *head) loadQueryAndKey(query, key []float32, t int) {
	offset := ((h.start+t)*h.in.Hqk + h.keyHead) * h.in.Dk
	h.loadPadded(query, h.in.Query[offset:])
	h.loadPadded(key, h.in.Key[offset:])
}

func (h *head) loadPadded(dst, src []float32) {
	row, padding := dst[:h.in.Dk], dst[h.in.Dk:]
	copy(row, src)
	if h.in.L2Norm {
		norm := float32(math.Sqrt(float64(dot(row, row) + deltarule.L2NormEpsilon)))
		scale(row, 1/norm, row)
	}
	h.round.store(row)
	if forgotten := h.fault == StalePadding && len(dst) == 96; !forgotten {
		clear(padding)
	}
}

// index returns token t's place in a tensor that begins [Tokens, Hv].
func (h *head) index(t int) int { return (h.start+t)*h.in.Hv + h.valueHead }

func (h *head) value(t int) []float32 { return h.in.Value[h.index(t)*h.in.Dv:][:h.in.Dv] }

func (h *head) beta(t int) float32 {
	if h.in.Beta == nil {
		return 1
	}
	return h.in.Beta[h.index(t)]
}

func (h *head) g(t int) float32 {
	if h.in.G == nil {
		return 0
	}
	return h.in.G[h.index(t)]
}

func (h *head) hasChannelGates() bool { return h.in.GK != nil }

// loadChannelDecay sets dst to exp(g + gk), for a call that has gk.
func (h *head) loadChannelDecay(dst []float32, g float32, t int) {
	dk := h.in.Dk
	for c, gk := range h.in.GK[h.index(t)*dk:][:dk] {
		dst[c] = exp(g + gk)
	}
	fill(dst[dk:], 1)
}

func (h *head) storeOutput(t int, row []float32) {
	const vectorLanes = 8
	switch h.fault {
	case ZeroOutput:
		return
	case ColumnTail:
		row = row[:len(row)/vectorLanes*vectorLanes]
	}
	copy(h.out[h.index(t)*h.in.Dv:], row)
}
