// Package decode is the float64 reference of the recurrent gated delta rule.
//
// What a slot holds after a call is the delta rule's final state for a prefix of one sequence.
// So the delta rule's oracle runs on those prefixes, and its rows and bounds move to their places.
package decode

import (
	"slices"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/decode"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/oracle/deltarule"
	"github.com/opdiff/opdiff/tensor"
)

// floor is the unit of a row that is not computed. It is far under the least float32, so that any change is over the limit.
const floor = 1e-60

// Reference returns out and the whole pool, and bounds the error that the declared arithmetic may add.
func Reference(call op.Call, arithmetic oracle.Arithmetic) (*oracle.Result, error) {
	in, err := decode.Check(call)
	if err != nil {
		return nil, err
	}
	out := oracle.NewOutput("out", in.DType, in.OutShape(), in.Dv)
	for i := range out.Rows {
		out.Rows[i] = oracle.Bound{Free: true, Drift: floor}
	}
	pool := oracle.NewOutput("final_state", in.StateDType, in.StateShape(), in.Dv*in.Dk)
	tensor.Read(call.Tensors["state"], 0, pool.Values)
	for i := range pool.Rows {
		pool.Rows[i] = oracle.Bound{Exact: true, Drift: floor}
	}
	result := &oracle.Result{Outputs: []oracle.Output{out, pool}}

	prefixes := storedPrefixes(in)
	if len(prefixes) == 0 {
		return result, nil
	}
	computed, err := deltarule.Reference(pack(call, in, prefixes), arithmetic)
	if err != nil {
		return nil, err
	}
	token := 0
	for i, p := range prefixes {
		if p.length == p.End-p.First {
			moveRows(&out, p.First*in.Hv, &computed.Outputs[0], token*in.Hv, p.length*in.Hv)
		}
		moveRows(&pool, p.slot*in.Hv, &computed.Outputs[1], i*in.Hv, in.Hv)
		token += p.length
	}
	result.Unjudgeable = computed.Unjudgeable
	return result, nil
}

// A prefix is the first tokens of a sequence, and the slot that keeps the state after them.
type prefix struct {
	decode.Sequence
	length, slot int
}

// storedPrefixes returns those whose state no later token overwrites. Every whole sequence is one, unless it is padding.
func storedPrefixes(in *decode.Inputs) (prefixes []prefix) {
	for _, seq := range in.Sequences() {
		slots := in.Indices[seq.First:seq.End]
		for t, slot := range slots {
			if slot != decode.Padding && !slices.Contains(slots[t+1:], slot) {
				prefixes = append(prefixes, prefix{seq, t + 1, slot})
			}
		}
	}
	return prefixes
}

// pack returns the call of the delta rule that has each prefix as a sequence.
func pack(call op.Call, in *decode.Inputs, prefixes []prefix) op.Call {
	var tokens, starts []span
	var lengths []int
	for _, p := range prefixes {
		tokens, starts, lengths = append(tokens, span{p.First, p.length}), append(starts, span{p.Start, 1}), append(lengths, p.length)
	}
	packed := op.Call{StateDType: in.StateDType, Attrs: map[string]string{"scale": call.Attrs["scale"]}, Tensors: map[string]tensor.Tensor{
		"actual_seq_lengths": tensor.Of(tensor.I32, []int{len(lengths)}, lengths),
		"initial_state":      gather(call.Tensors["state"], starts),
	}}
	for _, name := range []string{"query", "key", "value", "beta", "g", "gk"} {
		if t, present := call.Tensors[name]; present {
			packed.Tensors[name] = gather(t, tokens)
		}
	}
	return packed
}

// A span is a run along a tensor's first dimension.
type span struct{ first, n int }

func gather(t tensor.Tensor, spans []span) tensor.Tensor {
	size, shape, parts := len(t.Data)/t.Shape[0], slices.Clone(t.Shape), make([][]byte, len(spans))
	shape[0] = 0
	for i, s := range spans {
		parts[i] = t.Data[s.first*size:][:s.n*size]
		shape[0] += s.n
	}
	return tensor.Tensor{DType: t.DType, Shape: shape, Data: slices.Concat(parts...)}
}

func moveRows(dst *oracle.Output, to int, src *oracle.Output, from, n int) {
	size := dst.RowLen()
	copy(dst.Rows[to:], src.Rows[from:][:n])
	copy(dst.Values[to*size:], src.Values[from*size:][:n*size])
	copy(dst.Shares[to*size:], src.Shares[from*size:][:n*size])
}
