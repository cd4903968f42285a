package aicore

import (
	"testing"

	"github.com/opdiff/opdiff/tensor"
)

func TestAWriteOvertakesAStoreThatItHasNotWaitedFor(t *testing.T) {
	overwrite := func(b bench) { b.Duplicate(b.x.At(1), 9, Count(2)) }
	for name, c := range map[string]struct {
		after func(bench)
		want  []float32
	}{
		"the Vector pipe":    {overwrite, []float32{0, 9, 9, 3}},
		"the scalar pipe":    {func(b bench) { b.Set(b.x, 9) }, []float32{9, 1, 2, 3}},
		"a load":             {func(b bench) { b.Copy(b.x, b.gm.At(8), 8) }, []float32{0, 0, 0, 0}},
		"another pipe waits": {func(b bench) { b.Fence(MTE3, MTE2); overwrite(b) }, []float32{0, 9, 9, 3}},
		"an event too late":  {func(b bench) { overwrite(b); b.Fence(MTE3, V); b.Duplicate(b.x, 7, Count(8)) }, []float32{0, 9, 9, 3}},
		"the reverse event":  {func(b bench) { b.Fence(MTE3, V); overwrite(b) }, []float32{0, 1, 2, 3}},
		"by the issuer":      {func(b bench) { b.Fence(MTE3, S); overwrite(b) }, []float32{0, 1, 2, 3}},
		"other bytes":        {func(b bench) { b.Duplicate(b.x.At(8), 9, Count(8)) }, []float32{0, 1, 2, 3}},
		"long finished": {func(b bench) {
			b.CopyStrided(b.gm.At(8), b.x.At(8), Stride{Rows: storesInFlight, Blocks: 1})
			overwrite(b)
		}, []float32{0, 1, 2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			d := NewDevice(Config{})
			gm := d.Upload("gm", tensor.New(tensor.F32, 128))
			if _, err := d.Launch(t.Context(), 1, func(core *Core) {
				b := bench{Core: core, gm: gm, x: counting(core, "x", tensor.F32, 128)}
				b.Copy(gm, b.x, 8)
				c.after(b)
			}); err != nil {
				t.Fatal(err)
			}
			expect(t, tensor.Values[float32](d.Download(gm, 4)), c.want...)
		})
	}
}
