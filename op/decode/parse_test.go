package decode

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/tensor"
)

func example() *Inputs {
	return &Inputs{
		SeqLens: []int{2, 0, 1}, Tokens: 3, Slots: 4, Hqk: 1, Hv: 1, Dk: 1, Dv: 1,
		Query: []float32{1, 2, 3}, Key: []float32{4, 5, 6}, Value: []float32{7, 8, 9}, Beta: []float32{0, 0.5, 1}, GK: []float32{-1, -2, -3},
		State: []float32{1, 2, 3, 4}, Indices: []int{3, 1, Padding}, Accepted: []int{2, 0, 1},
		Scale: 0.5, DType: tensor.F16, StateDType: tensor.F32,
	}
}

func TestACallParsesToItsInputs(t *testing.T) {
	in, err := Parse(example().Call())
	if diff := cmp.Diff(example(), in); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	if diff := cmp.Diff([]Sequence{{0, 0, 2, 1}, {2, 2, 3, Padding}}, in.Sequences()); diff != "" {
		t.Error(diff)
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	without := func(name string) func(op.Call) { return func(c op.Call) { delete(c.Tensors, name) } }
	with := func(name string, values ...int) func(op.Call) {
		return func(c op.Call) { c.Tensors[name] = tensor.Of(tensor.I32, []int{len(values)}, values) }
	}
	for want, spoil := range map[string]func(op.Call){
		"state is missing":                    without("state"),
		"beta is missing":                     without("beta"),
		"ssm_state_indices is missing":        without("ssm_state_indices"),
		"state is bf16[4 1 1 1]":              func(c op.Call) { c.Tensors["state"] = tensor.New(tensor.BF16, 4, 1, 1, 1) },
		"ssm_state_indices is i32[2]":         with("ssm_state_indices", 0, 1),
		"holds 4, but state has slots 0 to":   with("ssm_state_indices", 0, 4, 1),
		"holds -2":                            with("ssm_state_indices", 0, 1, -2),
		"padding takes a whole sequence":      with("ssm_state_indices", -1, 1, 2),
		"gives slot 1 to sequences 0 and 2":   with("ssm_state_indices", 0, 1, 1),
		"is 3 for sequence 0":                 with("num_accepted_tokens", 3, 0, 1),
		"is 0 for sequence 2":                 with("num_accepted_tokens", 1, 0, 0),
		"num_accepted_tokens is i32[1], want": with("num_accepted_tokens", 1),
	} {
		call := example().Call()
		spoil(call)
		if _, err := Parse(call); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
