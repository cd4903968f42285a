package shapes

import (
	"fmt"
	"slices"
)

// Probes beside the minimal case fit a rule to that corner. So the rule also meets the generator's own shapes and values.
const (
	surveyRounds   = 3
	drawsPerSurvey = 36
	mostShowings   = 3
)

// A spread draws the generator's cases: in turn from the whole domain, from within the rule, and from just outside it.
type spread struct {
	*exploring
	inside  *Region
	outside []*Region // each misses one condition
	turn    int
}

func (x *exploring) spread() *spread {
	s := &spread{exploring: x, inside: x.Region.with(x.rule.conditions)}
	for i, c := range x.rule.conditions {
		conditions := slices.Clone(x.rule.conditions)
		conditions[i] = c.negated()
		if region := x.Region.with(conditions); region != nil {
			s.outside = append(s.outside, region)
		}
	}
	return s
}

func (s *spread) next() (Case, bool) {
	const tries = 12
	region := s.Region
	if s.turn++; s.turn%3 == 1 && s.inside != nil {
		region = s.inside
	} else if s.turn%3 == 2 && s.outside != nil {
		region = s.outside[s.turn/3%len(s.outside)]
	}
	for try := 0; try < tries && s.Draw != nil; try++ {
		s.draws++
		c, ok := s.Draw(region, s.draws)
		if _, seen := s.answers[fmt.Sprint(c.Shape)]; ok && !seen && s.Region.Space.Cost(c.Shape) <= s.Budget && !s.avoids(c.Shape) {
			s.distant[fmt.Sprint(c.Shape)] = true
			return c, true
		}
	}
	return Case{}, false
}

// survey holds the rule against the whole domain, and reports whether it changed.
func (x *exploring) survey() bool {
	before, spread := x.rule.String(), x.spread()
	x.lastProbe = x.probes + 6*drawsPerSurvey
	for i := 0; i < drawsPerSurvey && x.err == nil; i++ {
		c, ok := spread.next()
		if !ok {
			continue
		}
		answer := x.ask(c.Shape)
		if answer == Passes {
			revealing := x.Revealing(x.anchor.withShape(c.Shape))
			if slices.ContainsFunc([]Case{c, revealing[0], revealing[x.random.IntN(len(revealing))].reseeded(i)}, x.showsWith) {
				answer = Fails
			} else if len(x.Alike) > 0 && len(x.showings) < mostShowings {
				if other := x.Alike[x.random.IntN(len(x.Alike))].withShape(c.Shape); x.probe(other) == Fails {
					x.adopt(other)
					answer = Fails
				}
			}
		}
		if answer != Hidden && (answer == Fails) != x.rule.Holds(c.Shape) {
			x.relearn()
		}
	}
	return x.rule.String() != before
}

// withValuesOf returns the anchor with another case's shape, type and values.
func (x *exploring) withValuesOf(other Case) Case {
	c := x.anchor
	c.Shape, c.DType, c.StateDType, c.Values, c.Seed = other.Shape, other.DType, other.StateDType, other.Values, other.Seed
	return c
}

// showsWith reports whether a shape that passes with the anchor's values shows the same bug with those of another case, and then adopts those.
func (x *exploring) showsWith(other Case) bool {
	c := x.withValuesOf(other)
	if len(x.showings) >= mostShowings || x.probe(c) != Fails {
		return false
	}
	// A sharp edge of the minimal case must be theirs too, or it is another bug that they show.
	sharp := !x.Noisy && x.flips == 0
	if sharp && slices.ContainsFunc(x.edge, func(s Shape) bool { return x.probe(c.withShape(s)) == Fails }) {
		return false
	}
	x.adopt(c)
	return true
}

// crossEdge adopts the first of the Alike values under which the failure reaches past the anchor's edge.
func (x *exploring) crossEdge() {
	for _, s := range x.edge {
		if i := slices.IndexFunc(x.Alike, func(c Case) bool { return x.rule.violations(s) > 0 && x.probe(c.withShape(s)) == Fails }); i >= 0 {
			x.adopt(x.Alike[i].withShape(s))
			x.relearn()
		}
	}
}

// adopt gives a failing case's values a try at every shape from now on. The passes at which they had none count no more.
func (x *exploring) adopt(c Case) {
	x.showings = append(x.showings, c)
	missed := slices.DeleteFunc(slices.Clone(x.rule.conditions), func(condition condition) bool { return condition.holds(x.culprit(c.Shape)) })
	x.samples = slices.DeleteFunc(x.samples, func(s sample) bool {
		stale := !s.fails && (s.Shape.equal(c.Shape) || x.rule.Holds(s.Shape) || unmet(missed, x.culprit(s.Shape)) > 0)
		if stale {
			delete(x.answers, fmt.Sprint(s.Shape))
		}
		return stale
	})
	x.record(c.Shape, Fails, true)
}
