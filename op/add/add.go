// Package add is the typed form of a call to elementwise addition: out = x + y.
package add

import (
	"errors"
	"fmt"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/tensor"
)

// Name is the operator's name.
const Name = "add"

// Inputs is one call, widened exactly to float32.
type Inputs struct {
	X, Y  []float32 // [n]
	DType tensor.DType
}

// Parse checks a call's names, shapes and types, and widens it.
func Parse(call op.Call) (*Inputs, error) {
	x, ok := call.Tensors["x"]
	if !ok {
		return nil, errors.New("x is missing")
	}
	if len(x.Shape) != 1 || x.Len() < 1 || !op.IsActivation(x.DType) {
		return nil, fmt.Errorf("x is %v, want f16, bf16 or f32 of [n] with n at least 1", x)
	}
	if err := call.Expect("y", x.DType, x.Shape...); err != nil {
		return nil, err
	}
	return &Inputs{X: tensor.Values[float32](x), Y: tensor.Values[float32](call.Tensors["y"]), DType: x.DType}, nil
}

// Target makes a Go function checkable. The zero Capabilities declare f32 and every size.
func Target(caps op.Capabilities, kernel func(in *Inputs) (out []float32)) op.Target {
	caps.Op = Name
	return op.Typed(caps, Parse, func(in *Inputs) op.Reply {
		dtype, shape := in.DType, []int{len(in.X)}
		return op.Reply{Tensors: map[string]tensor.Tensor{"out": op.Output(dtype, shape, kernel(in))}}
	})
}
