package aicore

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/x448/float16"

	"github.com/opdiff/opdiff/tensor"
)

// A Core is what a kernel runs on. Its methods are the instructions.
// They take effect in program order, except that a write can overtake a store that it has not waited for.
type Core struct {
	device       *Device
	ctx          context.Context
	index, cores int

	order
	mask   *mask
	races  races
	stores stores

	profile  *Profile
	phase    string
	phaseBit uint64
}

// Index returns the core's number, from 0.
func (c *Core) Index() int { return c.index }

// Cores returns how many cores the launch has.
func (c *Core) Cores() int { return c.cores }

// Phase names what the kernel does next, for reports and the profile.
func (c *Core) Phase(name string) {
	if err := c.ctx.Err(); err != nil {
		panic(abort{err})
	}
	i := slices.Index(c.profile.Phases, name)
	if i < 0 {
		i, c.profile.Phases = len(c.profile.Phases), append(c.profile.Phases, name)
	}
	c.phase, c.phaseBit = name, 1<<i
}

func (c *Core) start(index int) {
	c.index, c.mask, c.stores = index, &c.device.masks[index], stores{}
	c.order.restart()
	c.Phase("start")
	for _, m := range c.device.memories[UB:] {
		m.reset(index)
	}
}

// Alloc places a buffer of size bytes in a local memory, at the next whole block.
func (c *Core) Alloc(space Space, name string, dtype tensor.DType, size int) Tensor {
	m := c.device.memories[space]
	m.top = (m.top + Block - 1) / Block * Block
	if size < 0 || m.top+size > space.Capacity() {
		c.raise("%s of %d bytes does not fit at %s offset %d", name, size, space, m.top)
	}
	return m.alloc(name, size).As(dtype)
}

// Join names the memory from the start of one buffer to the end of another,
// for a phase that uses them as one.
func (c *Core) Join(name string, first, last Tensor) Tensor {
	m := first.buffer.memory
	first.buffer = &buffer{name: name, memory: m, start: first.buffer.start, end: last.buffer.end}
	m.buffers = append(m.buffers, first.buffer)
	return first
}

// Get reads one f16 or f32 element of GM or UB on the scalar pipe.
func (c *Core) Get(t Tensor) float32 {
	data := c.scalar(t, false)
	if t.elem == f16 {
		return float16.Frombits(view[uint16](data)[0]).Float32()
	}
	return view[float32](data)[0]
}

// GetInt is Get for an i32.
func (c *Core) GetInt(t Tensor) int { return int(view[int32](c.scalar(t, false))[0]) }

// Set writes one f16 or f32 element of GM or UB on the scalar pipe.
func (c *Core) Set(t Tensor, x float32) {
	data := c.scalar(t, true)
	if t.elem == f16 {
		view[uint16](data)[0] = float16.Fromfloat32(x).Bits()
	} else {
		view[float32](data)[0] = x
	}
}

func (c *Core) scalar(t Tensor, write bool) []byte {
	if t.space() > UB {
		c.raise("the scalar pipe cannot reach %s", t.space())
	}
	c.profile.Pipes[S].Instructions++
	return c.access(S, t, t.elem.size(), write)
}

// access returns the size bytes at t. Every instruction reaches memory through it.
func (c *Core) access(pipe Pipe, t Tensor, size int, write bool) []byte {
	b, end := t.buffer, t.addr+size
	m := b.memory
	if t.addr < 0 || size < 0 || end > m.live {
		c.reach(t, size, write)
	}
	if write {
		b.writes |= c.phaseBit
		c.profile.Pipes[pipe].BytesWritten += size
	} else {
		b.reads |= c.phaseBit
		c.profile.Pipes[pipe].BytesRead += size
	}
	if m.shadow != nil {
		c.sanitize(pipe, t, size, write)
	}
	if len(c.stores.overtaken) > 0 {
		c.stores.land()
	}
	if pipe == MTE3 {
		c.noteStore(m.data[t.addr:end], t.addr, write)
	} else if write && m.space == UB && t.addr < c.stores.end && c.stores.start < end {
		c.overtakeStores(pipe, t.addr, end)
	}
	return m.data[t.addr:end]
}

func (c *Core) reach(t Tensor, size int, write bool) {
	m := t.buffer.memory
	if t.addr < 0 || size < 0 || t.addr+size > len(m.data) {
		message := fmt.Sprintf("%s, outside %s", describeAccess(t, size, write), m.space)
		c.report(OutOfBounds, t, "%s", message)
		c.raise("%s", message)
	}
	m.extend(t.addr + size)
}

// An abort unwinds the kernel to Launch.
type abort struct{ err error }

func (c *Core) raise(format string, args ...any) {
	panic(abort{&Exception{c.index, c.phase, fmt.Sprintf(format, args...)}})
}

// races draws which unfenced reads meet a write, from the seed and the launch alone.
type races struct {
	source *rand.PCG
	rate   float64
}

func newRaces(config Config, launch uint64) races {
	return races{rand.NewPCG(config.Seed, launch*0x9e3779b97f4a7c15), config.RaceRate}
}

func (r races) strikes() bool { return math.Ldexp(float64(r.source.Uint64()>>11), -53) < r.rate }
