package shapes

import (
	"fmt"
	"math"
	"slices"
)

// candidates is how many shapes are drawn in search of one worth probing.
const candidates = 150

// nearby draws new shapes around the rule's failing samples, and returns the
// one that score rates highest. A negative score rejects a shape. aim may adjust each draw.
func (x *exploring) nearby(aim func(Shape) Shape, score func(Shape, point) float64) (Shape, bool) {
	if s, found := x.nearbyWithin(x.Usual, aim, score); found || x.Usual == x.Budget {
		return s, found
	}
	return x.nearbyWithin(x.Budget, aim, score)
}

func (x *exploring) nearbyWithin(budget float64, aim func(Shape) Shape, score func(Shape, point) float64) (best Shape, found bool) {
	bases, highest := x.failingInside(), -1.0
	for range candidates {
		s, ok := x.Region.place(aim(x.mutate(bases[x.random.IntN(len(bases))])), budget)
		if !ok {
			continue
		}
		if rating := score(s, x.culprit(s)); rating > highest && rating >= 0 {
			if _, seen := x.answers[fmt.Sprint(s)]; seen || x.avoids(s) {
				continue
			}
			if best, found, highest = s, true, rating; math.IsInf(rating, 1) {
				break
			}
		}
	}
	return best, found
}

func unaimed(s Shape) Shape { return s }

// takeIf is the score of a search for any shape at all that meets a condition.
func takeIf(ok bool) float64 {
	if ok {
		return math.Inf(1)
	}
	return -1
}

func (x *exploring) culprit(s Shape) point { return x.blame.of(x.Region.Space.points(s)) }

func (x *exploring) failingInside() (shapes []Shape) {
	for _, s := range x.samples {
		if s.fails && x.rule.Holds(s.Shape) {
			shapes = append(shapes, s.Shape)
		}
	}
	return shapes
}

func (x *exploring) anyFailing() Shape {
	shapes := x.failingInside()
	return shapes[x.random.IntN(len(shapes))]
}

func (x *exploring) anyInside() (Shape, bool) {
	return x.nearby(unaimed, func(s Shape, _ point) float64 { return takeIf(x.rule.Holds(s)) })
}

// traits returns a count of how many things a point lacks that all the rule's
// failures so far have in common, such as a remainder.
func (x *exploring) traits() func(point) (lacking float64) {
	var failing []point
	for _, s := range x.failingInside() {
		failing = append(failing, x.culprit(s))
	}
	shared := slices.DeleteFunc(x.Region.conditionsAt(failing[0], failing, nil), func(c condition) bool {
		return c.isUpperBound() || c.right.kind != number && c.right.name == "" || c.divides() || slices.ContainsFunc(failing, c.negated().holds)
	})
	return func(p point) float64 { return float64(unmet(shared, p)) }
}

// novelInside looks for the shape in the rule that is least like its failures. The true rule may be narrower.
func (x *exploring) novelInside() (Shape, bool) {
	lacking := x.traits()
	return x.nearby(unaimed, func(s Shape, p point) float64 {
		if !x.rule.Holds(s) {
			return -1
		}
		return lacking(p)
	})
}

// familiarOutside looks for the shape just outside the rule that is most like its failures. The true rule may be wider.
func (x *exploring) familiarOutside() (Shape, bool) {
	if len(x.rule.conditions) == 0 {
		return Shape{}, false
	}
	lacking, missed := x.traits(), x.rule.conditions[x.random.IntN(len(x.rule.conditions))]
	return x.nearby(unaimed, func(s Shape, p point) float64 {
		if !x.missesOnly(missed, s, p) {
			return -1
		}
		return 1 / (1 + lacking(p))
	})
}

func (x *exploring) missesOnly(missed condition, s Shape, p point) bool {
	return !missed.holds(p) && x.rule.violations(s) == 1
}

// anyOutside draws a shape that misses one condition, and meets the others.
func (x *exploring) anyOutside() (Shape, bool) {
	if len(x.rule.conditions) == 0 {
		return Shape{}, false
	}
	missed := x.rule.conditions[x.random.IntN(len(x.rule.conditions))]
	return x.nearby(unaimed, func(s Shape, p point) float64 { return takeIf(x.missesOnly(missed, s, p)) })
}

// inTheGap looks for a shape halfway between a bound and the nearest that passes for missing it.
func (x *exploring) inTheGap(missed condition) (Shape, bool) {
	bound, bounded := missed.bound()
	if !bounded || missed.op != ">=" && missed.op != "<=" {
		return Shape{}, false
	}
	distance := func(a, b int) int { return max(a-b, b-a) }
	passing := math.MaxInt32
	for _, s := range x.samples {
		if p := x.culprit(s.Shape); !s.fails && x.missesOnly(missed, s.Shape, p) && distance(missed.left.at(p), bound) < distance(passing, bound) {
			passing = missed.left.at(p)
		}
	}
	gap, target := distance(passing, bound), (passing+bound)/2
	if gap <= 1 {
		return Shape{}, false
	}
	aim := func(s Shape) Shape {
		axis, times := missed.factors()
		n := target
		if swap := x.random.IntN(2) == 1; times != nil {
			if swap {
				axis, times = times, axis
			}
			s = x.set(s, times, 1+x.random.IntN(int(math.Sqrt(float64(target)))+1))
			n = target/max(times.at(x.culprit(s)), 1) + x.random.IntN(2)
		}
		return x.set(s, axis, max(n+missed.modulus()*x.random.IntN(3), 1))
	}
	return x.nearby(aim, func(s Shape, p point) float64 {
		if n := missed.left.at(p); x.missesOnly(missed, s, p) && distance(n, bound) < gap {
			return 1 / float64(distance(n, target))
		}
		return -1
	})
}

// set gives an axis a size, if it is one that can be set.
func (x *exploring) set(s Shape, axis *node, n int) Shape {
	switch axis.kind {
	case sumAxis:
		axis, n = axis.left, max(n/s.seqs(), 1)
	case nextPower:
		axis = axis.left
	case '/':
		axis, n = axis.left.left, n*axis.right.n
	case '+':
		axis, n = axis.left, max(n-axis.right.at(x.culprit(s)), 1)
	case '*':
		axis, n = axis.left, max(n/max(axis.right.at(x.culprit(s)), 1), 1)
	}
	if i := slices.IndexFunc(x.edits, func(e edit) bool { return e.axis == axis.name }); i >= 0 && n <= maxSeqs {
		return x.edits[i].apply(s, n)
	}
	return s
}

func (x *exploring) mutate(s Shape) Shape {
	usual := tiles(Range{4, 64}, powersOfTwo)
	for range 1 + x.random.IntN(3) {
		e := x.edits[x.random.IntN(len(x.edits))]
		n, tile := e.size(s), usual[x.random.IntN(len(usual))]
		if own := tilesAt(e.size(x.anchor.Shape)); len(own) > 0 && x.random.IntN(3) == 0 {
			tile = own[x.random.IntN(len(own))]
		}
		switch x.random.IntN(6) {
		case 0:
			n += x.random.IntN(7) - 3
		case 1:
			n += tile * (x.random.IntN(4) - 1)
		case 2:
			n = tile*(1+x.random.IntN(4)) + x.random.IntN(3) - 1
		case 3:
			n = 1 + x.random.IntN(8)
		default:
			n = 1 + x.random.IntN(2*max(n, tile))
		}
		s = e.apply(s, min(max(n, 1), x.farthest(e)))
	}
	return s
}

// farthest keeps a series of mutations from wandering to sizes that no kernel is meant for.
func (x *exploring) farthest(e edit) int {
	const longLen, largeSize = 1100, 520
	if e.kind == raggedAxis {
		return max(4*x.anchor.Shape.Size(e.axis), longLen)
	}
	return max(4*e.size(x.anchor.Shape), largeSize)
}
