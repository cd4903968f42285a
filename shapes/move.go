package shapes

import "slices"

// A move sets one size of a shape, or a tied pair, to any value.
type move struct {
	axis string
	size func(Shape) int
	set  func(s *Shape, n int)
}

func (m move) apply(s Shape, n int) Shape {
	s = s.clone()
	m.set(&s, n)
	return s
}

func (sp *Space) moves() (moves []move) {
	sizeOf := func(axis string) func(Shape) int { return func(s Shape) int { return s.Size(axis) } }
	if sp.Packed {
		moves = append(moves, move{Len, sizeOf(Len), func(s *Shape, n int) {
			longest := slices.Max(s.Lens)
			for i, length := range s.Lens {
				if length == longest || length > n {
					s.Lens[i] = n
				}
			}
		}}, move{Seqs, sizeOf(Seqs), func(s *Shape, n int) {
			// The first and the last keep their places, as a bug may lie in either.
			last := s.Lens[len(s.Lens)-1]
			if s.Lens = slices.Repeat(s.Lens, n/len(s.Lens)+1)[:n]; n > 1 {
				s.Lens[n-1] = last
			}
		}})
	}
	for _, axis := range sp.Axes {
		moves = append(moves, move{axis.Name, sizeOf(axis.Name), func(s *Shape, n int) { sp.setAxis(s, axis.Name, n) }})
	}
	for _, pair := range sp.Ties {
		moves = append(moves, move{pair[0], sizeOf(pair[0]), func(s *Shape, n int) { s.Axes[pair[0]], s.Axes[pair[1]] = n, n }})
	}
	return moves
}

// shortestMove is the move that a ragged batch has beside the others. It keeps the batch ragged.
var shortestMove = move{Len, func(s Shape) int { return slices.Min(s.Lens) }, func(s *Shape, n int) {
	least := slices.Min(s.Lens)
	for i, length := range s.Lens {
		if length == least || length <= n {
			s.Lens[i] += n - least
		}
	}
}}

// setAxis moves the other axis of a ratio along, as little as keeps it whole.
func (sp *Space) setAxis(s *Shape, axis string, n int) {
	for _, ratio := range sp.Ratios {
		switch axis {
		case ratio.Per:
			s.Axes[ratio.Of] = s.Axes[ratio.Of] / s.Axes[ratio.Per] * n
		case ratio.Of:
			for n%s.Axes[ratio.Per] != 0 {
				s.Axes[ratio.Per]--
			}
		}
	}
	s.Axes[axis] = n
}

// place returns wish, or the nearest shape of r, if that costs no more than budget.
func (r *Region) place(wish Shape, budget float64) (Shape, bool) {
	if r.Space.Cost(wish) > budget || r.Space.Validate(wish) != nil {
		return Shape{}, false
	}
	shape, ok := r.fit(wish, nearest, quickSteps)
	return shape, ok && r.Space.Cost(shape) <= budget && r.Space.Validate(shape) == nil
}

// Grow widens each axis of s that is too small to show where an error lives, for as long as keep accepts that.
func (r *Region) Grow(s Shape, budget float64, keep func(Shape) bool) Shape {
	moves := r.Space.moves()
	for _, m := range slices.Backward(moves) {
		roomy := 4
		if m.axis == Seqs {
			roomy = 2
		}
		if wider, ok := r.place(m.apply(s, roomy), budget); ok && m.size(s) < roomy && wider.Covers(s) && !s.Covers(wider) && keep(wider) {
			s = wider
		}
	}
	return s
}

// Widen raises each size that all of the shapes share to n, if each stays in r and within budget.
func (r *Region) Widen(shapes []Shape, n int, budget float64) []Shape {
	moves := r.Space.moves()
	for _, m := range slices.Backward(moves[:len(moves)-len(r.Space.Ties)]) {
		var wider []Shape
		for _, s := range shapes {
			moved := m.apply(s, n)
			alone := !slices.ContainsFunc(r.Space.Axes, func(a Axis) bool { return a.Name != m.axis && moved.Axes[a.Name] != s.Axes[a.Name] })
			if m.axis != Seqs && m.size(s) == m.size(shapes[0]) && m.size(s) < n && alone && r.Check(moved) == nil && r.Space.Cost(moved) <= budget {
				wider = append(wider, moved)
			}
		}
		if len(wider) == len(shapes) {
			shapes = wider
		}
	}
	return shapes
}

// Deepen returns s one step up, halfway, and at the next multiple of tile, along the last axis in which
// lower is under edge. It returns none if that leaves r or the budget, or s is there already.
func (r *Region) Deepen(s, edge, lower Shape, tile int, budget float64) (path []Shape) {
	moves := r.Space.moves()
	for _, m := range slices.Backward(moves[:len(moves)-len(r.Space.Ties)]) {
		from := m.size(s)
		if m.size(lower) >= m.size(edge) || m.axis == Seqs {
			continue
		}
		if from != m.size(edge) || from%tile == 0 {
			return nil
		}
		to := (from/tile + 1) * tile
		for _, n := range slices.Compact([]int{from + 1, (from + 1 + to) / 2, to}) {
			if step := m.apply(s, n); r.Check(step) == nil && r.Space.Cost(step) <= budget && step.Covers(s) {
				path = append(path, step)
			} else if n == to {
				return nil
			}
		}
		break
	}
	return path
}

// Following returns s with each size that it shares with from changed to that of to.
func (s Shape) Following(from, to Shape) Shape {
	moved := s.clone()
	for axis, size := range s.Axes {
		if size == from.Axes[axis] {
			moved.Axes[axis] = to.Axes[axis]
		}
	}
	if slices.Equal(s.Lens, from.Lens) {
		moved.Lens = to.Lens
	}
	return moved
}

// Meet returns s after both of the steps down that lead from it to a and to b.
func (s Shape) Meet(a, b Shape) Shape {
	both := a.clone()
	for axis, size := range b.Axes {
		both.Axes[axis] = min(both.Axes[axis], size)
	}
	if slices.Equal(a.Lens, s.Lens) {
		both.Lens = b.Lens
	}
	return both
}
