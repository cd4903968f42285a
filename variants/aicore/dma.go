package aicore

// A Stride describes a strided copy, in blocks: Rows runs of Blocks each, with
// gaps between them. The fields are as narrow as the device's.
type Stride struct {
	Rows, Blocks, SrcGap, DstGap uint16
}

// Copy is DataCopy of n contiguous elements, between GM and UB or within UB.
// It moves whole blocks, and drops what is left over.
func (c *Core) Copy(dst, src Tensor, n int) {
	c.move(c.dmaPipe(dst, src), dst, src, n*src.elem.size()/Block*Block)
}

// CopyStrided is DataCopy with strides.
func (c *Core) CopyStrided(dst, src Tensor, stride Stride) {
	pipe, size := c.dmaPipe(dst, src), int(stride.Blocks)*Block
	for range stride.Rows {
		c.move(pipe, dst, src, size)
		dst.addr += size + int(stride.DstGap)*Block
		src.addr += size + int(stride.SrcGap)*Block
	}
}

// CopyPad is DataCopyPad, which on later chips copies rows of any length and pads
// each to whole blocks. On the 310P it is a stub: it compiles, and moves nothing.
func (c *Core) CopyPad(dst, src Tensor, rows, cols, srcStride, dstStride int) {
	c.dmaPipe(dst, src)
	c.report(Unsupported, dst, "DataCopyPad moves none of its %d×%d elements from %s to %s", rows, cols, src.buffer.name, dst.buffer.name)
}

// dmaPipe counts one copy, and returns the pipe that runs it.
func (c *Core) dmaPipe(dst, src Tensor) (pipe Pipe) {
	switch [2]Space{src.space(), dst.space()} {
	case [2]Space{GM, UB}:
		pipe = MTE2
	case [2]Space{UB, GM}:
		pipe = MTE3
	case [2]Space{UB, UB}:
		pipe = V
	default:
		c.raise("DataCopy has no path from %s to %s", src.space(), dst.space())
	}
	for _, t := range []Tensor{dst, src} {
		if t.space() == UB && t.addr%Block != 0 {
			c.raise("DataCopy at byte %d of %s, which is not on a block", t.addr-t.buffer.start, t.buffer.name)
		}
	}
	c.profile.Pipes[pipe].Instructions++
	return pipe
}

func (c *Core) move(pipe Pipe, dst, src Tensor, size int) {
	c.collides(dst, size, src, size)
	data := c.access(pipe, src, size, false)
	copy(c.access(pipe, dst, size, true), data)
}
