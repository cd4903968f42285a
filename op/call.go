package op

import (
	"fmt"
	"slices"

	"github.com/opdiff/opdiff/tensor"
)

// Expect checks that the call holds the named tensor with this type and shape.
func (c Call) Expect(name string, dtype tensor.DType, shape ...int) error {
	return expect(c.Tensors, name, dtype, shape)
}

// Expect checks that the reply holds the named tensor with this type and shape.
func (r Reply) Expect(name string, dtype tensor.DType, shape ...int) error {
	return expect(r.Tensors, name, dtype, shape)
}

func expect(tensors map[string]tensor.Tensor, name string, dtype tensor.DType, shape []int) error {
	want := tensor.Tensor{DType: dtype, Shape: shape}
	got, ok := tensors[name]
	switch {
	case !ok:
		return fmt.Errorf("%s is missing, want %v", name, want)
	case got.DType != dtype || !slices.Equal(got.Shape, shape):
		return fmt.Errorf("%s is %v, want %v", name, got, want)
	case len(got.Data) != want.Len()*dtype.Size():
		return fmt.Errorf("%s holds %d bytes, but %v takes %d", name, len(got.Data), want, want.Len()*dtype.Size())
	}
	return nil
}

// Output rounds a Go kernel's values into an output tensor. If their number
// does not fit shape the tensor is flat, which the verdict reports.
func Output(dtype tensor.DType, shape []int, values []float32) tensor.Tensor {
	if len(values) != (tensor.Tensor{Shape: shape}).Len() {
		shape = []int{len(values)}
	}
	return tensor.Of(dtype, shape, values)
}
