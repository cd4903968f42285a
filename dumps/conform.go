package dumps

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/opdiff/opdiff/internal/array"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/tensor"
)

// Activation returns the activation type of a dump, given the input that has it.
func Activation(d *op.Dump, input string) tensor.DType {
	if dtype := cmp.Or(tensor.DType(d.Settings["dtype"]), d.Tensors[input].DType); op.IsActivation(dtype) {
		return dtype
	}
	return tensor.F32
}

// Conform puts a dump's inputs into its Call, each in its type, or in that of the input first if it has none.
func Conform(d *op.Dump, first string, types map[string]tensor.DType) error {
	activation, rounded := Activation(d, first), false
	d.Call.Tensors = map[string]tensor.Tensor{}
	for _, name := range slices.Sorted(maps.Keys(types)) {
		t, present := d.Tensors[name]
		if !present {
			continue
		}
		dtype := cmp.Or(types[name], activation)
		converted, exact := array.Convert(t, dtype)
		switch d.Call.Tensors[name] = converted; {
		case exact:
		case !op.IsActivation(dtype):
			return fmt.Errorf("%s holds values that are not whole numbers of %s", d.Given[name], dtype)
		case name == first && d.Settings["dtype"] != "":
			return fmt.Errorf("%s holds values that %s cannot, so the kernel did not get it in that type; leave out --dtype", d.Given[name], dtype)
		case dtype == tensor.F32:
			d.Assume("%s is %s, and the kernel got it rounded to f32", d.Given[name], t.DType)
		default:
			rounded = true
			d.Assume("%s is %s, and was used as that; a saved case has it in %s", d.Given[name], t.DType, dtype)
		}
	}
	if rounded {
		Widen(d)
	}
	return nil
}

// Widen gives a conformed dump its Exact call.
func Widen(d *op.Dump) {
	if d.Exact == nil {
		d.Exact = &op.Call{Tensors: maps.Clone(d.Call.Tensors), Attrs: d.Call.Attrs, StateDType: tensor.F32}
		for name, t := range d.Call.Tensors {
			if op.IsActivation(t.DType) {
				d.Exact.Tensors[name], _ = array.Convert(d.Tensors[name], tensor.F32)
			}
		}
	}
}

// NotFinite is the error for an input's element that no kernel can be held to.
func NotFinite(d *op.Dump, name string, index int) error {
	t := d.Tensors[name]
	return fmt.Errorf("the input %s holds %v at %v of %v, so the fault lies before this operator", d.Given[name], t.At(index), array.Unravel(index, t.Shape), t.Shape)
}

// Choose returns a setting, which must be one of the choices or be missing.
func Choose(d *op.Dump, name string, choices ...string) (string, error) {
	if value := d.Settings[name]; value != "" && !slices.Contains(choices, value) {
		return "", fmt.Errorf("%s is %q, want one of %v", name, value, choices)
	}
	return d.Settings[name], nil
}
