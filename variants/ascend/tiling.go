package ascend

import (
	"encoding/binary"
	"fmt"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/tensor"
	"github.com/opdiff/opdiff/variants/aicore"
)

const (
	leastWorkspace = 32 << 20
	slotBytes      = 64 << 10 // each core has two, through which operands go to the Cube
)

// A Tiling is the host's plan for one launch.
type Tiling struct {
	Key      int `json:"key"`       // which compiled kernel runs
	Width    int `json:"width"`     // the width at which full chunks run on the Cube; 0 if they do not
	KeyWidth int `json:"key_width"` // of a padded row of q or k
	VStep    int `json:"v_step"`    // the width of a V tile
	Tiles    int `json:"tiles"`
	BlockDim int `json:"block_dim"` // cores

	ScratchBytes   int `json:"scratch_bytes"`
	QueueBytes     int `json:"queue_bytes"`
	WorkspaceBytes int `json:"workspace_bytes"`

	record record
}

// A record is the 64 bytes through which the host's plan reaches the cores.
type record struct {
	VectorCoreNum, UBCalSize, UBRestBytes int32
	T, Hqk, Dk, Hv, Dv                    int32
	ChunkSize, NumChunks, B, PadSize      int32
	HasGamma                              int32
	Scale                                 float32
	VStep, Debug                          int32
}

const recordWords = 16

func (r record) tensor() tensor.Tensor {
	t := tensor.New(tensor.I32, recordWords)
	binary.Encode(t.Data, binary.LittleEndian, r) // the sizes agree
	return t
}

func readRecord(c *aicore.Core, at aicore.Tensor) (r record) {
	var data []byte
	for i := range recordWords {
		data = binary.LittleEndian.AppendUint32(data, uint32(c.GetInt(at.At(i))))
	}
	binary.Decode(data, binary.LittleEndian, &r) // the sizes agree
	return r
}

func (d *design) tile(in *deltarule.Inputs) (Tiling, error) {
	l, ok := d.solveStep(in.Dk, in.Dv, in.Hv)
	if !ok {
		return Tiling{}, fmt.Errorf("%w: with dk=%d, not even the narrowest V tile fits in UB", op.ErrUnsupported, in.Dk)
	}
	t := Tiling{KeyWidth: l.keyWidth, VStep: l.vStep, Tiles: ceilDiv(in.Dv, l.vStep), ScratchBytes: l.scratchBytes(), QueueBytes: l.queueBytes()}
	t.Key, t.Width = d.choose(in.Dk)

	seqs, staging := len(in.SeqLens), 0
	switch {
	case d.slabs:
		t.BlockDim = min(aicore.Cores, seqs*in.Hv*t.Tiles)
		staging = 2 * slotBytes * t.BlockDim
	case in.Hv < aicore.Cores:
		t.BlockDim = min(aicore.Cores, in.Hv*t.Tiles)
	default:
		t.BlockDim = aicore.Cores
	}
	t.WorkspaceBytes = max(leastWorkspace, 4*carriedFloats(seqs, in.Hv, in.Dk, in.Dv)+staging)

	t.record = record{
		VectorCoreNum: aicore.Cores, UBCalSize: int32(aicore.UB.Capacity()), UBRestBytes: int32(aicore.UB.Capacity() - t.QueueBytes),
		T: int32(in.Tokens), Hqk: int32(in.Hqk), Dk: int32(in.Dk), Hv: int32(in.Hv), Dv: int32(in.Dv), B: int32(seqs),
		ChunkSize: chunkSize, NumChunks: int32(ceilDiv(in.Tokens, chunkSize)), PadSize: int32(roundUp(in.Tokens, chunkSize) - in.Tokens),
		Scale: in.Scale, VStep: int32(l.vStep),
	}
	if in.G != nil {
		t.record.HasGamma = 1
	}
	return t, nil
}

// solveStep takes the preferred V step, even if it exceeds dv, or else the widest that fits.
func (d *design) solveStep(dk, dv, hv int) (layout, bool) {
	if l := d.layout(dk, dv, hv, d.preferredStep(dk)); l.vStep > 0 && l.fits() {
		return l, true
	}
	for step := roundUp(dv, halfBlock); step > 0; step -= halfBlock {
		if l := d.layout(dk, dv, hv, step); l.fits() {
			return l, true
		}
	}
	return layout{}, false
}

// carriedFloats is the size of the workspace's first part: every state, in f32, between chunks.
func carriedFloats(seqs, hv, dk, dv int) int { return seqs * hv * dk * roundUp(dv, wordBlock) }
