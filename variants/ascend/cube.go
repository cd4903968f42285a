package ascend

import "github.com/opdiff/opdiff/variants/aicore"

// cubeChunk is the fast path: a full chunk, with K, V and the state all padded to width.
func (k *kernel) cubeChunk(c chunk, t tile) {
	k.cubeScores(c)
	k.invert(c)
	k.clearAbove(k.scores, c, 1)
	k.cubeAttention(c)
	k.cubeWeights()
	k.cubeCorrect(c, t)
	k.cubeOutput(c)
	k.storeOutput(c, t)
	k.cubeUpdate(c)
	k.storeState(c, t)
}

func square(t aicore.Tensor) matrix { return dense(t, chunkSize, chunkSize) }

// perToken is a matrix with one padded row for each token.
func (k *kernel) perToken(t aicore.Tensor) matrix { return dense(t, chunkSize, k.width) }

func (k *kernel) cubeScores(c chunk) {
	k.Phase("scores")
	all := aicore.Count(chunkSize * chunkSize)
	k.multiply(k.perToken(k.keyBeta), k.perToken(k.keys).transpose(), twoTerms, false)
	k.readProduct(square(k.scores), k.values)
	k.Mul(k.scores, k.scores, k.decay, all)
	k.Muls(k.scores, k.scores, -1, all)
	k.clearAbove(k.scores, c, 0)
}

// cubeAttention turns D into P.
func (k *kernel) cubeAttention(c chunk) {
	k.Phase("attention")
	k.loadPaddedRows(k.attn, k.values, k.gm.query, c)
	k.Muls(k.attn, k.attn, k.scale, aicore.Count(chunkSize*k.width))
	k.multiply(k.perToken(k.attn), k.perToken(k.keys).transpose(), twoTerms, false)
	k.readProduct(square(k.attn), k.values)
	k.Mul(k.decay, k.decay, k.attn, aicore.Count(chunkSize*chunkSize))
	k.clearAbove(k.decay, c, 1)
}

// cubeWeights forms −W in place of K.
func (k *kernel) cubeWeights() {
	k.Phase("weights")
	k.scaleRows(k.keyBeta, k.keyBeta, chunkSize, k.width, k.elementOf(k.expGate))
	k.multiply(square(k.scores), k.perToken(k.keyBeta), twoTerms, false)
	k.readProduct(k.perToken(k.keys), k.values)
	k.Muls(k.keys, k.keys, -1, aicore.Count(chunkSize*k.width))
}

// cubeCorrect forms Vn in place of V. Its first product waits in L0C while the state takes T's place.
func (k *kernel) cubeCorrect(c chunk, t tile) {
	k.loadValues(c, t)
	k.multiply(square(k.scores), k.perToken(k.values), twoTerms, false)
	k.loadState(c, t)
	k.Phase("correct")
	k.multiply(k.perToken(k.keys), dense(k.state, k.width, k.width), twoTerms, true)
	k.readProduct(k.perToken(k.values), k.attn)
}

func (k *kernel) cubeOutput(c chunk) {
	k.Phase("output")
	query := k.keyBeta
	k.loadPaddedRows(query, k.attn, k.gm.query, c)
	k.scaleRows(query, query, chunkSize, k.width, func(i int) float32 { return k.scale * k.Get(k.expGate.At(i)) })
	k.multiply(k.perToken(query), dense(k.state, k.width, k.width), twoTerms, false)
	k.multiply(square(k.decay), k.perToken(k.values), twoTerms, true)
	k.readProduct(k.perToken(k.attn), query)
}

func (k *kernel) cubeUpdate(c chunk) {
	k.Phase("update")
	remaining, tokens := k.products, aicore.Count(chunkSize)
	k.Muls(remaining, k.gateSum, -1, tokens)
	k.Adds(remaining, remaining, k.Get(k.gateSum.At(chunkSize-1)), tokens)
	k.Exp(remaining, remaining, tokens)
	k.loadPaddedRows(k.keys, k.attn, k.gm.key, c)
	k.scaleRows(k.keys, k.keys, chunkSize, k.width, k.elementOf(remaining))
	k.Muls(k.state, k.state, k.Get(k.expGate.At(chunkSize-1)), aicore.Count(k.width*k.width))

	part := k.cube.updateRows
	for d := 0; d < k.width; d += part {
		keys := matrix{rows: rows{k.keys.At(d), k.width}, height: chunkSize, width: part}
		k.multiply(keys.transpose(), k.perToken(k.values), twoTerms, false)
		k.addProduct(dense(k.state.At(d*k.width), part, k.width), k.cube.updateVia)
	}
}
