// Package deltarule is the float64 reference of the gated delta rule.
package deltarule

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/opdiff/opdiff/op"
	rule "github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/oracle"
)

const (
	// blockTokens is how many tokens go over one tile of the state before the next is fetched.
	blockTokens = 32
	// workPerThread is the state elements times tokens that repay another goroutine.
	workPerThread = 1 << 20
)

// Reference runs the recurrence token by token on the call's inputs, which are
// already rounded, and bounds the error that the declared arithmetic may add.
// Results under 1e-140 may come out as zero.
func Reference(call op.Call, arithmetic oracle.Arithmetic) (*oracle.Result, error) {
	return run(call, arithmetic, newTiled)
}

// Specification is Reference in its short and obvious form, which is much slower.
func Specification(call op.Call, arithmetic oracle.Arithmetic) (*oracle.Result, error) {
	return run(call, arithmetic, newPlain)
}

// A recurrence carries one head at a time through its tokens.
type recurrence interface {
	// start takes the head's state, as [Dv, Dk]. finish leaves the final one there.
	start(state []float64)
	// advance fills in each token's predicted, read and energy.
	advance(block []token)
	// accumulate adds each token's weight·k·kᵀ to a decayed sum C, and fills in qᵀ·C·q.
	accumulate(block []token)
	finish(diagonalOfC []float64)
}

type call struct {
	*rule.Inputs
	out, final oracle.Output
	firsts     []int // of each sequence, its first token
}

func run(c op.Call, arithmetic oracle.Arithmetic, newRecurrence func(dk, dv int) recurrence) (*oracle.Result, error) {
	in, err := rule.Parse(c)
	if err != nil {
		return nil, err
	}
	whole := &call{Inputs: in, firsts: []int{0}}
	whole.out = oracle.NewOutput("out", in.DType, in.OutShape(), in.Dv)
	whole.final = oracle.NewOutput("final_state", in.StateDType, in.StateShape(), in.Dv*in.Dk)
	for seq, length := range in.SeqLens {
		whole.firsts = append(whole.firsts, whole.firsts[seq]+length)
	}

	// Heads share nothing, so the result is the same on any number of threads.
	unjudgeable := make([]string, len(in.SeqLens)*in.Hv)
	var taken atomic.Int64
	work := func() {
		h := &head{call: whole, recurrence: newRecurrence(in.Dk, in.Dv), bounds: newBounds(in, arithmetic)}
		h.tokens = newTokens(in, min(blockTokens, slices.Max(in.SeqLens)))
		for i := int(taken.Add(1)) - 1; i < len(unjudgeable); i = int(taken.Add(1)) - 1 {
			unjudgeable[i] = h.run(i/in.Hv, i%in.Hv)
		}
	}
	var threads sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(unjudgeable), in.Tokens*in.Hv*(in.Dv+32)*(in.Dk+32)/workPerThread) - 1 {
		threads.Go(work)
	}
	work()
	threads.Wait()
	return &oracle.Result{Outputs: []oracle.Output{whole.out, whole.final}, Unjudgeable: cmp.Or(unjudgeable...)}, nil
}

// A head is one thread's means to work through heads.
type head struct {
	*call
	recurrence
	bounds *bounds
	tokens []token
}

// run fills in one head of one sequence, and returns why it cannot be judged, if so.
func (h *head) run(seq, index int) (unjudgeable string) {
	item := seq*h.Hv + index
	state := h.final.Row(item)
	if h.InitialState != nil {
		widen(state, h.InitialState[item*len(state):])
	}
	h.start(state)
	h.bounds.start(state)
	for first, end := h.firsts[seq], h.firsts[seq+1]; first < end; first += len(h.tokens) {
		block := h.tokens[:min(len(h.tokens), end-first)]
		for i := range block {
			block[i].load(h.Inputs, first+i, index)
		}
		h.advance(block)
		h.bounds.weigh(block)
		h.accumulate(block)
		for i := range block {
			tok, row := &block[i], (first+i)*h.Hv+index
			values, scale := h.out.Values[row*h.Dv:][:len(tok.read)], float64(h.Scale)
			for j, x := range tok.read {
				values[j] = scale * x
			}
			h.bounds.advance(tok)
			h.out.Rows[row] = h.bounds.ofOutput(tok, h.out.Shares[row*h.Dv:][:h.Dv])
		}
	}
	h.finish(h.bounds.channels)
	h.final.Rows[item] = h.bounds.ofState(state, h.final.RowShares(item))
	return h.bounds.unjudgeable
}
