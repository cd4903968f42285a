package aicore

// CopyRagged moves exactly n elements between GM and UB. It is a routine, not an
// instruction: the scalar pipe moves what Copy would drop, fenced so that the
// events of the copy's pipe cover both parts.
func (c *Core) CopyRagged(dst, src Tensor, n int) {
	pipe := MTE2
	if dst.space() == GM {
		pipe = MTE3
	}
	whole := n - n%(Block/src.elem.size())
	if whole < n {
		c.Fence(pipe, S)
		for i := whole; i < n; i++ {
			element := c.scalar(src.At(i), false)
			copy(c.scalar(dst.At(i), true), element)
		}
		c.Fence(S, pipe)
	}
	if whole > 0 {
		c.Copy(dst, src, whole)
	}
}
