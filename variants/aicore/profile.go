package aicore

import "slices"

// A Profile is what a launch did, over all its cores. It holds no times.
type Profile struct {
	Pipes     [pipes]Work // by Pipe
	Events    int         // flags, fences, barriers and hand-overs of a queue
	ReadBacks int         // copies from L0C to UB

	Phases  []string // in order of first use
	Buffers []Buffer // the local ones, in order of allocation

	Reports []Report // from the sanitizer: the first of each mistake, buffer and phase
}

// Work is one pipe's share of a launch.
type Work struct {
	Instructions, BytesRead, BytesWritten int
}

// A Buffer is a named range of a local memory, and its lifetime.
type Buffer struct {
	Name         string
	Space        Space
	Offset, Size int
	// Bit i of each is set if the buffer was read, or written, in Phases[i].
	Reads, Writes uint64
}

// retire adds the core's buffers to the profile.
func (c *Core) retire() {
	for _, m := range c.device.memories[UB:] {
		for _, b := range m.buffers {
			i := slices.IndexFunc(c.profile.Buffers, func(known Buffer) bool {
				return known.Name == b.name && known.Space == m.space && known.Offset == b.start
			})
			if i < 0 {
				i = len(c.profile.Buffers)
				c.profile.Buffers = append(c.profile.Buffers, Buffer{Name: b.name, Space: m.space, Offset: b.start, Size: b.end - b.start})
			}
			c.profile.Buffers[i].Reads |= b.reads
			c.profile.Buffers[i].Writes |= b.writes
		}
		m.buffers = nil
	}
}
