package shapes

import "slices"

// boundaryReach is how many sizes a Boundary has on each side of its case.
const boundaryReach = 3

// A Boundary is a grid of shapes around a failing one. Each row has a character for each
// size across: '#' fails, '.' passes, '?' is hidden, and ' ' is not in the region.
type Boundary struct {
	Down, Across           string // Down is empty if the space has one axis
	DownSizes, AcrossSizes []int
	Rows                   []string
}

// MapBoundary probes around s, along two axes, and by preference those that the rule speaks of.
func (r *Region) MapBoundary(s Shape, rule *Rule, probe func(Shape) Answer) *Boundary {
	moves := r.Space.moves()
	moves = moves[:len(moves)-len(r.Space.Ties)]
	rank := func(m move) (rank int) {
		switch {
		case len(r.sizesAround(s, m)) == 1:
			return 4
		case rule.mentions(m.axis):
			return 0
		case rule.dependsOn(m.axis):
			return 1
		case m.axis == Seqs || slices.ContainsFunc(r.Space.Ratios, func(ratio Ratio) bool { return ratio.Per == m.axis }):
			return 3
		}
		return 2
	}
	slices.SortStableFunc(moves, func(a, b move) int { return rank(a) - rank(b) })
	across, rows := moves[0], []Shape{s}
	b := &Boundary{Across: across.axis, AcrossSizes: r.sizesAround(s, across)}
	if len(moves) > 1 {
		b.Down, b.DownSizes, rows = moves[1].axis, r.sizesAround(s, moves[1]), nil
		for _, n := range b.DownSizes {
			rows = append(rows, moves[1].apply(s, n))
		}
	}
	for _, row := range rows {
		cells := make([]byte, len(b.AcrossSizes))
		for i, n := range b.AcrossSizes {
			cell := across.apply(row, n)
			if cells[i] = ' '; r.Check(cell) == nil && (b.Down == "" || cell.Size(b.Down) == row.Size(b.Down)) {
				cells[i] = "?.#"[probe(cell)]
			}
		}
		b.Rows = append(b.Rows, string(cells))
	}
	return b
}

// sizesAround returns the size that m moves, and the nearest that the region allows on each side.
func (r *Region) sizesAround(s Shape, m move) []int {
	allowed := slices.DeleteFunc(slices.Clone(r.allowed[m.axis]), func(n int) bool { return n == 0 })
	at, _ := slices.BinarySearch(allowed, m.size(s))
	return slices.Clone(allowed[max(at-boundaryReach, 0):min(at+boundaryReach+1, len(allowed))])
}
