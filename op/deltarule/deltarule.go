// Package deltarule is the typed form of a call to the gated delta rule.
//
// Per sequence and value head, with a state S of [Dv, Dk], each token does
//
//	S   = S·diag(exp(g + gk))
//	S   = S + beta·(v − S·k)·kᵀ
//	out = scale·S·q
package deltarule

import (
	"strconv"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/tensor"
)

// Name is the operator's name.
const Name = "gated_delta_rule"

// The features that a kernel can declare.
const (
	NoG            = "no_g"             // g may be absent, meaning 0
	NoBeta         = "no_beta"          // beta may be absent, meaning 1
	NoInitialState = "no_initial_state" // initial_state may be absent, meaning zeros
	EmptySeq       = "empty_seq"        // a length may be 0; that sequence's state passes through
	Beta2          = "beta2"            // beta·|k|² may reach 2
	L2Norm         = "l2norm"           // the kernel can normalise q and k itself
	GK             = "gk"               // a log decay per key channel may come on top of g
	GInf           = "g_inf"            // g may be -Inf
)

// Features returns every feature.
func Features() []string {
	return []string{NoG, NoBeta, NoInitialState, EmptySeq, Beta2, L2Norm, GK, GInf}
}

// L2NormEpsilon is added to a row's sum of squares before the square root.
const L2NormEpsilon = 1e-6

// Inputs is one call, widened exactly to float32. The slices are dense,
// row-major copies. An optional input that is absent is nil.
type Inputs struct {
	SeqLens                 []int // they sum to Tokens
	Tokens, Hqk, Hv, Dk, Dv int

	Query, Key   []float32 // [Tokens, Hqk, Dk]
	Value        []float32 // [Tokens, Hv, Dv]
	Beta, G      []float32 // [Tokens, Hv]
	GK           []float32 // [Tokens, Hv, Dk]
	InitialState []float32 // [len(SeqLens), Hv, Dv, Dk]

	Scale  float32
	L2Norm bool // first divide each q and k row by sqrt(sum of squares + L2NormEpsilon)

	DType, StateDType tensor.DType
}

// KeyHead returns the query and key head that value head h uses.
func (in *Inputs) KeyHead(h int) int { return h / (in.Hv / in.Hqk) }

// OutShape returns the shape of the output "out".
func (in *Inputs) OutShape() []int { return []int{in.Tokens, in.Hv, in.Dv} }

// StateShape returns the shape of the initial state and of the output "final_state".
func (in *Inputs) StateShape() []int { return []int{len(in.SeqLens), in.Hv, in.Dv, in.Dk} }

// Call returns the call that in stands for, rounded to its types.
func (in *Inputs) Call() op.Call {
	call := op.Call{
		StateDType: in.StateDType,
		Attrs:      map[string]string{"scale": strconv.FormatFloat(float64(in.Scale), 'f', -1, 64)},
		Tensors:    map[string]tensor.Tensor{"actual_seq_lengths": tensor.Of(tensor.I32, []int{len(in.SeqLens)}, in.SeqLens)},
	}
	if in.L2Norm {
		call.Attrs["l2norm"] = "1"
	}
	for _, input := range in.inputs() {
		if *input.values != nil {
			call.Tensors[input.name] = tensor.Of(input.dtype, input.shape, *input.values)
		}
	}
	return call
}

// Reply rounds a kernel's results to the call's types.
func (in *Inputs) Reply(out, finalState []float32) op.Reply {
	return op.Reply{Tensors: map[string]tensor.Tensor{
		"out":         op.Output(in.DType, in.OutShape(), out),
		"final_state": op.Output(in.StateDType, in.StateShape(), finalState),
	}}
}

// Target makes a Go function checkable. The zero Capabilities declare f32,
// every shape and no optional feature.
func Target(caps op.Capabilities, kernel func(in *Inputs) (out, finalState []float32)) op.Target {
	caps.Op = Name
	return op.Typed(caps, Parse, func(in *Inputs) op.Reply {
		sizes := *in // the kernel may change its copy
		return sizes.Reply(kernel(in))
	})
}
