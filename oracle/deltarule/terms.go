package deltarule

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// An envelope is the squared size of the terms that went into a state, or into
// one row of it. Rounding errors are relative to that, not to the state, which
// cancellation can leave far smaller.
type envelope struct {
	written float64 // every write so far, decayed
	peak    float64 // the largest state so far, decayed: a chunk's result is computed against it
}

func (e *envelope) size() float64 { return larger(e.written, e.peak) }

// advance takes in one token and returns the weight of its write. kept is the
// square of the decay, operands is |v|² + |S·k|², and energy the new |S|².
func (e *envelope) advance(kept, beta, kk, meanKK, operands, energy float64) float64 {
	peak := kept * e.peak
	weight := beta * beta * (operands + peak*meanKK)
	e.written, e.peak = kept*e.written+weight*kk, larger(peak, energy)
	return weight
}

// larger is max without its care for NaN, which the range checks see to.
func larger(a, b float64) float64 {
	if a > b {
		return a
	}
	return b
}

// terms follows the size of what one head has summed: in all, per value
// column, and per direction in key space.
type terms struct {
	whole   envelope
	columns []envelope
	// channels is the diagonal of C, the decayed sum of weight·k·kᵀ. Along
	// repeated keys errors pile up, instead of averaging out over dk.
	channels  []float64
	initial   []float64 // per key channel, the energy of the initial state
	remaining float64   // the share of that energy which decay has left
}

func newTerms(dk, dv int) terms {
	return terms{columns: make([]envelope, dv), channels: make([]float64, dk), initial: make([]float64, dk)}
}

func (t *terms) start(state []float64) {
	clear(t.initial)
	t.remaining = 1
	dk, total := len(t.initial), 0.0
	for j := range t.columns {
		row := state[j*dk:][:dk]
		for d, x := range row {
			t.initial[d] += x * x
		}
		energy := dot(row, row)
		t.columns[j] = envelope{energy, energy}
		total += energy
	}
	t.whole = envelope{total, total}
}

// weigh fills in the sizes of a block's writes, which C needs before the terms take them in.
func (t *terms) weigh(block []token) {
	ahead := t.whole
	for i := range block {
		tok := &block[i]
		tok.operands, tok.wholeEnergy = dot(tok.v, tok.v)+dot(tok.predicted, tok.predicted), floats.Sum(tok.energy)
		tok.weight = ahead.advance(tok.decay*tok.decay, tok.beta, tok.kk, tok.kk/float64(len(tok.k)), tok.operands, tok.wholeEnergy)
	}
}

func (t *terms) advance(tok *token) {
	kept, beta, kk, meanKK := tok.decay*tok.decay, tok.beta, tok.kk, tok.kk/float64(len(tok.k))
	columns, predicted, energy := t.columns[:len(tok.v)], tok.predicted[:len(tok.v)], tok.energy[:len(tok.v)]
	for j, v := range tok.v {
		columns[j].advance(kept, beta, kk, meanKK, v*v+predicted[j]*predicted[j], energy[j])
	}
	t.whole.advance(kept, beta, kk, meanKK, tok.operands, tok.wholeEnergy)
	t.remaining = negligible(t.remaining * kept)
}

// columnShare returns the part of the squared error that one value column may
// hold. Columns never mix, so an outlier in one excuses nothing in another.
func (t *terms) columnShare(j int) float64 {
	return max(ratio(t.columns[j].size(), t.whole.size()), 1/float64(len(t.columns)))
}

// channelShare is columnShare for a key channel of the state.
func (t *terms) channelShare(d int) float64 {
	written := t.channels[d] + t.remaining*t.initial[d]
	return max(ratio(written, t.whole.written), 1/float64(len(t.initial)))
}

// ratio is a/b, with 0/0 = 0.
func ratio(a, b float64) float64 {
	return a / max(b, math.SmallestNonzeroFloat64)
}
