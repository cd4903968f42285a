package matmul

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/tensor"
)

func TestLayouts(t *testing.T) {
	for _, test := range []struct {
		layout Layout
		shape  []int
		place  int // of element 70 of line 17
	}{
		{Layout{}, []int{19, 71}, 17*71 + 70},
		{Layout{KMajor: true}, []int{71, 19}, 70*19 + 17},
		{Layout{NZ: true}, []int{5, 2, 16, 16}, (4*32+17)*16 + 6},
		{Layout{NZ: true, KMajor: true}, []int{2, 5, 16, 16}, (80+70)*16 + 1},
		{Layout{NZ: true, MX: E4M3}, []int{3, 2, 16, 32}, (2*32+17)*32 + 6},
		{Layout{MX: E2M1}, []int{19, 36}, 17*72 + 70},
		{Layout{MX: E2M1, KMajor: true}, []int{71, 10}, 70*20 + 17},
		{Layout{MX: E2M1, NZ: true}, []int{2, 2, 16, 32}, (32+17)*64 + 6},
	} {
		l := test.layout
		l.Lines, l.K = 19, 71
		if line, along := l.Offsets(); !slices.Equal(l.Shape(), test.shape) || line[17]+along[70] != test.place {
			t.Errorf("%+v has the shape %v and the place %d, want %v and %d", l, l.Shape(), line[17]+along[70], test.shape, test.place)
		}
	}
}

func groupedFP4() op.Call {
	bytes := func(data []byte, shape ...int) tensor.Tensor {
		return tensor.Tensor{DType: tensor.U8, Shape: shape, Data: data}
	}
	return op.Call{
		Attrs: map[string]string{"m": "1", "n": "1", "k": "3", "dtype": "bf16", "trans_b": "1", "mx": "fp4_e2m1"},
		Tensors: map[string]tensor.Tensor{
			"a": bytes([]byte{0xf1, 0x02}, 1, 2), "a_scale": bytes([]byte{128}, 1, 1),
			"b": bytes([]byte{0, 0, 0x43, 0x05}, 2, 1, 2), "b_scale": bytes([]byte{127, 125}, 2, 1, 1),
			"bias": tensor.Of(tensor.BF16, []int{2, 1}, []int{1, 2}), "group_sizes": tensor.Of(tensor.I32, []int{2}, []int{0, 1}),
		},
	}
}

func TestParseReadsTheLowNibbleFirstAndCallUndoesIt(t *testing.T) {
	in, err := Parse(groupedFP4())
	if err != nil {
		t.Fatal(err)
	}
	if a, b := in.A.Values(0), in.B.Values(1); !slices.Equal(a, []float64{1, -12, 2}) || !slices.Equal(b, []float64{0.375, 0.5, 0.75}) {
		t.Errorf("a is %v and b is %v", a, b)
	}
	if !reflect.DeepEqual(in.Call(), groupedFP4()) {
		t.Errorf("the call comes back as %v", in.Call())
	}
}

func TestParseNamesTheCause(t *testing.T) {
	sizes := func(values ...int) func(op.Call) {
		return func(c op.Call) { c.Tensors["group_sizes"] = tensor.Of(tensor.I32, []int{len(values)}, values) }
	}
	for want, spoil := range map[string]func(op.Call){
		`k is ""`:                    func(c op.Call) { delete(c.Attrs, "k") },
		`m is "0"`:                   func(c op.Call) { c.Attrs["m"] = "0" },
		`dtype is "u8"`:              func(c op.Call) { c.Attrs["dtype"] = "u8" },
		`format_a is "NZ"`:           func(c op.Call) { c.Attrs["format_a"] = "NZ" },
		`mx is "fp6"`:                func(c op.Call) { c.Attrs["mx"] = "fp6" },
		"a is u8[1 2], want bf16":    func(c op.Call) { delete(c.Attrs, "mx") },
		"want u8[2 3 1]":             func(c op.Call) { delete(c.Attrs, "trans_b") },
		"b_scale is missing":         func(c op.Call) { delete(c.Tensors, "b_scale") },
		"bias is f32[2 1]":           func(c op.Call) { c.Tensors["bias"] = tensor.New(tensor.F32, 2, 1) },
		"group_sizes is i32[0]":      sizes(),
		"group_sizes holds -1":       sizes(2, -1),
		"group_sizes add up to 2, w": sizes(1, 1),
	} {
		call := groupedFP4()
		spoil(call)
		if _, err := Parse(call); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
