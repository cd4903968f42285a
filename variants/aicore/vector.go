package aicore

import (
	"math"
	"math/bits"
	"slices"

	"github.com/opdiff/opdiff/internal/simd"
)

// repeatBytes is what a vector instruction takes of its widest operand at a time.
const repeatBytes = 256

// A Span says which elements a vector instruction works on.
type Span struct {
	count   int32
	masked  bool
	repeats uint8
	strides [3]uint8
}

// Count is n contiguous elements, in as many repeats as that takes, whatever the mask.
func Count(n int) Span { return Span{count: int32(n)} }

// Repeats is n repeats under the core's mask. From one to the next, the
// destination and then each source moves on by its stride, in blocks.
func Repeats(n uint8, strides ...uint8) Span {
	span := Span{masked: true, repeats: n}
	copy(span.strides[:], strides)
	return span
}

// SetMask limits each repeat to its first n elements, until the mask is set again.
func (c *Core) SetMask(n int) { c.mask = [2]uint64{1<<n - 1, 1<<max(n-64, 0) - 1} }

// SetMaskBits limits each repeat to the elements whose bits are set.
func (c *Core) SetMaskBits(low, high uint64) { c.mask = [2]uint64{low, high} }

// ResetMask selects every element.
func (c *Core) ResetMask() { c.SetMask(128) }

type opcode uint8

const (
	duplicate opcode = iota
	cast
	adds
	muls
	axpy
	exp
	add
	sub
	mul
)

// Duplicate fills dst, of f16 or f32, with x.
func (c *Core) Duplicate(dst Tensor, x float32, span Span) {
	c.vector(&operation{duplicate, x, dst, dst, dst}, span)
}

// Cast converts between f16 and f32. It rounds to nearest even, and overflows to Inf.
func (c *Core) Cast(dst, src Tensor, span Span) { c.vector(&operation{cast, 0, dst, src, src}, span) }

// Adds sets dst to src + x. It and the instructions below take f32.
func (c *Core) Adds(dst, src Tensor, x float32, span Span) {
	c.vector(&operation{adds, x, dst, src, src}, span)
}

// Muls sets dst to src·x.
func (c *Core) Muls(dst, src Tensor, x float32, span Span) {
	c.vector(&operation{muls, x, dst, src, src}, span)
}

// Axpy adds src·x to dst, with two roundings.
func (c *Core) Axpy(dst, src Tensor, x float32, span Span) {
	c.vector(&operation{axpy, x, dst, src, src}, span)
}

// Exp sets dst to the exponential of src.
func (c *Core) Exp(dst, src Tensor, span Span) { c.vector(&operation{exp, 0, dst, src, src}, span) }

// Add sets dst to a + b.
func (c *Core) Add(dst, a, b Tensor, span Span) { c.vector(&operation{add, 0, dst, a, b}, span) }

// Sub sets dst to a − b.
func (c *Core) Sub(dst, a, b Tensor, span Span) { c.vector(&operation{sub, 0, dst, a, b}, span) }

// Mul sets dst to a·b.
func (c *Core) Mul(dst, a, b Tensor, span Span) { c.vector(&operation{mul, 0, dst, a, b}, span) }

// ReduceSum sets one element of dst to the sum, in pairs, of one repeat of src under the mask.
func (c *Core) ReduceSum(dst, src Tensor) {
	c.checkOperands(&operation{code: add, dst: dst, a: src, b: src})
	var lanes [repeatBytes / 4]float32
	c.eachRun(len(lanes), func(first, n int) {
		copy(lanes[first:], view[float32](c.access(V, src.At(first), 4*n, false)))
	})
	for half := len(lanes) / 2; half > 0; half /= 2 {
		simd.Axpy(lanes[:half], lanes[half:], 1)
	}
	view[float32](c.access(V, dst, 4, true))[0] = lanes[0]
}

type operation struct {
	code      opcode
	x         float32
	dst, a, b Tensor
}

func (c *Core) checkOperands(o *operation) {
	c.profile.Pipes[V].Instructions++
	if ub := c.device.memories[UB]; o.dst.buffer.memory != ub || o.a.buffer.memory != ub || o.b.buffer.memory != ub {
		c.raise("a vector instruction's operands must be in UB")
	}
	types := o.dst.elem | o.a.elem | o.b.elem
	if o.code == cast && o.dst.elem == o.a.elem || o.code > cast && types != f32 || types&i32 != 0 {
		c.raise("this vector instruction does not make %s from %s", o.dst.elem.dtype(), o.a.elem.dtype())
	}
}

func (c *Core) vector(o *operation, span Span) {
	c.checkOperands(o)
	if !span.masked {
		c.run(o, int(span.count))
		return
	}
	lanes := repeatBytes / max(o.dst.elem.size(), o.a.elem.size())
	for range span.repeats {
		c.eachRun(lanes, func(first, n int) { c.run(o.from(first), n) })
		o.dst.addr += int(span.strides[0]) * Block
		o.a.addr += int(span.strides[1]) * Block
		o.b.addr += int(span.strides[2]) * Block
	}
}

func (o operation) from(element int) *operation {
	o.dst, o.a, o.b = o.dst.At(element), o.a.At(element), o.b.At(element)
	return &o
}

// eachRun visits the runs of set bits among the mask's first lanes.
func (c *Core) eachRun(lanes int, visit func(first, n int)) {
	for word := 0; 64*word < lanes; word++ {
		for mask := c.mask[word]; mask != 0; {
			first := bits.TrailingZeros64(mask)
			n := bits.TrailingZeros64(^(mask >> first))
			visit(64*word+first, n)
			mask &^= (1<<n - 1) << first
		}
	}
}

// run works on n contiguous elements. The unit reads ahead by a fixed number,
// so a source that the destination overtakes is read after it was overwritten.
func (c *Core) run(o *operation, n int) {
	dstSize, srcSize := o.dst.elem.size(), o.a.elem.size()
	var a, b []byte
	var collides bool
	if o.code != duplicate {
		collides = c.collides(o.dst, n*dstSize, o.a, n*srcSize)
		a = c.access(V, o.a, n*srcSize, false)
		b = a
	}
	if o.code >= add {
		collides = c.collides(o.dst, n*dstSize, o.b, n*srcSize) || collides
		b = c.access(V, o.b, n*srcSize, false)
	}
	if o.code == axpy {
		c.access(V, o.dst, n*dstSize, false)
	}
	dst := c.access(V, o.dst, n*dstSize, true)
	if !collides {
		o.apply(dst, a, b)
		return
	}
	for from, step := 0, min(c.device.config.ReadAhead, n); from < n; from += step {
		to := min(from+step, n)
		o.apply(dst[from*dstSize:to*dstSize], slices.Clone(a[from*srcSize:to*srcSize]), slices.Clone(b[from*srcSize:to*srcSize]))
	}
}

func (o *operation) apply(dstBytes, aBytes, bBytes []byte) {
	dst, a, b, x := view[float32](dstBytes), view[float32](aBytes), view[float32](bBytes), o.x
	switch o.code {
	case axpy:
		simd.Axpy(dst, a, x)
	case duplicate:
		fill(dstBytes, o.dst.elem, x)
	case cast:
		if o.dst.elem == f32 {
			simd.Widen(dst, view[uint16](aBytes))
		} else {
			simd.Narrow(view[uint16](dstBytes), a)
		}
	case adds:
		for i := range dst {
			dst[i] = a[i] + x
		}
	case muls:
		for i := range dst {
			dst[i] = a[i] * x
		}
	case exp:
		for i := range dst {
			dst[i] = float32(math.Exp(float64(a[i])))
		}
	case add:
		for i := range dst {
			dst[i] = a[i] + b[i]
		}
	case sub:
		for i := range dst {
			dst[i] = a[i] - b[i]
		}
	case mul:
		for i := range dst {
			dst[i] = a[i] * b[i]
		}
	}
}

func fill(dst []byte, elem element, x float32) {
	if len(dst) == 0 || math.Float32bits(x) == 0 {
		clear(dst)
		return
	}
	if elem == f16 {
		simd.Narrow(view[uint16](dst)[:1], []float32{x})
	} else {
		view[float32](dst)[0] = x
	}
	for done := elem.size(); done < len(dst); done *= 2 {
		copy(dst[done:], dst[:done])
	}
}
