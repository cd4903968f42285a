package aicore

import (
	"fmt"
	"slices"
)

// A Mistake is a kind of thing that the sanitizer reports.
type Mistake string

// The mistakes.
const (
	OutOfBounds   Mistake = "out of bounds"           // outside a memory, or a tensor in GM
	OutsideBuffer Mistake = "buffer overrun"          // inside a local memory, but outside the named buffer
	Unwritten     Mistake = "unwritten memory"        // a read of what nothing has written
	Overlap       Mistake = "overlapping operands"    // other than exactly
	MissingFence  Mistake = "missing fence"           // two pipes, or two cores, race for the same bytes
	Unsupported   Mistake = "unsupported instruction" // it does nothing on this chip
)

// A Report is one finding of the sanitizer.
type Report struct {
	Mistake       Mistake
	Buffer, Phase string
	Core          int
	Detail        string
}

func (r Report) String() string {
	return fmt.Sprintf("%s in phase %s: %s", r.Mistake, r.Phase, r.Detail)
}

func (c *Core) report(mistake Mistake, t Tensor, format string, args ...any) {
	if c.device.config.Sanitize && !slices.ContainsFunc(c.profile.Reports, func(r Report) bool {
		return r.Mistake == mistake && r.Buffer == t.buffer.name && r.Phase == c.phase
	}) {
		c.profile.Reports = append(c.profile.Reports, Report{mistake, t.buffer.name, c.phase, c.index, fmt.Sprintf(format, args...)})
	}
}

func describeAccess(t Tensor, size int, write bool) string {
	verb, offset := "read", t.addr-t.buffer.start
	if write {
		verb = "write"
	}
	return fmt.Sprintf("a %s of bytes %d to %d of %s", verb, offset, offset+size-1, t.buffer.name)
}

// collides reports whether a destination overlaps a source other than exactly.
func (c *Core) collides(dst Tensor, dstSize int, src Tensor, srcSize int) bool {
	if dst.addr >= src.addr+srcSize || src.addr >= dst.addr+dstSize ||
		dst.addr == src.addr && dstSize == srcSize || dst.buffer.memory != src.buffer.memory {
		return false
	}
	c.reportOverlap(dst, dstSize, src, srcSize)
	return true
}

func (c *Core) reportOverlap(dst Tensor, dstSize int, src Tensor, srcSize int) {
	if c.device.config.Sanitize {
		c.report(Overlap, dst, "one instruction makes %s and %s", describeAccess(src, srcSize, false), describeAccess(dst, dstSize, true))
	}
}

func (c *Core) sanitize(pipe Pipe, t Tensor, size int, write bool) {
	if size == 0 {
		return
	}
	if t.addr < t.buffer.start || t.addr+size > t.buffer.end {
		c.reportOverrun(t, size, write)
	}
	shadow, now := t.buffer.memory.shadow, newStamp(pipe, c.now[pipe])
	writes := shadow.writes.cells(t.addr, size)
	c.checkRaces(pipe, t, size, write, writes, "write")
	if !write {
		if first := slices.Index(writes, 0); first >= 0 {
			c.report(Unwritten, t, "%s, of which nothing has written byte %d", describeAccess(t, size, false), t.addr-t.buffer.start+first*cellBytes)
		}
		// A scalar read is over before the next instruction is issued, so only another core can race it.
		if pipe != S || t.space() == GM {
			c.noteRead(shadow, t, size, now)
		}
		return
	}
	for other, last := range shadow.lastRead {
		if last != 0 && (t.space() == GM || !c.follows(pipe, last.pipe(), last.time())) {
			c.checkRaces(pipe, t, size, true, shadow.reads[other].cells(t.addr, size), "read")
		}
	}
	writes.fill(now)
}

func (c *Core) noteRead(shadow *shadow, t Tensor, size int, now stamp) {
	shadow.lastRead[now.pipe()] = now
	reads := shadow.reads[now.pipe()].cells(t.addr, size)
	if t.space() != GM {
		reads.fill(now)
		return
	}
	for i, earlier := range reads {
		if earlier == 0 || !c.byEarlierCore(earlier) {
			reads[i] = now
		}
	}
}

func (c *Core) byEarlierCore(s stamp) bool { return s.time() < c.began[s.pipe()] }

// checkRaces reports an earlier access that nothing orders before this one.
func (c *Core) checkRaces(pipe Pipe, t Tensor, size int, write bool, earlier stamps, verb string) {
	var checked stamp
	for _, s := range earlier {
		if s == checked {
			continue
		}
		switch checked = s; {
		case s == 0 || s == byHost:
		case c.byEarlierCore(s):
			c.report(MissingFence, t, "%s races another core's %s", describeAccess(t, size, write), verb)
			return
		case !c.follows(pipe, s.pipe(), s.time()) && (s.pipe() != S || verb == "write"):
			c.report(MissingFence, t, "%s on pipe %s does not wait for pipe %s's %s", describeAccess(t, size, write), pipe, s.pipe(), verb)
			return
		}
	}
}

func (c *Core) reportOverrun(t Tensor, size int, write bool) {
	b, mistake, beyond := t.buffer, OutsideBuffer, ""
	if t.space() == GM {
		mistake = OutOfBounds
	}
	if i := slices.IndexFunc(b.memory.buffers, func(other *buffer) bool {
		return other != b && t.addr < other.end && other.start < t.addr+size
	}); i >= 0 {
		beyond = ", reaches " + b.memory.buffers[i].name
	}
	c.report(mistake, t, "%s, which has %d%s", describeAccess(t, size, write), b.end-b.start, beyond)
}
