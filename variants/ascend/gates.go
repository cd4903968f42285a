package ascend

import (
	"github.com/opdiff/opdiff/tensor"
	"github.com/opdiff/opdiff/variants/aicore"
)

// slabFits reports whether a chunk's values for all heads can come in one copy.
func (k *kernel) slabFits(c chunk, block int) bool {
	n := c.length * k.hv
	return k.design.slabs && n <= chunkSize*k.vStep && n%block == 0
}

// gatherHead copies the chunk's head out of [length, hv] values.
func (k *kernel) gatherHead(dst, src aicore.Tensor, c chunk) {
	k.Fence(aicore.V, aicore.S)
	for i := range c.length {
		k.Set(dst.At(i), k.Get(src.At(i*k.hv+c.head)))
	}
	k.Fence(aicore.S, aicore.V)
}

func (k *kernel) loadSlab(dst, src aicore.Tensor, n int) {
	k.Fence(aicore.V, aicore.MTE2)
	k.Copy(dst, src, n)
	k.Fence(aicore.MTE2, aicore.V)
}

// loadGates forms G, the running sum of g, and its exponential.
func (k *kernel) loadGates(c chunk) {
	k.Phase("gates")
	switch {
	case !k.hasG:
		k.Duplicate(k.gateSum, 0, aicore.Count(c.length))
	case k.slabFits(c, wordBlock):
		k.loadSlab(k.values, k.gm.g.At(c.start*k.hv), c.length*k.hv)
		k.gatherHead(k.gateSum, k.values, c)
		for offset := 1; offset < c.length; offset *= 2 {
			rest := aicore.Count(c.length - offset)
			k.Muls(k.delta, k.gateSum, 1, rest)
			k.Add(k.gateSum.At(offset), k.gateSum.At(offset), k.delta, rest)
		}
	default:
		k.Fence(aicore.V, aicore.S)
		var sum float32
		for i := range c.length {
			sum += k.Get(k.gm.g.At((c.start+i)*k.hv + c.head))
			k.Set(k.gateSum.At(i), sum)
		}
		k.Fence(aicore.S, aicore.V)
	}
	k.Exp(k.expGate, k.gateSum, aicore.Count(c.length))
}

func (k *kernel) loadBeta(c chunk) {
	if !k.betaSlab {
		return
	}
	k.Phase("beta")
	src, n := k.gm.beta.At(c.start*k.hv), c.length*k.hv
	if k.slabFits(c, halfBlock) {
		staging := k.attn.As(tensor.F16)
		if k.has(betaCast) {
			staging = k.values.As(tensor.F16)
		}
		k.loadSlab(staging, src, n)
		k.Cast(k.values, staging, aicore.Count(n))
		src = k.values
	}
	k.gatherHead(k.betas, src, c)
}

// betaOf returns a reader of the chunk's beta, by token.
func (k *kernel) betaOf(c chunk) func(int) float32 {
	if !k.betaSlab {
		return func(i int) float32 { return k.Get(k.gm.beta.At((c.start+i)*k.hv + c.head)) }
	}
	return k.elementOf(k.betas)
}

func (k *kernel) elementOf(t aicore.Tensor) func(int) float32 {
	return func(i int) float32 { return k.Get(t.At(i)) }
}

// formDecay forms D. The baseline lets its upper triangle overflow, and never reads it.
func (k *kernel) formDecay(c chunk) {
	k.Phase("decay")
	row := aicore.Count(c.length)
	k.Muls(k.delta, k.gateSum, -1, row)
	k.Fence(aicore.V, aicore.S)
	for i := range c.length {
		k.Adds(k.decay.At(i*chunkSize), k.delta, k.Get(k.gateSum.At(i)), row)
	}
	if k.design.slabs {
		k.clearAbove(k.decay, c, 1)
	}
	for i := range c.length {
		k.Exp(k.decay.At(i*chunkSize), k.decay.At(i*chunkSize), row)
	}
}

// scalarExp is the scalar pipe's exponential: a Taylor series on a halved argument, squared back.
func scalarExp(x float32) float32 {
	reduced, halvings := max(x, -x), 0
	for ; reduced > 1; halvings++ {
		reduced /= 2
	}
	sum, term := float32(1), float32(1)
	for n := float32(1); n <= 12; n++ {
		term = float32(term * (reduced / n))
		sum += term
	}
	for range halvings {
		sum *= sum
	}
	if x < 0 {
		return 1 / sum
	}
	return sum
}
