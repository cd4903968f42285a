package properties

import (
	"math"
	"slices"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

// The size of an error map, and of the largest output that gets a Spread.
const (
	mapHeight, mapWidth = 8, 66
	mostElements        = 1 << 22
)

// A Spread says where in one output the error lives.
type Spread struct {
	Output string
	Right  bool
	// Extents is empty if no single element stands out.
	Extents []Extent
	First   []op.Coordinate // of the first wrong element
	Map     *ErrorMap       // nil if no cell is right
}

// An Extent is which values of one coordinate have wrong elements.
type Extent struct {
	Name  string
	Wrong []int
	Of    int
}

// An ErrorMap is a grid of cells, each of which covers Step values down and across.
// A cell is '#' if all of it is wrong, '+' if some is, '.' if none is, and ' ' if it is empty.
type ErrorMap struct {
	Down, Across string
	Step         [2]int
	Rows         []string
}

// marks returns which elements are over their own limit, or carry a row that is over its.
func marks(want *oracle.Output, got tensor.Tensor) []bool {
	marked, excess := make([]bool, 0, len(want.Values)), make([]float64, want.RowLen())
	for r, bound := range want.Rows {
		tensor.Read(got, r*len(excess), excess)
		var squared, largest float64
		for i, y := range want.Row(r) {
			if excess[i] = max(math.Abs(excess[i]-y)-want.DType.HalfULP(y), 0); excess[i]-excess[i] == 0 {
				squared, largest = squared+excess[i]*excess[i], max(largest, excess[i])
			}
		}
		for i, share := range want.RowShares(r) {
			limit := elementLimit * bound.Unit() * float64(share)
			if math.Sqrt(squared) > rowLimit*bound.Unit() {
				limit = min(limit, largest/2)
			}
			marked = append(marked, !(excess[i] <= limit))
		}
	}
	return marked
}

// Spreads locates the error in each output of an exhibit with this shape.
func Spreads(operator *op.Operator, shape shapes.Shape, e Exhibit) (spreads []Spread) {
	for _, output := range e.Want.Outputs {
		got := e.Reply.Tensors[output.Name]
		m := measure(&output, got)
		spread := Spread{Output: output.Name, Right: violation(&output, got, m, m.readings(Limits{})) == nil}
		if len(output.Values) > mostElements {
			return nil
		}
		if marked := marks(&output, got); !spread.Right && slices.Contains(marked, true) {
			place := func(i int) []op.Coordinate { return operator.Locate(shape, output.Name, unravel(i, output.Shape)) }
			spread.First, spread.Extents = place(slices.Index(marked, true)), extents(marked, place)
			spread.Map = drawMap(operator.Maps[output.Name], spread.Extents, marked, place)
		}
		spreads = append(spreads, spread)
	}
	return spreads
}

func extents(marked []bool, place func(int) []op.Coordinate) []Extent {
	extents := make([]Extent, len(place(0)))
	for i, wrong := range marked {
		for d, c := range place(i) {
			e := &extents[d]
			e.Name, e.Of = c.Name, max(e.Of, c.Index+1)
			if at, known := slices.BinarySearch(e.Wrong, c.Index); wrong && !known {
				e.Wrong = slices.Insert(e.Wrong, at, c.Index)
			}
		}
	}
	return extents
}

func drawMap(axes [2]string, extents []Extent, marked []bool, place func(int) []op.Coordinate) *ErrorMap {
	m := &ErrorMap{Down: axes[0], Across: axes[1], Step: [2]int{1, 1}}
	dims, cells := [2]int{}, [2]int{1, 1}
	for i, most := range []int{mapHeight, mapWidth} {
		if dims[i] = slices.IndexFunc(extents, func(e Extent) bool { return e.Name == axes[i] }); dims[i] >= 0 {
			size := extents[dims[i]].Of
			for ; (size-1)/m.Step[i] >= most; m.Step[i] *= 2 {
			}
			cells[i] = (size-1)/m.Step[i] + 1
		}
	}
	const right, wrong = 1, 2
	seen := make([]byte, cells[0]*cells[1])
	for i, isWrong := range marked {
		at, coordinates := 0, place(i)
		for axis, d := range dims {
			if at *= cells[axis]; d >= 0 {
				at += coordinates[d].Index / m.Step[axis]
			}
		}
		if isWrong {
			seen[at] |= wrong
		} else {
			seen[at] |= right
		}
	}
	if !slices.Contains(seen, right) {
		return nil
	}
	for row := range slices.Chunk(seen, cells[1]) {
		for i, cell := range row {
			row[i] = " .#+"[cell]
		}
		m.Rows = append(m.Rows, string(row))
	}
	return m
}
