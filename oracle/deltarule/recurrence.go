// Package deltarule is the float64 reference of the gated delta rule.
package deltarule

import (
	"math"

	"github.com/opdiff/opdiff/op"
	rule "github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/oracle"
)

// Reference runs the recurrence token by token on the call's inputs, which are
// already rounded, and bounds the error that the declared arithmetic may add.
func Reference(call op.Call, arithmetic oracle.Arithmetic) (*oracle.Result, error) {
	in, err := rule.Parse(call)
	if err != nil {
		return nil, err
	}
	out := oracle.NewOutput("out", in.DType, in.OutShape(), in.Dv)
	final := oracle.NewOutput("final_state", in.StateDType, in.StateShape(), in.Dv*in.Dk)
	for i, x := range in.InitialState {
		final.Values[i] = float64(x)
	}

	tok, bounds := newToken(in), newBounds(in, arithmetic)
	first := 0
	for seq, length := range in.SeqLens {
		for h := range in.Hv {
			state := final.Row(seq*in.Hv + h)
			bounds.start(state)
			for t := first; t < first+length; t++ {
				row := t*in.Hv + h
				tok.load(in, t, h)
				tok.step(state)
				for j, x := range tok.read {
					out.Values[row*in.Dv+j] = float64(in.Scale) * x
				}
				bounds.advance(tok)
				out.Rows[row] = bounds.ofOutput(tok, out.RowShares(row))
			}
			final.Rows[seq*in.Hv+h] = bounds.ofState(state, final.RowShares(seq*in.Hv+h))
		}
		first += length
	}
	return &oracle.Result{Outputs: []oracle.Output{out, final}, Unjudgeable: bounds.unjudgeable}, nil
}

// A token is one step of one head: its inputs, and what the step computed.
type token struct {
	q, k, v  []float64
	beta     float64
	decay    []float64 // exp(g + gk), per key channel
	steepest float64   // the largest -(g + gk)

	predicted []float64 // S·k before the write
	read      []float64 // S·q after it
	energy    []float64 // the squared norm of each row of S after it
}

func newToken(in *rule.Inputs) *token {
	keyed, valued := func() []float64 { return make([]float64, in.Dk) }, func() []float64 { return make([]float64, in.Dv) }
	return &token{q: keyed(), k: keyed(), decay: keyed(), v: valued(), predicted: valued(), read: valued(), energy: valued()}
}

// step is the operator: it decays the state, corrects it toward v, and reads it.
func (tok *token) step(state []float64) {
	dk := len(tok.k)
	q, k, decay := tok.q[:dk], tok.k, tok.decay[:dk]
	for j, v := range tok.v {
		row := state[j*dk:][:dk]
		var predicted, read, energy float64
		for d := range row {
			row[d] *= decay[d]
			predicted += row[d] * k[d]
		}
		correction := tok.beta * (v - predicted)
		for d := range row {
			row[d] += correction * k[d]
			read += row[d] * q[d]
			energy += row[d] * row[d]
		}
		tok.predicted[j], tok.read[j], tok.energy[j] = predicted, read, energy
	}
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
	tok.beta = 1
	if in.Beta != nil {
		tok.beta = float64(in.Beta[valueRow])
	}
	g := 0.0
	if in.G != nil {
		g = float64(in.G[valueRow])
	}
	decay := math.Exp(g)
	tok.steepest = -g
	for d := range tok.decay {
		if in.GK != nil {
			gate := g + float64(in.GK[valueRow*in.Dk+d])
			decay, tok.steepest = math.Exp(gate), max(tok.steepest, -gate)
		}
		tok.decay[d] = decay
	}
}

func widen(dst []float64, src []float32) {
	for i := range dst {
		dst[i] = float64(src[i])
	}
}

func normalize(row []float64) {
	norm := math.Sqrt(dot(row, row) + rule.L2NormEpsilon)
	for i := range row {
		row[i] /= norm
	}
}

func dot(a, b []float64) float64 {
	sum := 0.0
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}
