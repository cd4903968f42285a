package aicore

import (
	"math/bits"
	"slices"
)

// repeatBytes is what a vector instruction takes of its widest operand at a time.
const repeatBytes = 256

// A Span says which elements a vector instruction works on.
type Span struct {
	count   int32
	masked  bool
	repeats uint8
	given   uint8 // how many of the strides
	strides [3]uint8
}

// Count is n contiguous elements, in as many repeats as that takes, whatever the mask.
func Count(n int) Span { return Span{count: int32(n)} }

// Repeats is n repeats under the core's mask. From one to the next, the
// destination and then each source moves on by its stride, in blocks.
// An operand without a stride is contiguous.
func Repeats(n uint8, strides ...uint8) Span {
	span := Span{masked: true, repeats: n}
	span.given = uint8(copy(span.strides[:], strides))
	return span
}

// A mask has a bit for each element of a repeat.
type mask [2]uint64

const mostLanes = repeatBytes / 2

func firstLanes(n int) mask { return mask{1<<n - 1, 1<<max(n-64, 0) - 1} }

// SetMask limits each repeat to its first n elements, until the mask is set again, in this launch or a later one.
func (c *Core) SetMask(n int) {
	if n < 0 || n > mostLanes {
		c.raise("a mask of %d elements; a repeat has up to %d", n, mostLanes)
	}
	*c.mask = firstLanes(n)
}

// SetMaskBits limits each repeat to the elements whose bits are set.
func (c *Core) SetMaskBits(low, high uint64) { *c.mask = mask{low, high} }

// ResetMask selects every element.
func (c *Core) ResetMask() { c.SetMask(mostLanes) }

// eachRun visits the runs of set bits among the mask's first lanes.
func (c *Core) eachRun(lanes int, visit func(first, n int)) {
	for word := 0; 64*word < lanes; word++ {
		for left := c.mask[word]; left != 0; {
			first := bits.TrailingZeros64(left)
			n := bits.TrailingZeros64(^(left >> first))
			visit(64*word+first, n)
			left &^= (1<<n - 1) << first
		}
	}
}

// A walk is one operand's way through the repeats.
type walk struct {
	Tensor
	stride int // in bytes
}

func (w walk) at(repeat, element int) Tensor {
	w.addr += repeat * w.stride
	return w.At(element)
}

func (c *Core) repeat(o *operation, span Span) {
	lanes, repeats := repeatBytes/max(o.dst.elem.size(), o.a.elem.size()), int(span.repeats)
	var walks [3]walk
	for i, t := range [...]Tensor{o.dst, o.a, o.b} {
		if walks[i] = (walk{t, lanes * t.elem.size()}); i < int(span.given) {
			walks[i].stride = int(span.strides[i]) * Block
		}
	}
	crossing := o.code != duplicate && c.crosses(walks[0], walks[1], lanes, repeats) ||
		o.code >= add && c.crosses(walks[0], walks[2], lanes, repeats)

	var readAhead [][3][]byte
	for r := range repeats {
		c.eachRun(lanes, func(first, n int) {
			part := operation{o.code, o.x, walks[0].at(r, first), walks[1].at(r, first), walks[2].at(r, first)}
			if !crossing {
				c.run(&part, n)
				return
			}
			dst, a, b, _ := c.operands(&part, n)
			readAhead = append(readAhead, [3][]byte{dst, slices.Clone(a), slices.Clone(b)})
		})
		if (r+1)%max(c.device.config.ReadAhead/lanes, 1) == 0 || r+1 == repeats {
			for _, read := range readAhead {
				o.apply(read[0], read[1], read[2])
			}
			readAhead = nil
		}
	}
}

// crosses reports whether one repeat writes what another reads, unless the two operands are one.
func (c *Core) crosses(dst, src walk, lanes, repeats int) bool {
	if dst == src || dst.addr >= src.at(repeats-1, lanes).addr || src.addr >= dst.at(repeats-1, lanes).addr {
		return false
	}
	low, high := lanes, 0
	c.eachRun(lanes, func(first, n int) { low, high = min(low, first), first+n })
	for i := range repeats {
		for j := range repeats {
			if i != j && dst.at(i, low).addr < src.at(j, high).addr && src.at(j, low).addr < dst.at(i, high).addr {
				c.reportOverlap(dst.at(i, low), (high-low)*dst.elem.size(), src.at(j, low), (high-low)*src.elem.size())
				return true
			}
		}
	}
	return false
}
