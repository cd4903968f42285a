package ascend

import "github.com/opdiff/opdiff/variants/aicore"

// vectorChunk is the baseline's arithmetic, all in f32. The Cube builds fall
// back on it for short chunks, and for a Dk that has no Cube path.
func (k *kernel) vectorChunk(c chunk, tiles []tile) {
	k.vectorScores(c)
	k.invert(c)
	k.vectorAttention(c)
	k.vectorWeights(c)
	for _, t := range tiles {
		k.loadValues(c, t)
		k.mixValues(c)
		k.loadState(c, t)
		k.vectorCorrect(c)
		k.vectorOutput(c)
		k.storeOutput(c, t)
		k.vectorUpdate(c)
		k.storeState(c, t)
	}
}

// vectorScores fills A below the diagonal, and leaves the rest of the buffer as it was.
func (k *kernel) vectorScores(c chunk) {
	k.Phase("scores")
	for i := range c.length {
		for j := range i {
			at := i*chunkSize + j
			k.Set(k.scores.At(at), -k.dot(k.keyBeta.At(i*k.keyWidth), k.keys.At(j*k.keyWidth))*k.Get(k.decay.At(at)))
		}
	}
	k.Fence(aicore.S, aicore.V)
}

// vectorAttention turns D into P.
func (k *kernel) vectorAttention(c chunk) {
	k.Phase("attention")
	cached := c.length*k.keyWidth <= chunkSize*k.vStep
	if cached {
		k.loadPaddedRows(k.attn, k.values, k.gm.query, c)
	}
	for i := range c.length {
		query := k.attn
		if cached {
			query = query.At(i * k.keyWidth)
		} else {
			k.readPaddedRow(query, k.gm.query, c, i)
		}
		k.Muls(query, query, k.scale, aicore.Count(k.keyWidth))
		for j := range i + 1 {
			at := k.decay.At(i*chunkSize + j)
			k.Set(at, k.dot(query, k.keys.At(j*k.keyWidth))*k.Get(at))
		}
	}
	k.Fence(aicore.S, aicore.V)
}

// dot multiplies two rows. The unit sums each full repeat, and the scalar pipe all the rest.
func (k *kernel) dot(a, b aicore.Tensor) (sum float32) {
	const repeat = 64
	groups := k.keyLanes / repeat
	k.Mul(k.products, a, b, aicore.Count(k.keyLanes))
	for g := range groups {
		k.ReduceSum(k.delta.At(g), k.products.At(g*repeat))
	}
	k.Fence(aicore.V, aicore.S)
	for g := range groups {
		sum += k.Get(k.delta.At(g))
	}
	for d := groups * repeat; d < k.keyLanes; d++ {
		sum += k.Get(k.products.At(d))
	}
	return sum
}

// combine sets dst to the weighted sum of a matrix's first n rows.
func (k *kernel) combine(dst aicore.Tensor, matrix rows, n int, weight func(row int) float32) {
	row := aicore.Count(matrix.stride)
	k.Duplicate(dst, 0, row)
	for j := range n {
		k.Axpy(dst, matrix.at(j, 0), weight(j), row)
	}
}

// vectorWeights forms W in place of K.
func (k *kernel) vectorWeights(c chunk) {
	k.Phase("weights")
	k.scaleRows(k.keyBeta, k.keyBeta, c.length, k.keyWidth, k.elementOf(k.expGate))
	for i := range c.length {
		k.combine(k.keys.At(i*k.keyWidth), rows{k.keyBeta, k.keyWidth}, i+1, k.elementOf(k.scores.At(i*chunkSize)))
	}
}

// mixValues forms T (V·beta) in attn, before the state takes T's place.
func (k *kernel) mixValues(c chunk) {
	for i := range c.length {
		k.combine(k.attn.At(i*k.vStep), rows{k.values, k.vStep}, i+1, k.elementOf(k.scores.At(i*chunkSize)))
	}
}

// vectorCorrect forms Vn in place of V.
func (k *kernel) vectorCorrect(c chunk) {
	k.Phase("correct")
	k.Fence(aicore.V, aicore.S)
	for i := range c.length {
		k.combine(k.delta, rows{k.state, k.vStep}, k.dk, k.elementOf(k.keys.At(i*k.keyWidth)))
		k.Sub(k.values.At(i*k.vStep), k.attn.At(i*k.vStep), k.delta, aicore.Count(k.vStep))
	}
}

// vectorOutput reads q straight from GM, as UB has no room left for it.
func (k *kernel) vectorOutput(c chunk) {
	k.Phase("output")
	query, stride := k.keyRows(k.gm.query, c)
	for i := range c.length {
		out, decayed := k.attn.At(i*k.vStep), k.Get(k.expGate.At(i))
		k.combine(out, rows{k.state, k.vStep}, k.dk, func(d int) float32 { return k.Get(query.At(i*stride+d)) * k.scale * decayed })
		k.combine(k.delta, rows{k.values, k.vStep}, i+1, k.elementOf(k.decay.At(i*chunkSize)))
		k.Add(out, out, k.delta, aicore.Count(k.vStep))
	}
}

func (k *kernel) vectorUpdate(c chunk) {
	k.Phase("update")
	key, stride := k.keyRows(k.gm.key, c)
	k.Muls(k.state, k.state, k.Get(k.expGate.At(c.length-1)), aicore.Count(k.dk*k.vStep))
	total := k.Get(k.gateSum.At(c.length - 1))
	for i := range c.length {
		remaining := scalarExp(total - k.Get(k.gateSum.At(i)))
		for d := range k.dk {
			k.Axpy(k.state.At(d*k.vStep), k.values.At(i*k.vStep), k.Get(key.At(i*stride+d))*remaining, aicore.Count(k.vStep))
		}
	}
}
