package ascend

import (
	"math"

	"github.com/opdiff/opdiff/tensor"
	"github.com/opdiff/opdiff/variants/aicore"
)

// loadKeys loads K, and forms K·beta.
func (k *kernel) loadKeys(c chunk) {
	k.Phase("keys")
	if c.length*k.keyWidth <= 2*chunkSize*k.vStep {
		k.loadPaddedRows(k.keys, k.values, k.gm.key, c)
	} else {
		for i := range c.length {
			k.readPaddedRow(k.keys.At(i*k.keyWidth), k.gm.key, c, i)
		}
	}
	k.scaleRows(k.keyBeta, k.keys, c.length, k.keyWidth, k.betaOf(c))
}

// loadPaddedRows widens the chunk's rows of q or k into dst, padded with zeros to keyWidth.
func (k *kernel) loadPaddedRows(dst, staging, src aicore.Tensor, c chunk) {
	src, stride := k.keyRows(src, c)
	staging, all := staging.As(tensor.F16), aicore.Count(c.length*k.keyWidth)
	if !(k.has(padLanes) && k.keyWidth == 96) {
		k.Duplicate(staging, 0, all)
	}
	if k.has(copyPad) {
		k.Fence(aicore.V, aicore.MTE2)
		k.CopyPad(staging, src, c.length, k.dk, stride, k.keyWidth)
		k.Fence(aicore.MTE2, aicore.V)
	} else {
		k.loadRows(rows{staging, k.keyWidth}, rows{src, stride}, c.length, k.dk)
	}
	k.Cast(dst, staging, all)
}

// readPaddedRow is loadPaddedRows for one row, by the scalar pipe, when there is no room to stage it.
func (k *kernel) readPaddedRow(dst, src aicore.Tensor, c chunk, row int) {
	src, stride := k.keyRows(src, c)
	k.Duplicate(dst, 0, aicore.Count(k.keyWidth))
	k.copyByScalar(rows{dst, 0}, rows{src.At(row * stride), 0}, 1, 0, k.dk)
	k.Fence(aicore.S, aicore.V)
}

// loadValues loads a tile of V, padded with zeros to vStep, and multiplies it by beta.
func (k *kernel) loadValues(c chunk, t tile) {
	k.Phase("values")
	src, stride := k.valueRows(k.gm.value, c, t)
	staging, all := k.attn.As(tensor.F16), aicore.Count(c.length*k.vStep)
	k.Duplicate(staging, 0, all)
	k.loadRows(rows{staging, k.vStep}, rows{src, stride}, c.length, t.width)
	k.Cast(k.values, staging, all)
	k.scaleRows(k.values, k.values, c.length, k.vStep, k.betaOf(c))
}

// loadState loads a tile of the state: transposed from the input, or as the last chunk left it.
func (k *kernel) loadState(c chunk, t tile) {
	k.Phase("state in")
	k.Duplicate(k.state, 0, aicore.Count(k.stateRows*k.vStep))
	if !c.first {
		carried, stride := k.carriedState(c, t)
		stride.SrcGap, stride.DstGap = stride.DstGap, stride.SrcGap
		k.Fence(aicore.V, aicore.MTE2)
		k.CopyStrided(k.state, carried, stride)
		k.Fence(aicore.MTE2, aicore.V)
		return
	}
	src := k.stateTile(k.gm.initialState, c, t)
	k.Fence(aicore.V, aicore.S)
	for j := range t.width {
		for d := range k.dk {
			k.Set(k.state.At(d*k.vStep+j), k.Get(src.At(j*k.dk+d)))
		}
	}
	k.Fence(aicore.S, aicore.V)
}

func (k *kernel) stateTile(states aicore.Tensor, c chunk, t tile) aicore.Tensor {
	return states.At(((c.seq*k.hv+c.head)*k.dv + t.start) * k.dk)
}

// carriedState returns a tile's place in the workspace, and the stride of a copy from UB to it.
func (k *kernel) carriedState(c chunk, t tile) (aicore.Tensor, aicore.Stride) {
	pitch, blocks := roundUp(k.dv, wordBlock), ceilDiv(t.width, wordBlock)
	return k.gm.workspace.At((c.seq*k.hv+c.head)*k.dk*pitch + t.start), aicore.Stride{
		Rows: uint16(k.dk), Blocks: uint16(blocks), SrcGap: uint16(k.vStep/wordBlock - blocks), DstGap: uint16(pitch/wordBlock - blocks),
	}
}

// rows is a matrix's first element, and the elements from one row to the next.
type rows struct {
	first  aicore.Tensor
	stride int
}

func (r rows) at(row, col int) aicore.Tensor { return r.first.At(row*r.stride + col) }

// loadRows copies exactly n rows of cols halves from GM.
func (k *kernel) loadRows(dst, src rows, n, cols int) {
	whole := cols / halfBlock * halfBlock
	k.Fence(aicore.V, aicore.MTE2)
	k.copyBlocks(dst, src, n, whole)
	k.Fence(aicore.MTE2, aicore.V)
	if whole < cols {
		k.copyByScalar(dst, src, n, whole, cols)
		k.Fence(aicore.S, aicore.V)
	}
}

// copyBlocks copies rows of whole blocks of halves, in one instruction if its fields can say so.
func (k *kernel) copyBlocks(dst, src rows, n, cols int) {
	srcGap, dstGap := src.stride-cols, dst.stride-cols
	switch {
	case cols == 0:
	case srcGap%halfBlock == 0 && dstGap%halfBlock == 0 && max(srcGap, dstGap)/halfBlock <= math.MaxUint16 && min(srcGap, dstGap) >= 0:
		k.CopyStrided(dst.first, src.first, aicore.Stride{
			Rows: uint16(n), Blocks: uint16(cols / halfBlock), SrcGap: uint16(srcGap / halfBlock), DstGap: uint16(dstGap / halfBlock),
		})
	default:
		for i := range n {
			k.Copy(dst.at(i, 0), src.at(i, 0), cols)
		}
	}
}

// copyByScalar copies the columns in [from, to) of n rows.
func (k *kernel) copyByScalar(dst, src rows, n, from, to int) {
	k.Fence(aicore.V, aicore.S)
	for i := range n {
		for j := from; j < to; j++ {
			k.Set(dst.at(i, j), k.Get(src.at(i, j)))
		}
	}
}
