package shapes

import "slices"

// These are the conditions from which a rule is put together.

// price orders conditions from the simplest, so that the evidence must ask for an odd one.
func (c condition) price() float64 {
	axis, times := c.factors()
	bound, bounded := c.bound()
	price, modulus := 0.8, c.modulus()
	if c.op == "==" || c.op == "!=" {
		price += 0.05
	}
	if c.op == "<=" && bounded && bound <= 1 {
		price += 0.1 // equality says it more simply
	}
	if axis.kind == sumAxis || !bounded {
		price += 0.1
	}
	if c.right.kind == '*' || c.right.kind == '+' || c.divides() {
		price += 0.55
	}
	if c.right.kind == '+' && c.right.right.n > 1 {
		price += 0.6
	}
	if c.right.kind == nextPower {
		price += 0.3
	}
	if times != nil {
		price += 0.9 // dearer than a bound on each factor
	}
	if c.isRare() {
		price += 0.7
	}
	switch {
	case modulus > 0 && bound == 0:
		price += 0.15
	case modulus > 0 && c.op == "==":
		price += 0.3
	case c.divides():
	case c.op == "!=" && bounded:
		price += 2.3 // one passing sample does not earn an exception
	case modulus > 0:
		price += 1.5
	}
	if c.left.countsFromOne() {
		price += 0.1
	}
	if modulus&(modulus-1) != 0 {
		price += 0.4
	}
	return price
}

// quantities returns what may stand on the left of a learned condition.
func (r *Region) quantities(anchor point, failing []point) (quantities []*node) {
	add := func(q *node, moduli []int) {
		quantities = append(quantities, q)
		for _, modulus := range slices.Compact(slices.Sorted(slices.Values(moduli))) {
			// A full last tile often goes with the long tails, and not with the short ones.
			if quantities = append(quantities, q.with('%', literal(modulus))); q.name != "" && modulus >= 16 {
				quantities = append(quantities, q.with('-', literal(1)).with('%', literal(modulus)))
			}
		}
	}
	for i, axis := range r.axes {
		largest := largestStep
		for _, p := range failing {
			largest = max(largest, axis.at(p))
		}
		add(axis, append(tiles(Range{2, largest}, allTiles), tilesAt(axis.at(anchor))...))
		for _, times := range r.axes[i+1:] {
			if times.kind == fixedAxis || times.kind == raggedAxis {
				add(axis.with('*', times), tiles(Range{4, 64}, powersOfTwo))
			}
		}
	}
	return quantities
}

// conditionsAt returns the conditions that hold at anchor, with bounds at what failing points have.
func (r *Region) conditionsAt(anchor point, failing, passing []point) (conditions []condition) {
	for _, q := range r.quantities(anchor, failing) {
		add := func(op string, n int) { conditions = append(conditions, condition{q, op, literal(n)}) }
		if q.kind == '%' && q.left.kind == '*' {
			add("==", 0)
			add("!=", 0)
			continue
		}
		conditions = append(conditions, bounds(q, failing, passing)...)
		if q.kind != '*' && !q.countsFromOne() {
			add("==", q.at(anchor))
			failed := q.valuesAt(failing)
			for _, n := range q.valuesAt(passing) {
				if _, alsoFails := slices.BinarySearch(failed, n); n == 0 || !alsoFails {
					add("!=", n)
				}
			}
		}
	}
	conditions = append(conditions, r.comparisons(anchor)...)
	for _, axis := range r.axes {
		if axis.kind == sumAxis { // the sequences differ in length
			conditions = append(conditions, condition{axis.left.with('*', named(r.axes, Seqs)), "!=", axis})
		}
	}
	return slices.DeleteFunc(conditions, func(c condition) bool {
		bound, _ := c.bound()
		spellsEquality := c.modulus() > 0 && (c.op == "<=" && bound == 0 || c.op == ">=" && (bound == 1 || bound == c.modulus()-1))
		return spellsEquality || c.left.countsFromOne() && bound == 0 || !c.holds(anchor)
	})
}

// bounds returns the bounds on q that lie at a failing value beside a passing one. No other can do better than those.
func bounds(q *node, failing, passing []point) (conditions []condition) {
	failed, passed := q.valuesAt(failing), q.valuesAt(passing)
	between := func(lo, hi int) bool {
		i, _ := slices.BinarySearch(passed, lo)
		return i < len(passed) && passed[i] <= hi
	}
	for i, n := range failed {
		if i == 0 || between(failed[i-1], n-1) {
			conditions = append(conditions, condition{q, ">=", literal(n)})
		}
		if (i == len(failed)-1 || between(n+1, failed[i+1])) && !q.countsFromOne() {
			conditions = append(conditions, condition{q, "<=", literal(n)})
		}
	}
	return conditions
}

// valuesAt returns the distinct values of n, ascending.
func (n *node) valuesAt(points []point) (values []int) {
	for _, p := range points {
		values = append(values, n.at(p))
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// ownAxes leaves out each axis that follows from others, and would only restate those.
func (r *Region) ownAxes() []*node {
	return slices.DeleteFunc(slices.Clone(r.axes), func(axis *node) bool { return axis.left != nil })
}

// comparisons returns the conditions between an axis and its next power of two, and those between two axes:
// with a small factor, or with the factor or the distance that is at its edge at anchor.
func (r *Region) comparisons(anchor point) (conditions []condition) {
	add := func(left, right *node, ops ...string) {
		for _, op := range ops {
			conditions = append(conditions, condition{left, op, right})
		}
	}
	axes := r.ownAxes()
	for i, a := range axes {
		add(a, a.pow2(), "==", "!=")
		for j, b := range axes {
			if i < j {
				add(a, b, "==", "!=", "<", ">", "<=", ">=")
			}
			if i == j {
				continue
			}
			add(a.with('%', b), literal(0), "==", "!=")
			size, other := a.at(anchor), max(b.at(anchor), 1)
			if add(a, b.with('+', literal(1)), ">", "<="); size-other > 2 {
				add(a, b.with('+', literal(size-other)), ">=")
			}
			factors := []int{2, 3, 4, 8, 16, 32, 64, (size - 1) / other, size / other}
			for _, factor := range slices.Compact(slices.DeleteFunc(slices.Sorted(slices.Values(factors)), func(n int) bool { return n < 2 })) {
				add(a, literal(factor).with('*', b), "==", "<", ">", "<=", ">=")
			}
		}
	}
	return conditions
}

// rareConditionsAt returns more conditions that hold at anchor, for a failure that the usual ones do not describe.
// They are on what a kernel works out from several sizes: a count of tiles, a padded size, a sum or a volume.
func (r *Region) rareConditionsAt(anchor point, failing, passing []point) (conditions []condition) {
	var quantities []*node
	axes := r.ownAxes()
	for i, a := range axes {
		for j, b := range axes {
			if i == j {
				continue
			}
			conditions = append(conditions, condition{a.with('%', b), ">=", literal(2)}, condition{a.with('%', b), "==", literal(1)})
			// A minimal case is just past the edge of whatever is rounded up.
			edge := b.at(anchor) - 1
			if edge > 1 && edge&(edge-1) == 0 {
				quantities = append(quantities, a.with('*', b.pow2()))
			}
			for _, tile := range tiles(Range{8, edge}, powersOfTwo) {
				if edge%tile == 0 {
					first, second := axes[min(i, j)].inTiles(tile), axes[max(i, j)].inTiles(tile)
					quantities = append(quantities, a.with('*', b.inTiles(tile)), first.with('*', second))
					conditions = append(conditions, condition{first, "!=", second}, condition{first, "==", second}, condition{b.inTiles(tile), ">", a.inTiles(tile)})
				}
			}
			if i < j {
				quantities = append(quantities, a.with('+', b))
				conditions = append(conditions, condition{a.pow2(), "==", b.pow2()}, condition{a.pow2(), "!=", b.pow2()})
				for _, c := range axes[j+1:] {
					quantities = append(quantities, a.with('*', b).with('*', c))
				}
			}
		}
	}
	for _, ratio := range r.axes {
		for _, axis := range axes {
			if ratio.kind == ratioAxis {
				conditions = append(conditions, condition{ratio, "!=", axis}, condition{ratio, ">", axis}, condition{ratio, "<", axis})
			}
		}
	}
	for _, q := range quantities {
		// A tiny bound would only say "or", and so join two bugs.
		const leastBound = 8
		conditions = append(conditions, slices.DeleteFunc(bounds(q, failing, passing), func(c condition) bool { return c.op == "<=" || c.right.n < leastBound })...)
	}
	return slices.DeleteFunc(conditions, func(c condition) bool { return !c.holds(anchor) })
}

// eitherTailAt returns the conditions, true at anchor, that one of two axes ends in a partial tile.
func (r *Region) eitherTailAt(anchor point) (conditions []condition) {
	axes := r.ownAxes()
	sizes := tiles(Range{2, largestStep}, allTiles)
	for i, a := range axes {
		for _, b := range axes[i+1:] {
			for _, first := range sizes {
				for _, second := range sizes {
					conditions = append(conditions, condition{a.with('%', literal(first)).with('+', b.with('%', literal(second))), ">=", literal(1)})
				}
			}
		}
	}
	return slices.DeleteFunc(conditions, func(c condition) bool { return !c.holds(anchor) })
}
