package ascend

import (
	"github.com/opdiff/opdiff/tensor"
	"github.com/opdiff/opdiff/variants/aicore"
)

// Per chunk of 64 tokens, with G the running sum of g and S the transposed state:
//
//	D = exp(Gᵢ − Gⱼ)                    A = −(K·beta) Kᵀ ∘ D, below the diagonal
//	T = (I − A)⁻¹                       P = scale·Q Kᵀ ∘ D, on and below it
//	W = T (K·beta·exp G)                Vn = T (V·beta) − W S
//	out = (scale·Q·exp G) S + P Vn      S = exp(G last)·S + (K·exp(G last − G))ᵀ Vn
//
// Between steps, all of UB belongs to the Vector pipe: a step that uses another
// pipe waits for that one first, and has it wait afterwards.

// A kernel is one core's part of a launch.
type kernel struct {
	*aicore.Core
	Build
	gm arguments

	seqs, hqk, hv, dk, dv int
	hasG                  bool
	scale                 float32
	width                 int // that this kernel's Cube path is compiled for, or 0

	layout
	scratch
	outQueue *aicore.Queue // f16, on its way to GM
	cube     cubeMemory
}

func newKernel(c *aicore.Core, build Build, key int, gm arguments) *kernel {
	r := readRecord(c, gm.tiling)
	k := &kernel{
		Core: c, Build: build, gm: gm, width: build.design.widths[key],
		seqs: int(r.B), hqk: int(r.Hqk), hv: int(r.Hv), dk: int(r.Dk), dv: int(r.Dv), hasG: r.HasGamma != 0, scale: r.Scale,
	}
	k.layout = build.design.layout(k.dk, k.dv, k.hv, int(r.VStep))
	k.outQueue = c.NewQueue("outQueue", aicore.V, aicore.MTE3, tensor.F16, 1, k.queueBytes())
	k.scratch = k.carve(func(name string, floats int) aicore.Tensor { return c.Alloc(aicore.UB, name, tensor.F32, 4*floats) })
	if k.width > 0 {
		k.allocateCube()
	}
	return k
}

// A chunk is up to 64 tokens of one head.
type chunk struct {
	seq, head     int
	start, length int // in the packed tokens
	first, last   bool
}

// A tile is a run of value columns.
type tile struct{ start, width int }

// run walks every work item, as all cores do, and takes this core's run of them.
func (k *kernel) run() {
	items := k.tilesByItem()
	total := 0
	for seq := range k.seqs {
		total += k.GetInt(k.gm.lengths.At(seq)) * k.hv * len(items)
	}
	target, owner, load, start := ceilDiv(total, k.Cores()), 0, 0, 0
	for seq := range k.seqs {
		length := k.GetInt(k.gm.lengths.At(seq))
		for head := range k.hv {
			for _, tiles := range items {
				if owner == k.Index() {
					k.runItem(seq, head, start, length, tiles)
				}
				// Empty sequences weigh nothing, so some may be left when the last core is full.
				if load += length; load >= target {
					owner, load = min(owner+1, k.Cores()-1), 0
				}
			}
		}
		start += length
	}
}

// tilesByItem splits one head into work items. A tile on its own redoes all the work on K.
func (k *kernel) tilesByItem() (items [][]tile) {
	var tiles []tile
	for start := 0; start < k.dv; start += k.vStep {
		tiles = append(tiles, tile{start, min(k.vStep, k.dv-start)})
	}
	if !k.design.slabs && k.Cores() <= k.hv {
		return [][]tile{tiles}
	}
	for i := range tiles {
		items = append(items, tiles[i:i+1])
	}
	return items
}

func (k *kernel) runItem(seq, head, start, length int, tiles []tile) {
	if length == 0 {
		for _, t := range tiles {
			empty := chunk{seq: seq, head: head, first: true, last: true}
			k.loadState(empty, t)
			k.storeState(empty, t)
		}
	}
	for done := 0; done < length; done += chunkSize {
		c := chunk{seq, head, start + done, min(chunkSize, length-done), done == 0, done+chunkSize >= length}
		k.loadGates(c)
		k.loadBeta(c)
		k.loadKeys(c)
		k.formDecay(c)
		if c.length == chunkSize && k.dk <= k.width && k.vStep == k.width {
			k.cubeChunk(c, tiles[0])
		} else {
			k.vectorChunk(c, tiles)
		}
	}
}

// keyRows returns the chunk's first row of q or k in GM, and the stride to the next.
func (k *kernel) keyRows(t aicore.Tensor, c chunk) (first aicore.Tensor, stride int) {
	return t.At((c.start*k.hqk + c.head/(k.hv/k.hqk)) * k.dk), k.hqk * k.dk
}

// valueRows is keyRows for a tile of v or of the output.
func (k *kernel) valueRows(t aicore.Tensor, c chunk, columns tile) (first aicore.Tensor, stride int) {
	return t.At((c.start*k.hv+c.head)*k.dv + columns.start), k.hv * k.dv
}

// scaleRows sets each row of dst to that of src, times its own factor.
func (k *kernel) scaleRows(dst, src aicore.Tensor, rows, width int, factor func(row int) float32) {
	k.Fence(aicore.V, aicore.S)
	for i := range rows {
		k.Muls(dst.At(i*width), src.At(i*width), factor(i), aicore.Count(width))
	}
}

// clearAbove zeroes a chunk's square matrix from the given diagonal on; 0 is the main one.
func (k *kernel) clearAbove(matrix aicore.Tensor, c chunk, diagonal int) {
	for i := range c.length - diagonal {
		k.Duplicate(matrix.At(i*chunkSize+i+diagonal), 0, aicore.Count(c.length-i-diagonal))
	}
}
