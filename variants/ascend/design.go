package ascend

import (
	"slices"

	"github.com/opdiff/opdiff/variants/aicore"
)

const (
	chunkSize = 64
	halfBlock = aicore.Block / 2 // f16 elements in a block
	wordBlock = aicore.Block / 4 // f32 elements in a block
)

// A design is what a family of builds shares: its kernels, and which one a Dk gets.
type design struct {
	// widths holds, by tiling key, the width that each kernel's Cube path is
	// compiled for, or 0 if it has none.
	widths   []int
	otherKey int // for a Dk that no width takes
	// buckets says that a width takes any Dk up to it, padded with zeros, rather than itself alone.
	buckets bool
	// slabs says that beta and g are loaded a chunk at a time, and that every V tile is a work item.
	slabs bool
}

var (
	baseline     = &design{widths: []int{0}}
	exactWidths  = &design{widths: []int{80, 0, 128}, otherKey: 1, slabs: true}
	threeBuckets = &design{widths: []int{64, 96, 128}, otherKey: 1, buckets: true, slabs: true}
	fourBuckets  = &design{widths: []int{64, 80, 96, 128}, otherKey: 2, buckets: true, slabs: true}
)

// choose returns the tiling key for dk, and the width that takes it, or 0.
func (d *design) choose(dk int) (key, width int) {
	key = slices.IndexFunc(d.widths, func(width int) bool { return width == dk || d.buckets && width > dk })
	if key < 0 {
		return d.otherKey, 0
	}
	return key, d.widths[key]
}

// preferredStep returns the V step to try first, or 0.
func (d *design) preferredStep(dk int) int {
	if d == exactWidths && dk == 64 {
		return dk
	}
	_, width := d.choose(dk)
	return width
}

// A layout is the sizes, in elements, from which UB is divided.
type layout struct {
	keyWidth  int  // of a row of q or k
	keyLanes  int  // how much of that a dot product covers
	stateRows int  // the state is held transposed, as [stateRows, vStep]
	vStep     int  // the width of a V tile
	overlap   bool // the state takes the place of the scores, once they are used up
	betaSlab  bool
}

func (d *design) layout(dk, dv, hv, vStep int) layout {
	l := layout{
		keyWidth: roundUp(dk, halfBlock), keyLanes: dk, stateRows: roundUp(dk, wordBlock), vStep: vStep,
		overlap: d.slabs || vStep >= dv || hv < aicore.Cores, betaSlab: d.slabs,
	}
	if _, width := d.choose(dk); d.buckets {
		l.keyWidth = max(l.keyWidth, width)
		l.keyLanes, l.stateRows = l.keyWidth, l.keyWidth
	}
	return l
}

// scratch is the f32 buffers in UB. Each holds several things in turn.
type scratch struct {
	keys    aicore.Tensor // [chunk, keyWidth]: K, then W
	keyBeta aicore.Tensor // [chunk, keyWidth]: K·beta
	decay   aicore.Tensor // [chunk, chunk]: D, then P
	values  aicore.Tensor // [chunk, vStep]: staging, then V, then the corrected V
	scores  aicore.Tensor // [chunk, chunk]: A, then its inverse T
	state   aicore.Tensor // [stateRows, vStep]
	attn    aicore.Tensor // [chunk, vStep]: staging, then the output

	gateSum, expGate, betas aicore.Tensor // one per token
	delta, products         aicore.Tensor // one row each
}

// carve lays the buffers out, one after another.
func (l layout) carve(alloc func(name string, floats int) aicore.Tensor) (s scratch) {
	const square = chunkSize * chunkSize
	row := max(l.stateRows, chunkSize)
	s.keys = alloc("K", chunkSize*l.keyWidth)
	s.keyBeta = alloc("Kbeta", chunkSize*l.keyWidth)
	s.decay = alloc("decay", square)
	s.values = alloc("V", chunkSize*l.vStep)
	if l.overlap {
		s.scores = alloc("scores/state", max(square, l.stateRows*l.vStep))
		s.state = s.scores
	} else {
		s.scores = alloc("scores", square)
		s.state = alloc("state", l.stateRows*l.vStep)
	}
	s.attn = alloc("attnOut", chunkSize*l.vStep)
	s.gateSum = alloc("gCumsum", chunkSize)
	s.delta = alloc("delta", max(row, l.vStep))
	s.products = alloc("dot", row)
	s.expGate = alloc("expG", chunkSize)
	if l.betaSlab {
		s.betas = alloc("beta", chunkSize)
	}
	return s
}

func (l layout) scratchBytes() (size int) {
	l.carve(func(_ string, floats int) aicore.Tensor {
		size += 4 * floats
		return aicore.Tensor{}
	})
	return size
}

func (l layout) queueBytes() int { return 2 * l.vStep * max(l.stateRows, chunkSize) }

func (l layout) fits() bool { return l.scratchBytes()+l.queueBytes() <= aicore.UB.Capacity() }

func ceilDiv(n, d int) int { return (n + d - 1) / d }
func roundUp(n, d int) int { return ceilDiv(n, d) * d }
