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

	beamWidth      = 12
	mostConditions = 7
)

// A sample is a shape that was run.
type sample struct {
	Shape
	fails bool
	flips bool // it has also passed, with other values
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
	conditions       []condition
	failing, passing pointSet
	price, cost      float64
}

// A blame says which sequence a failing batch is put down to: the longest along one ragged axis, or the shortest.
type blame struct {
	place    int
	shortest bool
}

func (b blame) of(points []point) point {
	byLength := func(p, q point) int { return p[b.place] - q[b.place] }
	if b.shortest {
		return slices.MinFunc(points, byLength)
	}
	return slices.MaxFunc(points, byLength)
}

// learn returns the cheapest rule that holds for anchor, and the blame that gave it. A passing batch clears all of its sequences.
// more, if set, returns further conditions to try.
func (r *Region) learn(anchor Shape, samples []sample, noisy bool, more func(anchor point) []condition) (rule *Rule, chosen blame) {
	// Where a sequence stands in its batch may matter too, and to a rule that is noise.
	ragged := len(r.Space.points(anchor)) > 1
	noisy = noisy || ragged
	rule, cost := r.learnBy(chosen, anchor, samples, noisy, more)
	for i := 1; ragged && i < 2*len(r.Space.ragged()); i++ {
		b := blame{i / 2, i%2 == 1}
		if other, otherCost := r.learnBy(b, anchor, samples, noisy, more); otherCost < cost {
			rule, cost, chosen = other, otherCost, b
		}
	}
	// The fit cannot tell which sequence of a batch failed, and one batch that passes gives it many points.
	if len(r.Space.ragged()) > 0 {
		rule = pruned(rule, samples)
	}
	return rule, chosen
}

// pruned drops each condition that is not worth its price on these samples. A batch counts as one.
func pruned(rule *Rule, samples []sample) *Rule {
	for i := 0; i < len(rule.conditions); i++ {
		without, worth := &Rule{rule.space, slices.Delete(slices.Clone(rule.conditions), i, i+1)}, 0.0
		for _, s := range samples {
			if without.Holds(s.Shape) && !rule.Holds(s.Shape) {
				worth += map[bool]float64{false: passInsideCost, true: -failOutsideCost}[s.fails]
			}
		}
		if worth < rule.conditions[i].price() {
			rule, i = without, -1
		}
	}
	return rule
}

func (r *Region) learnBy(b blame, anchor Shape, samples []sample, noisy bool, more func(point) []condition) (*Rule, float64) {
	anchors := r.Space.points(anchor)
	var failing, passing []point
	for _, s := range samples {
		if points := r.Space.points(s.Shape); !s.fails {
			passing = append(passing, points...)
		} else if len(points) == 1 || len(anchors) > 1 {
			failing = append(failing, b.of(points))
		}
	}
	singles := candidatesOf(r.conditionsAt(b.of(anchors), failing, passing), failing, passing, noisy)
	if more != nil {
		singles = append(singles, candidatesOf(more(b.of(anchors)), failing, passing, noisy)...)
	}
	best := cheapest(singles, failing, passing)
	if best.cost > best.price || len(best.conditions) > 2 {
		singles = append(singles, candidatesOf(r.rareConditionsAt(b.of(anchors), failing, passing), failing, passing, noisy)...)
		if other := cheapest(singles, failing, passing); other.cost < best.cost {
			best = other
		}
	}
	conditions := withoutRedundant(best.conditions, passing)
	order := func(c condition) []int {
		axis, times := c.factors()
		return []int{axis.n, cmp.Or(times, literal(-1)).n, c.modulus()}
	}
	slices.SortStableFunc(conditions, func(c, d condition) int {
		return cmp.Or(slices.Compare(order(c), order(d)), cmp.Compare(d.op, c.op), cmp.Compare(c.right.n, d.right.n))
	})
	return &Rule{r.Space, conditions}, best.cost
}

func candidatesOf(conditions []condition, failing, passing []point, noisy bool) (singles []candidate) {
	for _, c := range conditions {
		price := c.price()
		switch {
		case !noisy:
		case c.excludesOne() && !slices.ContainsFunc(failing, c.negated().holds): // many a bug needs two of something
		case price > dearestInNoise && !c.isException() && c.left.kind != '*' && (c.right.kind == number || c.right.kind == '+'):
			continue
		default:
			price *= noisyMarkup
		}
		singles = append(singles, candidate{conditions: []condition{c}, failing: setOf(failing, c.holds), passing: setOf(passing, c.holds), price: price})
	}
	return singles
}

// cheapest joins single conditions by a beam search.
func cheapest(singles []candidate, failing, passing []point) candidate {
	everything := func(point) bool { return true }
	best := candidate{failing: setOf(failing, everything), passing: setOf(passing, everything), cost: passInsideCost * float64(len(passing))}
	for beam := []candidate{best}; len(beam) > 0 && len(beam[0].conditions) < mostConditions; {
		beam = extend(beam, singles, len(failing), best.cost)
		for _, c := range beam {
			if c.cost < best.cost-1e-9 {
				best = c
			}
		}
	}
	return best
}

// withoutRedundant drops each condition that keeps out no passing point that the others let in.
func withoutRedundant(conditions []condition, passing []point) []condition {
	for i := 0; i < len(conditions); i++ {
		others := slices.Delete(slices.Clone(conditions), i, i+1)
		if !slices.ContainsFunc(passing, func(p point) bool {
			return !conditions[i].holds(p) && unmet(others, p) == 0
		}) {
			conditions, i = others, i-1
		}
	}
	return conditions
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
				slices.Concat(o.base.conditions, o.single.conditions), o.base.failing.and(o.single.failing), o.base.passing.and(o.single.passing),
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
