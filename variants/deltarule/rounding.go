package deltarule

import (
	"math"

	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/tensor"
)

// A rounding narrows float32 values where a device of some precision would.
type rounding struct {
	storage  tensor.DType
	truncate bool
}

func newRounding(precision oracle.Precision, activation tensor.DType) rounding {
	if precision == oracle.TF32 {
		return rounding{storage: tensor.F32, truncate: true}
	}
	return rounding{storage: tensor.DType(precision.For(activation))}
}

// store narrows values that are written to memory between two phases.
// Nothing is ever stored as tf32.
func (r rounding) store(xs []float32) { r.storage.RoundAll(xs) }

// operand narrows values that enter a matrix product.
func (r rounding) operand(xs []float32) {
	if !r.truncate {
		r.store(xs)
		return
	}
	// Tensor cores ignore the low 13 bits of a float32 rather than round them.
	truncate(xs, 13)
}

// truncate clears the low bits of each value, which rounds towards zero.
func truncate(xs []float32, bits uint) {
	mask := uint32(1)<<bits - 1
	for i, x := range xs {
		xs[i] = math.Float32frombits(math.Float32bits(x) &^ mask)
	}
}

// copyOperand is operand for values that are still needed in full.
func (r rounding) copyOperand(dst, src []float32) {
	copy(dst, src)
	r.operand(dst)
}
