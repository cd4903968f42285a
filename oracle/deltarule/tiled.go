package deltarule

import (
	"unsafe"

	"github.com/opdiff/opdiff/internal/simd"
)

// tiled is the recurrence on tiles that stay in the L1 cache for a block of tokens.
// Each token makes one pass over a tile: it writes, reads, and predicts for the next.
type tiled struct {
	dk, dv, width int
	state         []float64
	// Each tile of s holds some value columns for every key channel. Each of c starts at the diagonal.
	s, c               [][]float64
	sPending, cPending pending

	factors                           []float64
	columns, read, next, energy, idle []float64
}

// A pending decay is one that a tile still owes. Scaling the writes by its inverse saves a multiplication per element.
type pending struct {
	owed  float64
	steps [blockTokens]pendingStep
}

type pendingStep struct {
	settles bool    // the tile pays before this token
	factor  float64 // what it then pays beside the token's decay; otherwise what it owes with it
}

// plan takes in the decay of token t of a block. A tile pays at the start of each, and before its values leave the safe range.
func (p *pending) plan(t int, decay float64, perChannel bool) {
	const smallest, largest = 1e-60, 1e60
	if owed := p.owed * decay; t > 0 && !perChannel && owed > smallest && owed < largest {
		p.steps[t], p.owed = pendingStep{false, owed}, owed
	} else {
		p.steps[t], p.owed = pendingStep{true, p.owed}, 1
	}
}

func newTiled(dk, dv int) recurrence {
	w := simd.TileWidth
	r := &tiled{dk: dk, dv: dv, width: w, factors: make([]float64, dk)}
	for j := 0; j < dv; j += w {
		r.s = append(r.s, aligned(dk*w))
	}
	for j := 0; j < dk; j += w {
		r.c = append(r.c, aligned((dk-j)*w))
	}
	memory := aligned(5 * w)
	r.columns, r.read, r.next, r.energy, r.idle = memory[:w], memory[w:2*w], memory[2*w:3*w], memory[3*w:4*w], memory[4*w:]
	return r
}

// aligned returns memory in which no vector straddles a cache line.
func aligned(n int) []float64 {
	const line = 64
	memory := make([]float64, n+line/8)
	return memory[-uintptr(unsafe.Pointer(&memory[0]))%line/8:][:n]
}

func (r *tiled) start(state []float64) {
	r.state, r.sPending.owed, r.cPending.owed = state, 1, 1
	for _, tile := range r.c {
		clear(tile)
	}
	clear(r.s[len(r.s)-1])
	for j := range r.dv {
		column := r.s[j/r.width][j%r.width:]
		for d, x := range state[j*r.dk:][:r.dk] {
			column[d*r.width] = x
		}
	}
}

func (r *tiled) finish(diagonal []float64) {
	for j := range r.dv {
		column, row := r.s[j/r.width][j%r.width:], r.state[j*r.dk:][:r.dk]
		for d := range row {
			row[d] = r.sPending.owed * column[d*r.width]
		}
	}
	for d := range diagonal {
		diagonal[d] = r.cPending.owed * r.c[d/r.width][d%r.width*(r.width+1)]
	}
}

// negligible returns 0 for a factor whose products could be subnormal.
func negligible(factor float64) float64 {
	if factor < 1e-160 {
		return 0
	}
	return factor
}

func (r *tiled) setFactors(owed, decay float64, decays []float64) {
	for d, x := range decays {
		r.factors[d] = negligible(owed * negligible(x))
	}
	if decays == nil {
		for d := range r.factors {
			r.factors[d] = negligible(owed * negligible(decay))
		}
	}
}

func (r *tiled) advance(block []token) {
	for t := range block {
		r.sPending.plan(t, block[t].decay, block[t].decays != nil)
	}
	for i, tile := range r.s {
		from, to := i*r.width, min((i+1)*r.width, r.dv)
		clear(r.columns)
		for t := range block {
			tok, step := &block[t], r.sPending.steps[t]
			owed, kept := step.factor, tok.decay*tok.decay
			if step.settles {
				r.setFactors(owed, tok.decay, tok.decays)
				simd.Decay(tile, r.factors, tok.k, r.next, r.energy)
				owed, kept = 1, 1
			}
			values := tok.v[from:to]
			n, inverse, beta, kk := len(values), 1/owed, tok.beta, tok.kk
			predicted, energy, read := tok.predicted[from:][:n], tok.energy[from:][:n], tok.read[from:][:n]
			next, columns, before := r.next[:n], r.columns[:n], r.energy[:n]
			for j, v := range values {
				p := owed * next[j]
				correction := beta * (v - p)
				// Only the bounds use the energy, and they are relative to these terms, so cancellation does no harm.
				e := kept*before[j] + correction*(2*p+correction*kk)
				if e < 0 {
					e = 0
				}
				predicted[j], energy[j], before[j], columns[j] = p, e, e, correction*inverse
			}
			simd.Sweep(tile, tok.k, tok.q, block[min(t+1, len(block)-1)].k, r.columns, r.read, r.next)
			for j, x := range r.read[:n] {
				read[j] = owed * x
			}
		}
	}
}

func (r *tiled) accumulate(block []token) {
	for t := range block {
		r.cPending.plan(t, block[t].decay*block[t].decay, false)
		block[t].alongQuery = 0
	}
	for i, tile := range r.c {
		from, to := i*r.width, min((i+1)*r.width, r.dk)
		diagonal, below := tile[:(to-from)*r.width], tile[(to-from)*r.width:]
		clear(r.columns)
		for t := range block {
			tok, step := &block[t], r.cPending.steps[t]
			owed := step.factor
			if step.settles {
				r.setFactors(owed, tok.decay*tok.decay, nil)
				simd.Decay(tile, r.factors, tok.k, r.idle, r.energy)
				owed = 1
			}
			q, k, weight := tok.q[from:], tok.k[from:], tok.weight/owed
			columns := r.columns[:to-from]
			for j, x := range k[:len(columns)] {
				columns[j] = weight * x
			}
			simd.Sweep(diagonal, k, q, q, r.columns, r.read, r.idle)
			along := dot(q[:to-from], r.read)
			if len(below) > 0 {
				// C is symmetric, so what lies below the diagonal counts twice.
				simd.Sweep(below, tok.k[to:], tok.q[to:], tok.q[to:], r.columns, r.read, r.idle)
				along += 2 * dot(q[:to-from], r.read)
			}
			tok.alongQuery += owed * along
		}
	}
}
