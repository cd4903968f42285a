package ascend

import "github.com/opdiff/opdiff/variants/aicore"

// storeOutput narrows attn, and stores the tile's columns of it.
func (k *kernel) storeOutput(c chunk, t tile) {
	k.Phase("store")
	dst, stride := k.valueRows(k.gm.out, c, t)
	cols := t.width
	if k.has(storeOverrun) {
		cols = roundUp(cols, halfBlock)
	}
	k.storeNarrowed(rows{dst, stride}, rows{k.attn, k.vStep}, c.length, cols)
}

// storeState carries a tile of the state to the next chunk in f32, or transposes it into the output.
func (k *kernel) storeState(c chunk, t tile) {
	k.Phase("state out")
	if !c.last {
		carried, stride := k.carriedState(c, t)
		k.Fence(aicore.V, aicore.MTE3)
		k.CopyStrided(carried, k.state, stride)
		k.Fence(aicore.MTE3, aicore.V)
		return
	}
	dst := k.stateTile(k.gm.finalState, c, t)
	for j := range t.width {
		k.copyByScalar(rows{k.products, 1}, rows{k.state.At(j), k.vStep}, k.dk, 0, 1)
		k.Fence(aicore.S, aicore.V)
		k.storeNarrowed(rows{dst.At(j * k.dk), k.dk}, rows{k.products, k.dk}, 1, k.dk)
	}
}

// storeNarrowed rounds n rows to f16, and stores exactly cols of each.
func (k *kernel) storeNarrowed(dst, src rows, n, cols int) {
	narrowed := k.outQueue.Alloc()
	k.Cast(narrowed, src.first, aicore.Count(n*src.stride))
	k.outQueue.Enqueue(narrowed)

	src.first = k.outQueue.Dequeue()
	whole := cols / halfBlock * halfBlock
	k.copyBlocks(dst, src, n, whole)
	if whole < cols {
		k.copyByScalar(dst, src, n, whole, cols)
	}
	k.outQueue.Free(src.first)
}
