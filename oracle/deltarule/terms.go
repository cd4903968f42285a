package deltarule

import "math"

// An envelope is the squared size of the terms that went into a state, or into
// one row of it. Rounding errors are relative to that, not to the state, which
// cancellation can leave far smaller.
type envelope struct {
	written float64 // every write so far, decayed
	peak    float64 // the largest state so far, decayed: a chunk's result is computed against it
}

func (e *envelope) size() float64 { return max(e.written, e.peak) }

// advance takes in one token and returns the weight of its write. kept is the
// square of the decay, operands is |v|² + |S·k|², and energy the new |S|².
func (e *envelope) advance(kept, beta, kk float64, dk int, operands, energy float64) float64 {
	weight := beta * beta * (operands + kept*e.peak*kk/float64(dk))
	e.written = kept*e.written + weight*kk
	e.peak = max(kept*e.peak, energy)
	return weight
}

// terms follows the size of what one head has summed: in all, per value
// column, and per direction in key space.
type terms struct {
	whole   envelope
	columns []envelope
	// directions is the lower triangle of the decayed sum of weight·k·kᵀ. Along
	// repeated keys errors pile up, instead of averaging out over dk.
	directions []float64
	initial    []float64 // per key channel, the energy of the initial state
	remaining  float64   // the share of that energy which decay has left
	alongQuery float64   // qᵀ·directions·q for the latest token
}

func newTerms(dk, dv int) terms {
	return terms{columns: make([]envelope, dv), directions: make([]float64, dk*(dk+1)/2), initial: make([]float64, dk)}
}

func (t *terms) start(state []float64) {
	clear(t.directions)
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

// advance takes in one token, and returns its |v|² + |S·k|² and the new |S|².
func (t *terms) advance(tok *token, kept, kk float64) (operands, energy float64) {
	for j, v := range tok.v {
		column := v*v + tok.predicted[j]*tok.predicted[j]
		t.columns[j].advance(kept, tok.beta, kk, len(tok.k), column, tok.energy[j])
		operands += column
		energy += tok.energy[j]
	}
	weight := t.whole.advance(kept, tok.beta, kk, len(tok.k), operands, energy)
	t.remaining *= kept

	t.alongQuery = 0
	for d, rest := 0, t.directions; d < len(tok.k); d, rest = d+1, rest[d+1:] {
		row, k, q := rest[:d+1], tok.k[:d+1], tok.q[:d+1]
		written, along := weight*k[d], 0.0
		for i := range row {
			row[i] = kept*row[i] + written*k[i]
			along += row[i] * q[i]
		}
		t.alongQuery += q[d] * (2*along - row[d]*q[d])
	}
	return operands, energy
}

// columnShare returns the part of the squared error that one value column may
// hold. Columns never mix, so an outlier in one excuses nothing in another.
func (t *terms) columnShare(j int) float64 {
	return max(ratio(t.columns[j].size(), t.whole.size()), 1/float64(len(t.columns)))
}

// channelShare is columnShare for a key channel of the state.
func (t *terms) channelShare(d int) float64 {
	written := t.directions[d*(d+3)/2] + t.remaining*t.initial[d]
	return max(ratio(written, t.whole.written), 1/float64(len(t.initial)))
}

// ratio is a/b, with 0/0 = 0.
func ratio(a, b float64) float64 {
	return a / max(b, math.SmallestNonzeroFloat64)
}
