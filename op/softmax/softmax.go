// Package softmax is the typed form of a call to softmax over each row of a matrix.
package softmax

import (
	"errors"
	"fmt"
	"slices"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/tensor"
)

// Name is the operator's name.
const Name = "softmax"

// The features that a kernel can declare.
const (
	Mask   = "mask"    // a call may hold a mask
	NegInf = "neg_inf" // x may hold -Inf
)

// Inputs is one call, widened exactly to float32. Every row keeps a finite logit.
type Inputs struct {
	Rows, Cols int
	X          []float32 // [Rows, Cols]
	Mask       []uint8   // [Rows, Cols], or nil; where it is 0, out is 0 whatever X holds
	DType      tensor.DType
}

// Keeps reports whether the element of X with this index takes part in its row.
func (in *Inputs) Keeps(index int) bool { return in.Mask == nil || in.Mask[index] == 1 }

// Parse checks a call's names, shapes and types, and widens it.
func Parse(call op.Call) (*Inputs, error) {
	x, ok := call.Tensors["x"]
	if !ok {
		return nil, errors.New("x is missing")
	}
	if len(x.Shape) != 2 || slices.Min(x.Shape) < 1 || !op.IsActivation(x.DType) {
		return nil, fmt.Errorf("x is %v, want f16, bf16 or f32 of [rows, cols] with both at least 1", x)
	}
	if err := call.Expect("x", x.DType, x.Shape...); err != nil {
		return nil, err
	}
	in := &Inputs{Rows: x.Shape[0], Cols: x.Shape[1], X: tensor.Values[float32](x), DType: x.DType}
	if mask, ok := call.Tensors["mask"]; ok {
		if err := call.Expect("mask", tensor.U8, x.Shape...); err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(mask.Data, func(flag uint8) bool { return flag > 1 }); i >= 0 {
			return nil, fmt.Errorf("mask is %d in row %d, column %d; want 0 or 1", mask.Data[i], i/in.Cols, i%in.Cols)
		}
		in.Mask = slices.Clone(mask.Data)
	}
	return in, nil
}

// Target makes a Go function checkable. The zero Capabilities declare f32, every size and no feature.
func Target(caps op.Capabilities, kernel func(in *Inputs) (out []float32)) op.Target {
	caps.Op = Name
	return op.Typed(caps, Parse, func(in *Inputs) op.Reply {
		dtype, shape := in.DType, []int{in.Rows, in.Cols}
		return op.Reply{Tensors: map[string]tensor.Tensor{"out": op.Output(dtype, shape, kernel(in))}}
	})
}
