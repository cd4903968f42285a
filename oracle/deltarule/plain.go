package deltarule

// plain is the recurrence as it is defined.
type plain struct {
	state []float64 // [Dv, Dk]
	c     []float64 // the lower triangle
}

func newPlain(dk, _ int) recurrence { return &plain{c: make([]float64, dk*(dk+1)/2)} }

func (p *plain) start(state []float64) {
	p.state = state
	clear(p.c)
}

// advance is the operator: it decays the state, corrects it toward v, and reads it.
func (p *plain) advance(b block) {
	for _, tok := range b.tokens {
		for j, v := range tok.v {
			row := p.state[j*len(tok.k):][:len(tok.k)]
			var predicted, read, energy float64
			for d := range row {
				row[d] *= tok.decayOf(d)
				predicted += row[d] * tok.k[d]
			}
			correction := tok.Beta * (v - predicted)
			for d := range row {
				row[d] += correction * tok.k[d]
				read += row[d] * tok.q[d]
				energy += row[d] * row[d]
			}
			tok.predicted[j], tok.read[j], tok.energy[j] = predicted, read, energy
		}
	}
}

func (p *plain) accumulate(b block, _ bool) {
	for t := range b.tokens {
		tok := &b.tokens[t]
		tok.alongQuery = 0
		for d, rest := 0, p.c; d < len(tok.k); d, rest = d+1, rest[d+1:] {
			row, along := rest[:d+1], 0.0
			for i := range row {
				row[i] = tok.Kept*row[i] + tok.weight*tok.k[d]*tok.k[i]
				along += row[i] * tok.q[i]
			}
			tok.alongQuery += tok.q[d] * (2*along - row[d]*tok.q[d])
		}
	}
}

func (p *plain) finish(diagonal []float64) {
	for d := range diagonal {
		diagonal[d] = p.c[d*(d+3)/2]
	}
}
