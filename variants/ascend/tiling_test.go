package ascend

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/tensor"
)

func sizes(dk, dv, hv int) *deltarule.Inputs {
	return &deltarule.Inputs{SeqLens: []int{100}, Tokens: 100, Hqk: 1, Hv: hv, Dk: dk, Dv: dv, Scale: 0.5}
}

// The two rows for Dk = 80 with Dv = 32 are figures from device logs.
func TestGoldenTilings(t *testing.T) {
	for _, c := range []struct {
		design                           *design
		dk, dv, hv                       int
		key, step, scratch, queue, cores int
	}{
		{fourBuckets, 80, 32, 2, 1, 80, 125312, 12800, 2},
		{threeBuckets, 80, 32, 2, 1, 96, 153088, 18432, 2},
		{fourBuckets, 80, 256, 1, 1, 80, 125312, 12800, 4},
		{fourBuckets, 1, 1, 1, 0, 64, 99584, 8192, 1},
		{fourBuckets, 81, 80, 9, 2, 96, 153088, 18432, 8},
		{fourBuckets, 97, 128, 1, 3, 128, 214784, 32768, 1},
		{threeBuckets, 128, 128, 1, 2, 128, 214784, 32768, 1},
		{fourBuckets, 144, 128, 1, 2, 112, 213888, 32256, 2},
		{fourBuckets, 160, 128, 1, 2, 96, 210944, 30720, 2},
		{threeBuckets, 192, 128, 1, 1, 80, 219392, 30720, 2},
		{fourBuckets, 256, 128, 1, 2, 48, 224000, 24576, 3},
		{exactWidths, 64, 32, 1, 1, 64, 99584, 8192, 1},
		{exactWidths, 80, 32, 1, 0, 80, 125312, 12800, 1},
		{exactWidths, 128, 32, 1, 2, 128, 214784, 32768, 1},
		{baseline, 32, 32, 2, 0, 32, 66560, 4096, 2},
		{baseline, 64, 64, 8, 0, 64, 99328, 8192, 8},
		{baseline, 80, 32, 2, 0, 32, 91264, 5120, 2},
		{baseline, 128, 128, 16, 0, 128, 214528, 32768, 8},
		{baseline, 128, 256, 1, 0, 128, 214528, 32768, 2},
		{baseline, 128, 256, 16, 0, 112, 214528, 28672, 8},
	} {
		got, err := c.design.tile(sizes(c.dk, c.dv, c.hv))
		if err != nil || [5]int{got.Key, got.VStep, got.ScratchBytes, got.QueueBytes, got.BlockDim} != [5]int{c.key, c.step, c.scratch, c.queue, c.cores} {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
}

func TestTooWideAKeyIsRefused(t *testing.T) {
	for _, c := range []struct {
		design     *design
		hv, widest int
	}{{baseline, 1, 384}, {baseline, 8, 352}, {fourBuckets, 8, 384}} {
		_, fits := c.design.tile(sizes(c.widest, 128, c.hv))
		if _, err := c.design.tile(sizes(c.widest+1, 128, c.hv)); fits != nil || !errors.Is(err, op.ErrUnsupported) {
			t.Errorf("%+v: got %v, and then %v", c, fits, err)
		}
	}
}

func TestRecordAndWorkspace(t *testing.T) {
	tiling, _ := fourBuckets.tile(sizes(80, 33, 3))
	want := []int{8, 262144, 262144 - 12800, 100, 1, 80, 3, 33, 64, 2, 1, 28, 0, int(math.Float32bits(0.5)), 80, 0}
	if got := tensor.Values[int](tiling.record.tensor()); !slices.Equal(got, want) || binary.Size(tiling.record) != 64 || tiling.WorkspaceBytes != 32<<20 {
		t.Errorf("got %v and %+v", got, tiling)
	}
	if large, _ := fourBuckets.tile(sizes(128, 129, 512)); large.WorkspaceBytes != 4*512*128*136+8*131072 {
		t.Errorf("got %+v", large)
	}
}

func TestScalarExp(t *testing.T) {
	for x := float32(-87); x <= 1; x += 0.01 {
		if off := math.Abs(float64(scalarExp(x))/math.Exp(float64(x)) - 1); off > 4e-7*max(1.5, -2*float64(x)) {
			t.Fatalf("exp(%v) is off by %.2g", x, off)
		}
	}
	if got := scalarExp(-89); got != 0 {
		t.Errorf("exp(-89) is %v", got)
	}
}
