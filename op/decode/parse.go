package decode

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/opdiff/opdiff/op"
	rule "github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/tensor"
)

// Parse checks a call's names, shapes, types, attributes and indices, and widens it.
func Parse(call op.Call) (*Inputs, error) {
	in, err := Check(call)
	if err != nil {
		return nil, err
	}
	for name, values := range map[string]*[]float32{
		"query": &in.Query, "key": &in.Key, "value": &in.Value, "beta": &in.Beta, "g": &in.G, "gk": &in.GK, "state": &in.State,
	} {
		if t, present := call.Tensors[name]; present {
			*values = tensor.Values[float32](t)
		}
	}
	return in, nil
}

// Check is Parse without the widening: it leaves every tensor of floats nil.
func Check(call op.Call) (*Inputs, error) {
	tokens := op.Call{Tensors: maps.Clone(call.Tensors), Attrs: maps.Clone(call.Attrs)}
	delete(tokens.Tensors, "initial_state") // only the delta rule knows these two
	delete(tokens.Attrs, "l2norm")
	t, err := rule.Check(tokens)
	if err != nil {
		return nil, err
	}
	in := &Inputs{SeqLens: t.SeqLens, Tokens: t.Tokens, Hqk: t.Hqk, Hv: t.Hv, Dk: t.Dk, Dv: t.Dv, Scale: t.Scale, DType: t.DType}
	if err := cmp.Or(call.Expect("beta", in.DType, in.Tokens, in.Hv), in.readPool(call), in.readAccepted(call)); err != nil {
		return nil, err
	}
	if err := in.readIndices(call); err != nil {
		return nil, err
	}
	return in, nil
}

func (in *Inputs) readPool(call op.Call) error {
	pool := call.Tensors["state"]
	in.Slots, in.StateDType = 1, in.DType
	if len(pool.Shape) > 0 {
		in.Slots = max(pool.Shape[0], 1)
	}
	if pool.DType == tensor.F32 {
		in.StateDType = tensor.F32
	}
	return call.Expect("state", in.StateDType, in.StateShape()...)
}

func (in *Inputs) readAccepted(call op.Call) error {
	const name = "num_accepted_tokens"
	counts, present := call.Tensors[name]
	if !present {
		return nil
	}
	if err := call.Expect(name, tensor.I32, len(in.SeqLens)); err != nil {
		return err
	}
	in.Accepted = tensor.Values[int](counts)
	for seq, length := range in.SeqLens {
		if count := in.Accepted[seq]; length > 0 && (count < 1 || count > length) {
			return fmt.Errorf("%s is %d for sequence %d, want from 1 to its length of %d", name, count, seq, length)
		}
	}
	return nil
}

func (in *Inputs) readIndices(call op.Call) error {
	const name = "ssm_state_indices"
	if err := call.Expect(name, tensor.I32, in.Tokens); err != nil {
		return err
	}
	in.Indices = tensor.Values[int](call.Tensors[name])
	owners := map[int]int{}
	for _, seq := range in.Sequences() {
		for _, slot := range in.Indices[seq.First:seq.End] {
			switch owner, owned := owners[slot]; {
			case slot < Padding || slot >= in.Slots:
				return fmt.Errorf("%s holds %d, but state has slots 0 to %d", name, slot, in.Slots-1)
			case (slot == Padding) != (seq.Start == Padding):
				return fmt.Errorf("%s mixes %d with slots in sequence %d; padding takes a whole sequence", name, Padding, seq.Index)
			case owned && owner != seq.Index && slot != Padding:
				return fmt.Errorf("%s gives slot %d to sequences %d and %d, which would race", name, slot, owner, seq.Index)
			}
			owners[slot] = seq.Index
		}
	}
	return nil
}
