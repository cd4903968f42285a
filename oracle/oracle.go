// Package oracle describes what a float64 reference returns: the exact values,
// and how far from them a sound kernel of a given precision may land.
// Each operator's reference is a subpackage.
package oracle

import "github.com/opdiff/opdiff/tensor"

// A Result is the reference answer to one call.
type Result struct {
	Outputs []Output

	// Unjudgeable, if set, says why a sound kernel may return any values here,
	// such as an overflow. Only crashes, hangs and shapes then count.
	Unjudgeable string
}

// An Output is one expected tensor. Its elements form consecutive rows of
// equal length, and each row has its own error bound.
type Output struct {
	Name   string
	DType  tensor.DType // the type that the kernel must return
	Shape  []int
	Values []float64
	Rows   []Bound

	// Shares holds, per element, the fraction of its row's bound that may fall
	// on that element alone. Nil means all of it.
	Shares []float32
}

// RowLen returns the number of elements in a row.
func (o *Output) RowLen() int { return len(o.Values) / len(o.Rows) }

// A Bound is the scale of the error, as a Euclidean norm, that rounding leaves
// in one row. The verdict allows a fixed multiple of it.
type Bound struct {
	// Size is the norm of the terms that were summed to give the row.
	// Under cancellation it is much larger than the row itself.
	Size float64
	// Noise is the error that differs from row to row, and so averages out.
	Noise float64
	// Drift is the error that all rows may share, such as a rounded decay
	// factor applied a thousand times.
	Drift float64
}

// Unit returns the whole error scale of the row.
func (b Bound) Unit() float64 { return b.Noise + b.Drift }
