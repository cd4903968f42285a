// Package aicore is a model of the Ascend 310P's AI core, on which kernels are
// written as they are for the device: with addresses, blocks, pipes and events.
//
// Nothing stops a kernel from overrunning a buffer or reading stale memory; it
// just gets the bytes that are there. The sanitizer reports such mistakes.
// docs/aicore.md says which behaviour is recorded, inferred or calibrated.
package aicore

import (
	"cmp"
	"context"
	"fmt"

	"github.com/opdiff/opdiff/tensor"
)

// Cores is the number of cores that a launch can use.
const Cores = 8

// The defaults of a Config.
const (
	DefaultReadAhead = 512
	DefaultRaceRate  = 1.0 / 200 // amplified: about 1.2e-4 gives the recorded share of crashed launches
)

// A Config holds what the record leaves open. The zero Config has the defaults.
type Config struct {
	// Seed picks the junk in memory and, with the launch number, the races.
	Seed uint64
	// ReadAhead is how many elements a vector instruction reads before it writes any.
	ReadAhead int
	// RaceRate is the chance that one read of L0C without a fence meets the Cube's write.
	RaceRate float64
	// Sanitize checks every access. An unfenced read is then reported instead of racing.
	Sanitize bool
}

// A Device is global memory and the cores. It takes one caller at a time.
type Device struct {
	config   Config
	memories [spaces]*memory
	masks    [Cores]mask // they outlive a launch
	launches uint64
	widened  [2][]float32 // Mmad's operands
}

// NewDevice returns a device with nothing allocated.
func NewDevice(config Config) *Device {
	config.ReadAhead = cmp.Or(config.ReadAhead, DefaultReadAhead)
	config.RaceRate = cmp.Or(config.RaceRate, DefaultRaceRate)
	d := &Device{config: config}
	junk := newJunk(config.Seed)
	for space := range spaces {
		d.memories[space] = newMemory(space, junk, config.Sanitize)
	}
	d.Restart()
	return d
}

// Restart puts back what a launch can leave behind on the cores: each mask selects every element again.
func (d *Device) Restart() {
	for i := range d.masks {
		d.masks[i] = firstLanes(mostLanes)
	}
}

// Reset frees all of global memory.
func (d *Device) Reset() { d.memories[GM].reset(0) }

// Alloc returns n elements of global memory, holding junk.
func (d *Device) Alloc(name string, dtype tensor.DType, n int) Tensor {
	const alignment = 512
	gm := d.memories[GM]
	// The gap takes a small overrun silently, as a device's allocator does.
	gm.top = (gm.top/alignment + 2) * alignment
	gm.reserve(gm.top + n*dtype.Size() + alignment)
	return gm.alloc(name, n*dtype.Size()).As(dtype)
}

// Upload allocates global memory and copies t into it.
func (d *Device) Upload(name string, t tensor.Tensor) Tensor {
	dst := d.Alloc(name, t.DType, t.Len())
	d.memories[GM].hostWrite(dst.addr, t.Data)
	return dst
}

// Download copies global memory into a tensor of this shape.
func (d *Device) Download(src Tensor, shape ...int) tensor.Tensor {
	t, gm := tensor.New(src.elem.dtype(), shape...), d.memories[GM]
	gm.extend(src.addr + len(t.Data))
	copy(t.Data, gm.data[src.addr:])
	return t
}

// An Exception ends a launch, as an AI core exception does.
type Exception struct {
	Core           int
	Phase, Message string
}

func (e *Exception) Error() string {
	return fmt.Sprintf("AI core exception on core %d in phase %s: %s", e.Core, e.Phase, e.Message)
}

// Launch runs kernel on the first cores, one after another. Each finds junk in
// its local memories, and its mask as it last left it. An error is an [*Exception]
// or ctx's own; the profile then covers what ran before it, and the device restarts.
func (d *Device) Launch(ctx context.Context, cores int, kernel func(*Core)) (profile *Profile, err error) {
	if cores < 1 || cores > Cores {
		return &Profile{}, &Exception{Phase: "launch", Message: fmt.Sprintf("%d cores asked for, of %d", cores, Cores)}
	}
	d.launches++
	c := &Core{device: d, ctx: ctx, cores: cores, profile: &Profile{}, races: newRaces(d.config, d.launches)}
	defer func() {
		c.retire()
		profile = c.profile
		switch cause := recover().(type) {
		case nil:
		case abort:
			err = cause.err
			d.Restart()
		default:
			panic(cause)
		}
	}()
	d.memories[GM].forgetLaunch()
	for index := range cores {
		c.start(index)
		kernel(c)
		c.stores.land()
		c.retire()
	}
	return c.profile, nil
}
