package aicore

import (
	"slices"
	"testing"

	"github.com/opdiff/opdiff/tensor"
)

func TestTilesReachL1InFractalOrder(t *testing.T) {
	values := make([]float32, 32*48)
	for i := range values {
		values[i] = float32(i)
	}
	device := NewDevice(Config{Sanitize: true})
	x := device.Upload("x", tensor.Of(tensor.F16, []int{len(values)}, values))
	profile, err := device.Launch(t.Context(), 1, func(c *Core) {
		l1 := c.Alloc(L1, "tile", tensor.F16, 2*16*32)
		held := func() []float32 { return slices.Clone(c.widen(0, l1, 16*32)) }
		want := make([]float32, 16*32)
		for i := range 3 {
			for j := range 17 {
				want[j/16*256+i*16+j%16] = float32(5 + i*48 + j)
			}
		}
		c.CopyTileToFractals(l1, x.At(5), 3, 17, 48)
		if c.Barrier(); !slices.Equal(held(), want) {
			t.Errorf("a tile of ND gives %v", held())
		}
		c.Barrier()
		c.CopyFractals(l1, x.At(256), 16, 32, 32)
		if c.Barrier(); !slices.Equal(held(), slices.Concat(values[256:512], values[768:1024])) {
			t.Errorf("a tile of NZ gives %v", held())
		}
	})
	if err != nil || len(profile.Reports) > 0 {
		t.Error(err, profile.Reports)
	}
}
