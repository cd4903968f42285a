package ascend

import (
	"github.com/opdiff/opdiff/tensor"
	"github.com/opdiff/opdiff/variants/aicore"
)

// The Cube takes f16, so an f32 operand x is split into hi = f16(x) and lo = f16(x − hi).
// These are the parts of the right operand that a product uses; it uses both of the left.
const (
	twoTerms  = 1 // the right operand is rounded once, and nothing makes up for it
	fourTerms = 2
)

// A matrix is f32 rows in UB.
type matrix struct {
	rows
	height, width int
	transposed    bool // as an operand
}

func dense(t aicore.Tensor, height, width int) matrix {
	return matrix{rows: rows{t, width}, height: height, width: width}
}

func (m matrix) transpose() matrix {
	m.transposed = true
	return m
}

func (m matrix) size() int { return m.height * m.width }

func (m matrix) operandShape() (height, width int) {
	if m.transposed {
		return m.width, m.height
	}
	return m.height, m.width
}

// A route is one operand's way from UB to the Cube.
type route struct{ slot, l1, l0 aicore.Tensor }

type cubeMemory struct {
	left, right route
	sums        aicore.Tensor // in L0C

	// How many rows of the state one product updates, and where it is read back to.
	updateRows int
	updateVia  aicore.Tensor
}

func (k *kernel) allocateCube() {
	slots := k.gm.workspace.At(carriedFloats(k.seqs, k.hv, k.dk, k.dv)).As(tensor.F16).At(k.Index() * slotBytes)
	operandBytes := 2 * k.width * k.width
	k.cube = cubeMemory{
		left:  route{slots, k.Alloc(aicore.L1, "left", tensor.F16, slotBytes), k.Alloc(aicore.L0A, "left", tensor.F16, operandBytes)},
		right: route{slots.At(slotBytes / 2), k.Alloc(aicore.L1, "right", tensor.F16, slotBytes), k.Alloc(aicore.L0B, "right", tensor.F16, operandBytes)},
		sums:  k.Alloc(aicore.L0C, "L0C sums", tensor.F32, 2*operandBytes),
	}
	// The widest state is updated in two halves, and K must outlive the first.
	k.cube.updateRows, k.cube.updateVia = k.width/2, k.keyBeta
	if k.width < 128 {
		k.cube.updateRows, k.cube.updateVia = k.width, k.Join("K+Kbeta", k.keys, k.keyBeta)
	}
}

// multiply leaves left·right in L0C, or adds it to what is there.
func (k *kernel) multiply(left, right matrix, rightParts int, accumulate bool) {
	k.stage(k.cube.left, left, 2)
	k.stage(k.cube.right, right, rightParts)
	k.Fence(aicore.MTE2, aicore.MTE1)

	m, inner := left.operandShape()
	_, n := right.operandShape()
	for j := range rightParts {
		k.LoadData(k.cube.right.l0, k.cube.right.l1.At(j*right.size()), right.height, right.width, right.transposed)
		for i := range 2 {
			k.LoadData(k.cube.left.l0, k.cube.left.l1.At(i*left.size()), left.height, left.width, left.transposed)
			k.Fence(aicore.MTE1, aicore.M)
			k.Mmad(k.cube.sums, k.cube.left.l0, k.cube.right.l0, m, inner, n, accumulate || i+j > 0)
			k.Fence(aicore.M, aicore.MTE1)
		}
	}
	k.Fence(aicore.MTE1, aicore.MTE2)
}

// stage takes the parts of an operand to L1, by way of the core's slot in GM.
func (k *kernel) stage(to route, m matrix, parts int) {
	for part := range parts {
		halves := k.outQueue.Alloc()
		k.split(rows{halves, m.width}, m, part == 1)
		k.outQueue.Enqueue(halves)

		halves, slot := k.outQueue.Dequeue(), to.slot.At(part*m.size())
		k.Copy(slot, halves, m.size())
		k.outQueue.Free(halves)

		k.Fence(aicore.MTE3, aicore.MTE2)
		k.CopyToFractals(to.l1.At(part*m.size()), slot, m.height, m.width)
		k.Fence(aicore.MTE2, aicore.MTE3)
	}
}

func (k *kernel) split(dst rows, m matrix, low bool) {
	row := aicore.Count(m.width)
	for i := range m.height {
		k.Cast(dst.at(i, 0), m.at(i, 0), row)
		if low {
			k.Cast(k.delta, dst.at(i, 0), row)
			k.Sub(k.delta, m.at(i, 0), k.delta, row)
			k.Cast(dst.at(i, 0), k.delta, row)
		}
	}
}

// readBack copies a product from L0C to via, in fractal order.
func (k *kernel) readBack(via aicore.Tensor, m matrix) {
	if k.has(l0cFence) {
		k.ReadBack(via, k.cube.sums, m.height, m.width)
		k.Barrier()
		return
	}
	k.Fence(aicore.M, aicore.V)
	k.ReadBack(via, k.cube.sums, m.height, m.width)
	k.Fence(aicore.V, aicore.M)
}

// readProduct sets dst to the product in L0C.
func (k *kernel) readProduct(dst matrix, via aicore.Tensor) {
	k.readBack(via, dst)
	for j := 0; j < dst.width; j += aicore.Fractal {
		k.copyColumns(rows{dst.at(0, j), dst.stride}, rows{via.At(j * dst.height), aicore.Fractal}, dst.height, aicore.Fractal)
	}
}

// addProduct adds the product in L0C to dst.
func (k *kernel) addProduct(dst matrix, via aicore.Tensor) {
	k.readBack(via, dst)
	stride := uint8(dst.stride / wordBlock)
	k.SetMask(aicore.Fractal)
	for j := 0; j < dst.width; j += aicore.Fractal {
		k.Add(dst.at(0, j), dst.at(0, j), via.At(j*dst.height), aicore.Repeats(uint8(dst.height), stride, stride, aicore.Fractal/wordBlock))
	}
	k.ResetMask()
}
