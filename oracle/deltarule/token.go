package deltarule

import (
	"math"

	rule "github.com/opdiff/opdiff/op/deltarule"
)

// A token is one step of one head: its inputs, and what the step computed.
type token struct {
	q, k, v  []float64
	beta     float64
	decay    float64   // the largest of exp(g + gk)
	decays   []float64 // that of each key channel; nil without gk
	steepest float64   // the largest -(g + gk)
	kk       float64   // |k|²

	predicted []float64 // S·k before the write
	read      []float64 // S·q after it
	energy    []float64 // the squared norm of each row of S after it

	operands, wholeEnergy float64 // |v|² + |S·k|², and |S|²
	weight, alongQuery    float64 // of the write in C, and qᵀ·C·q after it
}

func newTokens(in *rule.Inputs, n int) []token {
	tokens, memory := make([]token, n), make([]float64, n*(3*in.Dk+4*in.Dv))
	take := func(size int) (values []float64) {
		values, memory = memory[:size:size], memory[size:]
		return values
	}
	for i := range tokens {
		tokens[i] = token{q: take(in.Dk), k: take(in.Dk), v: take(in.Dv), predicted: take(in.Dv), read: take(in.Dv), energy: take(in.Dv)}
		if in.GK != nil {
			tokens[i].decays = take(in.Dk)
		}
	}
	return tokens
}

func (tok *token) load(in *rule.Inputs, t, h int) {
	keyRow, valueRow := t*in.Hqk+in.KeyHead(h), t*in.Hv+h
	widen(tok.q, in.Query[keyRow*in.Dk:])
	widen(tok.k, in.Key[keyRow*in.Dk:])
	widen(tok.v, in.Value[valueRow*in.Dv:])
	if in.L2Norm {
		normalize(tok.q)
		normalize(tok.k)
	}
	tok.beta, tok.kk = 1, dot(tok.k, tok.k)
	if in.Beta != nil {
		tok.beta = float64(in.Beta[valueRow])
	}
	g := 0.0
	if in.G != nil {
		g = float64(in.G[valueRow])
	}
	if tok.decay, tok.steepest = 0, -g; tok.decays == nil {
		tok.decay = math.Exp(g)
	}
	for d := range tok.decays {
		gate := g + float64(in.GK[valueRow*in.Dk+d])
		tok.decays[d] = math.Exp(gate)
		tok.decay, tok.steepest = max(tok.decay, tok.decays[d]), max(tok.steepest, -gate)
	}
}

func (tok *token) decayOf(channel int) float64 {
	if tok.decays == nil {
		return tok.decay
	}
	return tok.decays[channel]
}

func widen(dst []float64, src []float32) {
	for i, x := range src[:len(dst)] {
		dst[i] = float64(x)
	}
}

func normalize(row []float64) {
	norm := math.Sqrt(dot(row, row) + rule.L2NormEpsilon)
	for i := range row {
		row[i] /= norm
	}
}

// dot keeps four sums, as one would wait on each addition.
func dot(a, b []float64) float64 {
	var s0, s1, s2, s3 float64
	for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
		s0, s1, s2, s3 = s0+a[0]*b[0], s1+a[1]*b[1], s2+a[2]*b[2], s3+a[3]*b[3]
	}
	for i, x := range a {
		s0 += x * b[i]
	}
	return s0 + s1 + s2 + s3
}
