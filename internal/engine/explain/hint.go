package explain

import (
	"iter"
	"maps"
	"slices"

	"github.com/opdiff/opdiff/properties"
	"github.com/opdiff/opdiff/shapes"
)

// confirms reports whether a hint also explains fresh cases within the rule, which have other values than those it came from.
func (e *explainer) confirms(hint properties.Hint, x *Explanation, larger shapes.Case) bool {
	const enough, fewest = 16, 3
	// Whether an element is stored does not depend on the values. Zeros that do were computed.
	byValues := slices.ContainsFunc(slices.Collect(maps.Keys(x.needs)), func(name string) bool { return e.Case.Values[name] != "" })
	if hint.Name == "" || hint.Name == properties.Unwritten && byValues {
		return false
	}
	seen, outwards, upwards := map[properties.Evidence]int{}, map[bool]int{}, map[bool]int{}
	for c := range e.freshCases(x) {
		evidence := e.weigh(hint, c)
		if evidence == properties.BearsOut && hint.Name == properties.Coarser {
			out, up := e.last.Exhibit().Leans()
			outwards[out]++
			upwards[up]++
		}
		if seen[evidence]++; seen[properties.Contradicts] > 0 || seen[properties.BearsOut] == enough {
			break
		}
	}
	if seen[properties.Contradicts] > 0 || seen[properties.BearsOut] < max(fewest, 4*seen[properties.Doubts]) {
		return false
	}
	// Rounding errs both ways, whereas a term too many or too few errs one way. Truncation may always lower the magnitude.
	bothWays := min(outwards[false], upwards[true], upwards[false]) >= 2
	if hint.Name == properties.Coarser && (!bothWays || e.fades(hint, x)) {
		return false
	}
	// Another mistake may look the same with most values, and the draws reach only some regimes.
	return !slices.ContainsFunc(e.underEachRegime(larger), func(c shapes.Case) bool { return e.weigh(hint, c) == properties.Contradicts })
}

// fades reports whether the error gets far smaller than rounding's as a size grows, as one term's share of a sum does.
func (e *explainer) fades(hint properties.Hint, x *Explanation) bool {
	inside := x.failingInside()
	for _, axis := range e.Scope.Operator.Space.AxisNames() {
		c := e.Case
		c.Shape = slices.MaxFunc(inside, func(a, b shapes.Shape) int { return a.Size(axis) - b.Size(axis) })
		if e.weigh(hint, c) == properties.Doubts && hint.Dwarfs(e.last.Exhibit()) {
			return true
		}
	}
	return false
}

// freshCases draws cheap cases within the rule.
func (e *explainer) freshCases(x *Explanation) iter.Seq[shapes.Case] {
	const mostDraws, mostCases = 200, 32
	region, err := e.Scope.Region.Where(x.Rule.String())
	if err != nil {
		region = e.Scope.Region
	}
	operator := e.Scope.Operator
	budget := max(operator.Modest/4, 2*operator.Space.Cost(e.Case.Shape))
	return func(yield func(shapes.Case) bool) {
		for number, cases := 0, 0; number < mostDraws && cases < mostCases && e.err == nil; number++ {
			c, undrawn := e.Scope.DrawIn(region, 2*spareNumbers-1-number)
			if !x.Rule.Holds(c.Shape) {
				c.Shape = x.Failing[number%len(x.Failing)]
			}
			// The options stay, as the mistake may be in the path of one. Every other case keeps the values that show the bug.
			if c.Options, c.Layouts, c.Relation = e.Case.Options, e.Case.Layouts, e.Case.Relation; number%2 == 1 {
				c.DType, c.StateDType, c.Values = e.Case.DType, e.Case.StateDType, e.Case.Values
			}
			if undrawn != nil || operator.Space.Cost(c.Shape) > budget {
				continue
			}
			if cases++; !yield(c) {
				return
			}
		}
	}
}

// weigh runs a case, and returns what its reply says of a hint.
func (e *explainer) weigh(hint properties.Hint, c shapes.Case) properties.Evidence {
	if answer := e.askOfBug(c); answer != shapes.Hidden && (!e.last.Failed() || e.last.HasWrongOutput()) {
		return hint.Test(e.Judge.Operator, e.Judge.Arithmetic, e.last.Exhibit(), e.last.Failed())
	}
	// Other wrong values may be another bug's, but they may also show that the zeros were computed.
	if hint.Name == properties.Unwritten && e.last.HasWrongOutput() && !e.last.Unwritten {
		return properties.Contradicts
	}
	return properties.SaysNothing
}
