package aicore

import (
	"context"

	"github.com/opdiff/opdiff/tensor"
)

// A Probe is the test of one DMA instruction: fill the destination, copy, and read it back.
type Probe struct {
	Instruction, Path string
	// Of the elements Sent, some Arrived, and some are Untouched: they still hold the fill.
	Sent, Arrived, Untouched int
}

// Passed reports whether every element arrived.
func (p Probe) Passed() bool { return p.Arrived == p.Sent }

const (
	probeSide = Fractal
	probeSize = probeSide * probeSide
	probeFill = -1 // the elements sent are 1, 2, 3 and so on
)

// ProbeDMA tries each instruction that moves data on its own. The scalar pipe
// does the filling and the reading, so that one instruction cannot hide another.
func ProbeDMA(ctx context.Context, d *Device) (probes []Probe, err error) {
	plain := func(c *Core, dst, src Tensor) { c.Copy(dst, src, probeSize) }
	strided := func(c *Core, dst, src Tensor) { c.CopyStrided(dst, src, Stride{Rows: probeSide, Blocks: 1}) }
	padded := func(c *Core, dst, src Tensor) { c.CopyPad(dst, src, probeSide, probeSide, probeSide, probeSide) }
	for _, trial := range []struct {
		instruction, path string
		from, to          Space
		copy              func(c *Core, dst, src Tensor)
	}{
		{"DataCopy", "GM to UB", GM, UB, plain},
		{"DataCopy", "UB to GM", UB, GM, plain},
		{"DataCopy", "UB to UB", UB, UB, plain},
		{"DataCopy, strided", "GM to UB", GM, UB, strided},
		{"DataCopy, strided", "UB to GM", UB, GM, strided},
		{"DataCopyPad", "GM to UB", GM, UB, padded},
		{"DataCopyPad", "UB to GM", UB, GM, padded},
		{"DataCopy, LoadData", "GM to L1, L0A, L0C and UB", GM, UB, throughCube(false)},
		{"DataCopy, LoadData", "GM to L1, L0B, L0C and UB", GM, UB, throughCube(true)},
	} {
		probe := Probe{Instruction: trial.instruction, Path: trial.path, Sent: probeSize}
		d.Reset()
		if _, err := d.Launch(ctx, 1, func(c *Core) {
			src := probeMatrix(c, trial.from, "source", func(i int) float32 { return float32(i + 1) })
			dst := probeMatrix(c, trial.to, "destination", func(int) float32 { return probeFill })
			trial.copy(c, dst, src)
			c.Barrier()
			for i := range probeSize {
				switch c.Get(dst.At(i)) {
				case float32(i + 1):
					probe.Arrived++
				case probeFill:
					probe.Untouched++
				}
			}
		}); err != nil {
			return probes, err
		}
		probes = append(probes, probe)
	}
	return probes, nil
}

func probeMatrix(c *Core, space Space, name string, element func(int) float32) (t Tensor) {
	if space == GM {
		t = c.device.Alloc(name, tensor.F16, probeSize)
	} else {
		t = c.Alloc(space, name, tensor.F16, 2*probeSize)
	}
	for i := range probeSize {
		c.Set(t.At(i), element(i))
	}
	c.Barrier()
	return t
}

// throughCube copies by multiplying with the identity, as nothing else can read L1 or L0.
func throughCube(onRight bool) func(c *Core, dst, src Tensor) {
	return func(c *Core, dst, src Tensor) {
		operands := []Tensor{src, probeMatrix(c, GM, "identity", func(i int) float32 { return float32(1 - min(i%(probeSide+1), 1)) })}
		if onRight {
			operands[0], operands[1] = operands[1], operands[0]
		}
		for i, space := range []Space{L0A, L0B} {
			staged, loaded := c.Alloc(L1, "staged", tensor.F16, 2*probeSize), c.Alloc(space, "loaded", tensor.F16, 2*probeSize)
			c.CopyToFractals(staged, operands[i], probeSide, probeSide)
			c.Fence(MTE2, MTE1)
			c.LoadData(loaded, staged, probeSide, probeSide, false)
			operands[i] = loaded
		}
		sums, wide := c.Alloc(L0C, "sums", tensor.F32, 4*probeSize), c.Alloc(UB, "wide", tensor.F32, 4*probeSize)
		c.Fence(MTE1, M)
		c.Mmad(sums, operands[0], operands[1], probeSide, probeSide, probeSide, false)
		c.Fence(M, V)
		c.ReadBack(wide, sums, probeSide, probeSide)
		c.Cast(dst, wide, Count(probeSize))
	}
}
