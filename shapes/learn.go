package shapes

import (
	"cmp"
	"math/bits"
	"slices"
)

// A rule is chosen for the least cost: that of its conditions, and of the
// samples that it gets wrong. A passing case inside it is a false claim, while a
// failing one outside may be another bug's, and so costs less.
const (
	passInsideCost  = 3.0
	failOutsideCost = 1.0

	// Where the data decide whether a shape fails, a condition needs this many times the evidence.
	noisyMarkup = 5.0
	// A condition that costs more than this is then not tried, as it would only fit the noise.
	dearestInNoise = 1.5

	beamWidth = 12
	mostAtoms = 7
)

// A sample is a shape that was run.
type sample struct {
	Shape
	fails bool
}

// price orders conditions from the plainest, so that the evidence must ask for an odd one.
func (a atom) price(names []string) float64 {
	price := 0.8
	if a.op == "==" || a.op == "!=" {
		price += 0.05
	}
	if a.op == "<=" && a.bound <= 1 && a.other == none {
		price += 0.1 // equality says it more plainly
	}
	if names[a.axis] == Tokens || a.other != none {
		price += 0.1
	}
	if a.times != none {
		price += 0.9 // dearer than a bound on each factor
	}
	switch {
	case a.modulus > 0 && a.bound == 0:
		price += 0.15
	case a.modulus > 0 && a.op == "==":
		price += 0.3
	case a.op == "!=" && a.other == none:
		price += 2.3 // one passing sample does not earn an exception
	case a.modulus > 0:
		price += 1.5
	}
	if a.modulus > 0 && a.modulus&(a.modulus-1) != 0 {
		price += 0.4
	}
	return price
}

// tilesAt returns the tile sizes whose edge a failure at size n may be on.
func tilesAt(n int) []int {
	const smallest = 5
	return slices.DeleteFunc([]int{n - 1, n, n + 1}, func(tile int) bool { return tile < smallest })
}

func (sp *Space) quantities(anchor point) (quantities []quantity) {
	names := sp.AxisNames()
	packing := func(axis int) bool { return sp.Packed && axis < 3 }
	derived := func(axis int) bool {
		return slices.ContainsFunc(sp.Ratios, func(r Ratio) bool { return r.Name == names[axis] })
	}
	for axis := range names {
		moduli := append([]int{0, 2, 3, 4, 8, 16, 24, 32, 48, 64, 80, 96, 128, 256}, tilesAt(anchor[axis])...)
		for _, modulus := range slices.Compact(slices.Sorted(slices.Values(moduli))) {
			quantities = append(quantities, quantity{axis, none, modulus})
		}
		for times := axis + 1; times < len(names); times++ {
			for _, modulus := range []int{0, 4, 8, 16, 32, 64} {
				if !packing(times) && !derived(times) {
					quantities = append(quantities, quantity{axis, times, modulus})
				}
			}
		}
	}
	return quantities
}

// atomsAt returns the conditions that hold at anchor, with bounds at what failing points have.
func (sp *Space) atomsAt(anchor point, failing, passing []point) (atoms []atom) {
	values := func(q quantity, points []point) (seen []int) {
		for _, p := range points {
			seen = append(seen, q.of(p))
		}
		return slices.Compact(slices.Sorted(slices.Values(seen)))
	}
	for _, q := range sp.quantities(anchor) {
		if q.times != none && q.modulus > 0 {
			atoms = append(atoms, atom{q, "==", 0, none}, atom{q, "!=", 0, none})
			continue
		}
		// Only a bound beside a passing value can do better than the next one.
		failed, passed := values(q, failing), values(q, passing)
		between := func(lo, hi int) bool {
			i, _ := slices.BinarySearch(passed, lo)
			return i < len(passed) && passed[i] <= hi
		}
		for i, n := range failed {
			if i == 0 || between(failed[i-1], n-1) {
				atoms = append(atoms, atom{q, ">=", n, none})
			}
			if i == len(failed)-1 || between(n+1, failed[i+1]) {
				atoms = append(atoms, atom{q, "<=", n, none})
			}
		}
		if q.times == none {
			atoms = append(atoms, atom{q, "==", q.of(anchor), none})
			for _, n := range passed {
				if _, alsoFails := slices.BinarySearch(failed, n); n == 0 || !alsoFails {
					atoms = append(atoms, atom{q, "!=", n, none})
				}
			}
		}
	}
	names := sp.AxisNames()
	for _, op := range []string{"==", "!=", "<", ">", "<=", ">="} {
		for _, pair := range sp.Ties {
			atoms = append(atoms, atom{quantity{slices.Index(names, pair[0]), none, 0}, op, 0, slices.Index(names, pair[1])})
		}
	}
	if sp.Packed {
		atoms = append(atoms, atom{quantity{0, 1, 0}, "!=", 0, 2}) // len*seqs != tokens: a ragged batch
	}
	return slices.DeleteFunc(atoms, func(a atom) bool {
		spellsEquality := a.modulus > 0 && (a.op == "<=" && a.bound == 0 || a.op == ">=" && (a.bound == 1 || a.bound == a.modulus-1))
		return spellsEquality || !a.holds(anchor)
	})
}

// A pointSet is a set of points, as bits.
type pointSet []uint64

func setOf(points []point, holds func(point) bool) pointSet {
	set := make(pointSet, (len(points)+63)/64)
	for i, p := range points {
		if holds(p) {
			set[i/64] |= 1 << (i % 64)
		}
	}
	return set
}

func (s pointSet) and(other pointSet) pointSet {
	both := make(pointSet, len(s))
	for i := range s {
		both[i] = s[i] & other[i]
	}
	return both
}

func (s pointSet) common(other pointSet) (n int) {
	for i := range s {
		n += bits.OnesCount64(s[i] & other[i])
	}
	return n
}

// A candidate is conditions, and the failing and passing points that meet them.
type candidate struct {
	atoms            []atom
	failing, passing pointSet
	price, cost      float64
}

// learn returns the cheapest rule that holds for anchor. A passing batch clears all
// of its sequences, and a failing one is put down to its longest or to its shortest.
func (sp *Space) learn(anchor Shape, samples []sample, noisy bool) *Rule {
	// Where a sequence stands in its batch may matter too, and to a rule that is noise.
	ragged := len(sp.points(anchor)) > 1
	noisy = noisy || ragged
	rule, cost := sp.learnBy(longest, anchor, samples, noisy)
	if ragged {
		if other, otherCost := sp.learnBy(shortest, anchor, samples, noisy); otherCost < cost {
			return other
		}
	}
	return rule
}

func longest(points []point) point  { return points[len(points)-1] }
func shortest(points []point) point { return points[0] }

func (sp *Space) learnBy(culprit func([]point) point, anchor Shape, samples []sample, noisy bool) (*Rule, float64) {
	var failing, passing []point
	for _, s := range samples {
		if points := sp.points(s.Shape); !s.fails {
			passing = append(passing, points...)
		} else if len(points) == 1 || len(sp.points(anchor)) > 1 {
			failing = append(failing, culprit(points))
		}
	}
	var singles []candidate
	for _, a := range sp.atomsAt(culprit(sp.points(anchor)), failing, passing) {
		price := a.price(sp.AxisNames())
		if noisy && price > dearestInNoise && (a.times == none || a.modulus > 0) && a.other == none {
			continue
		} else if noisy {
			price *= noisyMarkup
		}
		singles = append(singles, candidate{atoms: []atom{a}, failing: setOf(failing, a.holds), passing: setOf(passing, a.holds), price: price})
	}
	everything := func(point) bool { return true }
	best := candidate{failing: setOf(failing, everything), passing: setOf(passing, everything), cost: passInsideCost * float64(len(passing))}
	for beam := []candidate{best}; len(beam) > 0 && len(beam[0].atoms) < mostAtoms; {
		beam = extend(beam, singles, len(failing), best.cost)
		for _, c := range beam {
			if c.cost < best.cost-1e-9 {
				best = c
			}
		}
	}
	atoms := withoutRedundant(best.atoms, passing)
	slices.SortStableFunc(atoms, func(a, b atom) int {
		return cmp.Or(a.axis-b.axis, a.times-b.times, a.modulus-b.modulus, cmp.Compare(b.op, a.op))
	})
	return &Rule{sp, atoms, culprit}, best.cost
}

// withoutRedundant drops each condition that keeps out no passing point that the others let in.
func withoutRedundant(atoms []atom, passing []point) []atom {
	for i := 0; i < len(atoms); i++ {
		others := slices.Delete(slices.Clone(atoms), i, i+1)
		if !slices.ContainsFunc(passing, func(p point) bool {
			return !atoms[i].holds(p) && !slices.ContainsFunc(others, func(a atom) bool { return !a.holds(p) })
		}) {
			atoms, i = others, i-1
		}
	}
	return atoms
}

// extend adds one condition to each of the beam, and keeps the best results that can still beat toBeat.
func extend(beam, singles []candidate, failures int, toBeat float64) (next []candidate) {
	type option struct {
		base, single *candidate
		cost, sunk   float64
	}
	var options []option
	for b := range beam {
		base := &beam[b]
		before := base.passing.common(base.passing)
		for s := range singles {
			inside := base.passing.common(singles[s].passing)
			sunk := base.price + singles[s].price + failOutsideCost*float64(failures-base.failing.common(singles[s].failing))
			if inside < before && sunk < toBeat {
				options = append(options, option{base, &singles[s], sunk + passInsideCost*float64(inside), sunk})
			}
		}
	}
	// Half of the beam goes by what later conditions cannot win back, or one
	// narrow condition would crowd out the first of several broad ones.
	for _, sunkWeight := range []float64{0, 12} {
		slices.SortStableFunc(options, func(x, y option) int { return cmp.Compare(x.cost+sunkWeight*x.sunk, y.cost+sunkWeight*y.sunk) })
		for i, room := 0, len(next)+beamWidth/2; i < len(options) && len(next) < room; i++ {
			o := options[i]
			c := candidate{
				slices.Concat(o.base.atoms, o.single.atoms), o.base.failing.and(o.single.failing), o.base.passing.and(o.single.passing),
				o.base.price + o.single.price, o.cost,
			}
			if !slices.ContainsFunc(next, func(d candidate) bool {
				return slices.Equal(c.failing, d.failing) && slices.Equal(c.passing, d.passing)
			}) {
				next = append(next, c)
			}
		}
	}
	return next
}
