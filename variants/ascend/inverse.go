package ascend

import "github.com/opdiff/opdiff/variants/aicore"

// invert turns A into T = (I − A)⁻¹, in place.
func (k *kernel) invert(c chunk) {
	k.Phase("inverse")
	blocked := k.width > 0 && c.length == chunkSize && k.vStep >= k.width
	if !k.has(staleInverse) {
		blocked = blocked && k.dk <= k.width
	}
	if blocked {
		k.invertByBlocks()
	} else {
		k.invertByRows(c)
	}
	k.setDiagonal(rows{k.scores, chunkSize}, c.length)
}

func (k *kernel) setDiagonal(matrix rows, n int) {
	k.Fence(aicore.V, aicore.S)
	for i := range n {
		k.Set(matrix.at(i, i), 1)
	}
	k.Fence(aicore.S, aicore.V)
}

// invertByRows is forward substitution. It touches nothing on or above the diagonal.
func (k *kernel) invertByRows(c chunk) {
	matrix := rows{k.scores, chunkSize}
	for i := 1; i < c.length; i++ {
		k.Muls(k.delta, matrix.at(i, 0), 1, aicore.Count(i))
		k.Fence(aicore.V, aicore.S)
		for j := 1; j < i; j++ {
			k.Axpy(matrix.at(i, 0), matrix.at(j, 0), k.Get(k.delta.At(j)), aicore.Count(j))
		}
	}
}

// invertByBlocks inverts the four diagonal fractals on the Vector unit, and
// merges them on the Cube. It counts on zeros above the diagonal.
func (k *kernel) invertByBlocks() {
	for corner := 0; corner < chunkSize; corner += aicore.Fractal {
		k.invertFractal(rows{k.scores.At(corner*chunkSize + corner), chunkSize})
	}
	for size := aicore.Fractal; size < chunkSize; size *= 2 {
		for corner := 0; corner < chunkSize; corner += 2 * size {
			k.merge(rows{k.scores.At(corner*chunkSize + corner), chunkSize}, size)
		}
	}
}

func (k *kernel) invertFractal(block rows) {
	const n = aicore.Fractal
	inverse := rows{k.values, n}
	k.Duplicate(inverse.first, 0, aicore.Count(n*n))
	k.setDiagonal(inverse, n)
	for j := range n - 1 {
		for i := j + 1; i < n; i++ {
			k.Axpy(inverse.at(i, 0), inverse.at(j, 0), k.Get(block.at(i, j)), aicore.Count(n))
		}
	}
	k.copyColumns(block, inverse, n, n)
}

// merge completes the inverse of a block whose two diagonal quarters are inverted: U10 = U11 (A10 U00).
func (k *kernel) merge(block rows, size int) {
	piece := func(i int) matrix { return dense(k.values.At(i*size*size), size, size) }
	quarter := func(i, j int) rows { return rows{block.at(i*size, j*size), block.stride} }
	u00, a10, u11, partial, product := piece(0), piece(1), piece(2), piece(3), piece(1)
	if k.has(scratchOverrun) {
		product = piece(4)
	}
	k.copyColumns(u00.rows, quarter(0, 0), size, size)
	k.copyColumns(a10.rows, quarter(1, 0), size, size)
	k.copyColumns(u11.rows, quarter(1, 1), size, size)

	k.multiply(a10, u00, fourTerms, false)
	k.readProduct(partial, k.attn)
	k.multiply(u11, partial, fourTerms, false)
	k.readProduct(product, k.attn)
	k.copyColumns(quarter(1, 0), product.rows, size, size)
}

// copyColumns copies up to a repeat of f32 from each of n rows.
func (k *kernel) copyColumns(dst, src rows, n, cols int) {
	k.SetMask(cols)
	k.Muls(dst.first, src.first, 1, aicore.Repeats(uint8(n), uint8(dst.stride/wordBlock), uint8(src.stride/wordBlock)))
	k.ResetMask()
}
