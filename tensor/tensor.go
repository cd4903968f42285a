package tensor

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/x448/float16"
)

// A Tensor is a dense row-major array in little-endian storage.
type Tensor struct {
	DType DType
	Shape []int
	Data  []byte
}

// Number is a Go type that tensor elements convert to and from.
type Number interface {
	float32 | float64 | int
}

// New returns a tensor of zeros.
func New(dtype DType, shape ...int) Tensor {
	t := Tensor{DType: dtype, Shape: slices.Clone(shape)}
	t.Data = make([]byte, t.Len()*dtype.Size())
	return t
}

// Of returns a tensor holding values, rounded to dtype.
// It panics unless there is one value per element.
func Of[T Number](dtype DType, shape []int, values []T) Tensor {
	t := New(dtype, shape...)
	if len(values) != t.Len() {
		panic(fmt.Sprintf("tensor: %d values for shape %v", len(values), shape))
	}
	Write(t, 0, values)
	return t
}

// Values returns a copy of t's elements.
func Values[T Number](t Tensor) []T {
	values := make([]T, t.Len())
	Read(t, 0, values)
	return values
}

// Len returns the number of elements that t's shape holds.
func (t Tensor) Len() int {
	n := 1
	for _, size := range t.Shape {
		n *= size
	}
	return n
}

// String describes t without its elements, as in "f16[3 2 64]".
func (t Tensor) String() string {
	return fmt.Sprintf("%s%v", t.DType, t.Shape)
}

// Read fills dst with t's elements from the flat index offset on.
func Read[T Number](t Tensor, offset int, dst []T) {
	data, le := t.Data[offset*t.DType.Size():], binary.LittleEndian
	switch t.DType {
	case F16:
		for i := range dst {
			dst[i] = T(float16.Frombits(le.Uint16(data[2*i:])).Float32())
		}
	case BF16:
		for i := range dst {
			dst[i] = T(math.Float32frombits(uint32(le.Uint16(data[2*i:])) << 16))
		}
	case F32:
		for i := range dst {
			dst[i] = T(math.Float32frombits(le.Uint32(data[4*i:])))
		}
	case F64:
		for i := range dst {
			dst[i] = T(math.Float64frombits(le.Uint64(data[8*i:])))
		}
	case I32:
		for i := range dst {
			dst[i] = T(int32(le.Uint32(data[4*i:])))
		}
	case I64:
		for i := range dst {
			dst[i] = T(int64(le.Uint64(data[8*i:])))
		}
	default:
		panic(fmt.Sprintf("tensor: cannot read elements of type %q", t.DType))
	}
}

// Write stores src in t from the flat index offset on, rounding to t's type.
func Write[T Number](t Tensor, offset int, src []T) {
	data, le := t.Data[offset*t.DType.Size():], binary.LittleEndian
	switch t.DType {
	case F16:
		for i, x := range src {
			le.PutUint16(data[2*i:], float16.Fromfloat32(narrowToOdd(float64(x))).Bits())
		}
	case BF16:
		for i, x := range src {
			le.PutUint16(data[2*i:], bf16Bits(narrowToOdd(float64(x))))
		}
	case F32:
		for i, x := range src {
			le.PutUint32(data[4*i:], math.Float32bits(float32(x)))
		}
	case F64:
		for i, x := range src {
			le.PutUint64(data[8*i:], math.Float64bits(float64(x)))
		}
	case I32:
		for i, x := range src {
			le.PutUint32(data[4*i:], uint32(int32(x)))
		}
	case I64:
		for i, x := range src {
			le.PutUint64(data[8*i:], uint64(int64(x)))
		}
	default:
		panic(fmt.Sprintf("tensor: cannot write elements of type %q", t.DType))
	}
}
