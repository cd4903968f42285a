package matmul

// fractalRows is the height of an NZ fractal.
const fractalRows = 16

// A Layout says how one matrix is stored. A line is what a dot product runs
// along: a row of a, or a column of b.
type Layout struct {
	Lines, K int
	KMajor   bool   // it is stored as [K, Lines], not [Lines, K]
	NZ       bool   // it is stored in fractals, padded with zeros
	MX       Format // empty if the elements are of the activation type
}

// OfScales returns the layout of an MX matrix's scales. They are transposed with it, and never in fractals.
func (l Layout) OfScales() Layout {
	return Layout{Lines: l.Lines, K: ceilDiv(l.K, Block), KMajor: l.KMajor}
}

// Shape returns the shape of the tensor that holds one matrix.
func (l Layout) Shape() []int {
	rows, cols := l.stored()
	width := ceilDiv(cols, l.MX.packing())
	if !l.NZ {
		return []int{rows, width}
	}
	strip := 16
	if l.MX != "" {
		strip = 32 // the Cube's fractals of bytes
	}
	return []int{ceilDiv(width, strip), ceilDiv(rows, fractalRows), fractalRows, strip}
}

// Len returns the places in one matrix, padding included. In FP4 a place is half a byte.
func (l Layout) Len() int {
	n := l.MX.packing()
	for _, size := range l.Shape() {
		n *= size
	}
	return n
}

// Offsets locates every element: element k of line i is in place line[i] + along[k].
func (l Layout) Offsets() (line, along []int) {
	rows, cols := l.stored()
	shape := l.Shape()
	strip := shape[len(shape)-1] * l.MX.packing() // ND is a single strip
	stripLen := ceilDiv(rows, fractalRows) * fractalRows * strip
	down, across := make([]int, rows), make([]int, cols)
	for r := range down {
		down[r] = r * strip
	}
	for c := range across {
		across[c] = c/strip*stripLen + c%strip
	}
	if l.KMajor {
		return across, down
	}
	return down, across
}

func (l Layout) stored() (rows, cols int) {
	if l.KMajor {
		return l.K, l.Lines
	}
	return l.Lines, l.K
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }
