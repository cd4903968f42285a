package aicore

import (
	"testing"

	"github.com/opdiff/opdiff/tensor"
)

// A bench is written tensors of 64 floats: one in GM, and two in UB.
type bench struct {
	*Core
	gm, x, y Tensor
}

func sanitize(t *testing.T, cores int, kernel func(bench)) []Report {
	t.Helper()
	d := NewDevice(Config{Sanitize: true})
	gm := d.Upload("gm", tensor.New(tensor.F32, 64))
	profile, err := d.Launch(t.Context(), cores, func(c *Core) {
		b := bench{c, gm, counting(c, "x", tensor.F32, 64), counting(c, "y", tensor.F32, 64)}
		c.Phase("trial")
		kernel(b)
	})
	if err != nil {
		t.Fatal(err)
	}
	return profile.Reports
}

func TestEachMistakeIsNamedOnceWithItsBufferAndPhase(t *testing.T) {
	all := Count(64)
	for name, c := range map[string]struct {
		mistake Mistake
		buffer  string
		cores   int
		kernel  func(bench)
	}{
		"past a tensor":     {OutOfBounds, "gm", 1, func(b bench) { b.Copy(b.gm.At(1), b.x, 64) }},
		"before a tensor":   {OutOfBounds, "gm", 1, func(b bench) { b.Set(b.gm.At(-1), 0) }},
		"past a buffer":     {OutsideBuffer, "x", 2, func(b bench) { b.Duplicate(b.x, 0, Count(65)) }},
		"unwritten UB":      {Unwritten, "z", 2, func(b bench) { b.Exp(b.x, b.Alloc(UB, "z", tensor.F32, 256), all) }},
		"unwritten sum":     {Unwritten, "z", 1, func(b bench) { b.Axpy(b.Alloc(UB, "z", tensor.F32, 256), b.x, 1, all) }},
		"unwritten GM":      {Unwritten, "z", 1, func(b bench) { b.Get(b.device.Alloc("z", tensor.F32, 1)) }},
		"shifted operand":   {Overlap, "x", 1, func(b bench) { b.Add(b.x.At(8), b.y, b.x, Count(16)) }},
		"across repeats":    {Overlap, "x", 1, func(b bench) { b.SetMask(8); b.Exp(b.x.At(8), b.x, Repeats(4, 1, 1)) }},
		"cast in place":     {Overlap, "x", 1, func(b bench) { b.Cast(b.x, b.x.As(tensor.F16), all) }},
		"stub":              {Unsupported, "x", 1, func(b bench) { b.CopyPad(b.x, b.gm, 1, 5, 5, 8) }},
		"read after load":   {MissingFence, "x", 1, func(b bench) { b.Copy(b.x, b.gm, 64); b.Exp(b.y, b.x, all) }},
		"load after read":   {MissingFence, "x", 1, func(b bench) { b.Exp(b.y, b.x, all); b.Copy(b.x, b.gm, 64) }},
		"write after write": {MissingFence, "x", 1, func(b bench) { b.Duplicate(b.x, 0, all); b.Copy(b.x, b.gm, 64) }},
		"scalar to vector":  {MissingFence, "x", 1, func(b bench) { b.Set(b.x, 1); b.Exp(b.y, b.x, all) }},
		"the wrong pipe":    {MissingFence, "x", 1, func(b bench) { b.Copy(b.x, b.gm, 64); b.Fence(MTE2, MTE3); b.Exp(b.y, b.x, all) }},
		"a flag too early": {MissingFence, "x", 1, func(b bench) {
			b.SetFlag(MTE2, V, 0)
			b.Copy(b.x, b.gm, 64)
			b.WaitFlag(MTE2, V, 0)
			b.Exp(b.y, b.x, all)
		}},
		"a barrier too late": {MissingFence, "sums", 1, func(b bench) { product(b.Core, false) }},
		"two cores write":    {MissingFence, "gm", 2, func(b bench) { b.Copy(b.gm, b.x, 8); b.Barrier() }},
		"one reads, one writes": {MissingFence, "gm", 2, func(b bench) {
			if b.Get(b.gm); b.Index() == 1 {
				b.Set(b.gm, 1)
			}
		}},
	} {
		reports := sanitize(t, c.cores, c.kernel)
		if len(reports) != 1 || reports[0].Mistake != c.mistake || reports[0].Buffer != c.buffer || reports[0].Phase != "trial" {
			t.Errorf("%s: got %v", name, reports)
		}
	}
}

func TestOrderedAccessesAreClean(t *testing.T) {
	all := Count(64)
	for name, kernel := range map[string]func(bench){
		"exact overlap":     func(b bench) { b.Add(b.x, b.x, b.x, all) },
		"interleaved rows":  func(b bench) { b.SetMask(8); b.Exp(b.x.At(8), b.x, Repeats(4, 2, 2)) },
		"different bytes":   func(b bench) { b.Copy(b.x, b.gm, 32); b.Exp(b.y, b.x.At(32), Count(32)) },
		"through a third":   func(b bench) { b.Copy(b.x, b.gm, 64); b.Fence(MTE2, M); b.Fence(M, V); b.Exp(b.y, b.x, all) },
		"by the issuer":     func(b bench) { b.Copy(b.x, b.gm, 64); b.Fence(MTE2, S); b.Exp(b.y, b.x, all) },
		"after scalar read": func(b bench) { b.Muls(b.x, b.x, b.Get(b.x), all) },
		"joined buffers":    func(b bench) { b.Duplicate(b.Join("both", b.x, b.y), 0, Count(128)) },
		"a share per core":  func(b bench) { b.Copy(b.gm.At(8*b.Index()), b.x, 8) },
		"double buffering": func(b bench) {
			q := b.NewQueue("in", MTE2, V, tensor.F32, 2, 256)
			for step := range 6 {
				filling := q.Alloc()
				b.Copy(filling, b.gm, 64)
				if q.Enqueue(filling); step > 0 {
					ready := q.Dequeue()
					b.Add(b.x, b.x, ready, all)
					q.Free(ready)
				}
			}
		},
	} {
		if reports := sanitize(t, Cores, kernel); reports != nil {
			t.Errorf("%s: got %v", name, reports)
		}
	}
}
