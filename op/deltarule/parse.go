package deltarule

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/tensor"
)

// Parse checks a call's names, shapes, types and attributes, and widens it.
func Parse(call op.Call) (*Inputs, error) {
	in, err := Check(call)
	if err != nil {
		return nil, err
	}
	for _, input := range in.inputs() {
		if t, present := call.Tensors[input.name]; present {
			*input.values = tensor.Values[float32](t)
		}
	}
	return in, nil
}

// Check is Parse without the widening: it leaves every tensor of floats nil.
func Check(call op.Call) (*Inputs, error) {
	in := &Inputs{}
	if err := in.readSizes(call); err != nil {
		return nil, err
	}
	if err := cmp.Or(in.readLengths(call), in.readAttrs(call.Attrs)); err != nil {
		return nil, err
	}
	for _, input := range in.inputs() {
		if _, present := call.Tensors[input.name]; !present && input.optional {
			continue
		}
		if err := call.Expect(input.name, input.dtype, input.shape...); err != nil {
			return nil, err
		}
	}
	return in, nil
}

type input struct {
	name     string
	dtype    tensor.DType
	shape    []int
	optional bool
	values   *[]float32
}

func (in *Inputs) inputs() []input {
	return []input{
		{"query", in.DType, []int{in.Tokens, in.Hqk, in.Dk}, false, &in.Query},
		{"key", in.DType, []int{in.Tokens, in.Hqk, in.Dk}, false, &in.Key},
		{"value", in.DType, in.OutShape(), false, &in.Value},
		{"beta", in.DType, []int{in.Tokens, in.Hv}, true, &in.Beta},
		{"g", tensor.F32, []int{in.Tokens, in.Hv}, true, &in.G},
		{"gk", tensor.F32, []int{in.Tokens, in.Hv, in.Dk}, true, &in.GK},
		{"initial_state", in.StateDType, in.StateShape(), true, &in.InitialState},
	}
}

func (in *Inputs) readSizes(call op.Call) error {
	for _, name := range []string{"query", "value"} {
		t, ok := call.Tensors[name]
		if !ok {
			return fmt.Errorf("%s is missing", name)
		}
		if len(t.Shape) != 3 || slices.Min(t.Shape) < 1 || !op.IsActivation(t.DType) {
			return fmt.Errorf("%s is %v, want f16, bf16 or f32 of [tokens, heads, size], none of them 0", name, t)
		}
	}
	query, value := call.Tensors["query"], call.Tensors["value"]
	in.Tokens, in.Hqk, in.Dk = query.Shape[0], query.Shape[1], query.Shape[2]
	in.Hv, in.Dv = value.Shape[1], value.Shape[2]
	if in.Hv%in.Hqk != 0 {
		return fmt.Errorf("value has %d heads, which is not a multiple of query's %d", in.Hv, in.Hqk)
	}
	in.DType = query.DType
	in.StateDType = cmp.Or(call.StateDType, in.DType)
	if call.Tensors["initial_state"].DType == tensor.F32 {
		in.StateDType = tensor.F32
	}
	return nil
}

func (in *Inputs) readLengths(call op.Call) error {
	const name = "actual_seq_lengths"
	lengths, ok := call.Tensors[name]
	if !ok {
		return errors.New(name + " is missing")
	}
	if err := call.Expect(name, tensor.I32, max(lengths.Len(), 1)); err != nil {
		return err
	}
	in.SeqLens = tensor.Values[int](lengths)
	total := 0
	for _, n := range in.SeqLens {
		if n < 0 {
			return fmt.Errorf("%s holds the negative length %d", name, n)
		}
		total += n
	}
	if total != in.Tokens {
		return fmt.Errorf("%s sums to %d, but query has %d tokens; give lengths, not offsets", name, total, in.Tokens)
	}
	return nil
}

func (in *Inputs) readAttrs(attrs map[string]string) error {
	text, ok := attrs["scale"]
	if !ok {
		return errors.New(`metadata "scale" is missing; most models use 1/sqrt(Dk)`)
	}
	scale, err := strconv.ParseFloat(text, 32)
	if err != nil || !(scale > 0) || math.IsInf(scale, 0) {
		return fmt.Errorf("scale is %q, want a positive float32", text)
	}
	in.Scale = float32(scale)
	switch attrs["l2norm"] {
	case "", "0":
	case "1":
		in.L2Norm = true
	default:
		return fmt.Errorf("l2norm is %q, want 0 or 1", attrs["l2norm"])
	}
	return nil
}
