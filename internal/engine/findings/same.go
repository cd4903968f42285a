package findings

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/opdiff/opdiff/internal/layout"
	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/properties"
	"github.com/opdiff/opdiff/shapes"
)

// Same reports whether two findings are one bug. docs/internals/engine.md states the rules.
// The second may be a failure that was only just seen; then only the first rule can apply.
func (s *Set) Same(known, f *record.Finding) bool {
	for _, a := range Parts(known) {
		for _, b := range Parts(f) {
			if s.inPlaceOf(b, a) {
				return true
			}
			if b.Runs > 1 && slices.ContainsFunc(rules, func(rule sameRule) bool { return rule(s, a, b) || rule(s, b, a) }) {
				return true
			}
		}
	}
	return false
}

// A sameRule reports whether f repeats the other. Each is tried both ways round.
type sameRule func(s *Set, f, other *record.Finding) bool

var rules = []sameRule{(*Set).inPlaceOf, (*Set).fadesFrom, (*Set).extends, (*Set).continues, (*Set).sharesACause, (*Set).isAsElusive, (*Set).differsByLuck, (*Set).passesALimit}

func alike(f, other *record.Finding) bool { return Failure(f).Like(Failure(other)) }

// bothWrong reports whether both spoil values, and either both or neither leave them unwritten.
func bothWrong(f, other *record.Finding) bool {
	return f.Kind.OfValues() && other.Kind.OfValues() && f.Unwritten == other.Unwritten
}

// inPlaceOf holds if f fails as the other has been seen to, at its shape or within its rule.
func (s *Set) inPlaceOf(f, other *record.Finding) bool {
	// Until it has been shrunk, a failure is put down to wrong values that are known there, unless it brings NaN.
	seen := f.Runs <= 1 && Failure(f).HasWrongOutput() && other.Symptoms != nil && (f.Kind != op.NonFinite || other.Symptoms.NonFinite())
	if !seen && !alike(f, other) {
		return false
	}
	sameRule := f.Evidence != nil && other.Evidence != nil && slices.Equal(f.Rule, other.Rule)
	return s.PartCovers(other, f.Case) || (sameRule || reflect.DeepEqual(f.Shape, other.Shape)) && maps.Equal(f.Needs, other.Needs)
}

// Sharp reports whether f's rule holds whatever the values are.
func Sharp(f *record.Finding) bool {
	const fewMisses = 2
	e := f.Evidence
	return e != nil && e.Inside[1] > 0 && e.Inside[1]-e.Inside[0] < fewMisses && !Failure(f).NearLimit() && neededRegimes(f) == nil
}

// exact reports whether f's rule is sharp, and no shape has been seen both to pass and to fail.
func exact(f *record.Finding) bool { return Sharp(f) && !f.Evidence.DependsOnData }

// Refuted reports whether a rule failed its test on fresh cases. Either under a third of those
// inside it failed, or the values have a say and those outside failed at least half as often.
func Refuted(e *record.Evidence) bool {
	const fewest = 6
	failedIn, in, failedOut, out := e.Inside[0], e.Inside[1], e.Outside[1]-e.Outside[0], e.Outside[1]
	return in >= fewest && (3*failedIn < in || e.DependsOnData && out >= fewest && 2*failedOut*in >= failedIn*out)
}

func neededRegimes(f *record.Finding) (names []string) {
	for name := range f.Needs {
		if f.Case.Values[name] != "" {
			names = append(names, name)
		}
	}
	return names
}

// fadesFrom holds if f is the other's wrong values as they overflow, vanish or barely show: it has
// no sharp edge of its own, and lies mostly within the other's rule, or that has no sharp edge either.
func (s *Set) fadesFrom(f, other *record.Finding) bool {
	rule, nearLimit := s.Rule(other), Failure(f).NearLimit()
	switch {
	case !f.Kind.OfValues() || !other.Kind.OfValues():
		return false
	case nearLimit && bothWrong(f, other) && (Failure(other).NearLimit() || len(other.Rule) > 0 && !Sharp(other)):
		return true
	case rule == nil || !Steady(other) || f.Evidence == nil && !nearLimit:
		return false
	}
	ownCondition := f.Kind != op.Zero && slices.ContainsFunc(f.Rule, func(condition string) bool { return !hasEdge(other, condition) })
	ownEdge := exact(f) && ownCondition || !rule.Holds(f.Shape) && (exact(f) || Sharp(f) && exact(other))
	// Two bugs that each need settings of their own are not one for striking at every shape.
	if ownEdge || !f.Case.Has(other.Needs) && (len(other.Rule) == 0 || Sharp(f)) {
		return false
	}
	sample, within := []shapes.Shape{f.Shape}, 0
	if f.Evidence != nil {
		sample = append(sample, f.Evidence.FailsAt...)
	}
	for _, shape := range sample {
		if rule.Holds(shape) {
			within++
		}
	}
	return 2*within >= len(sample)
}

// hasEdge reports whether f's rule has a condition. An upper bound may differ in its number, since other bugs often hide just where it lies.
func hasEdge(f *record.Finding, condition string) bool {
	size := capped(condition)
	return slices.ContainsFunc(f.Rule, func(own string) bool { return own == condition || size != "" && capped(own) == size })
}

// extends holds if shrinking f stopped at the border of the other's rule, and every step that makes
// f pass also leaves that rule from across the border. Two bugs would share those edges only by chance.
func (s *Set) extends(f, other *record.Finding) bool {
	rule := s.Rule(other)
	if rule == nil || !alike(f, other) && !bothWrong(f, other) || !f.Case.Has(other.Needs) || rule.Holds(f.Shape) {
		return false
	}
	return slices.ContainsFunc(f.BlockedBelow, func(across shapes.Shape) bool {
		return rule.Holds(across) && !slices.ContainsFunc(f.PassesBelow, func(step shapes.Shape) bool { return rule.Holds(f.Shape.Meet(across, step)) })
	})
}

var upperBound = regexp.MustCompile(`^([^%]+)<=\d+$`)

// capped returns what a condition holds under a number, or "" if it is no upper bound.
func capped(condition string) string {
	if match := upperBound.FindStringSubmatch(condition); match != nil {
		return match[1]
	}
	return ""
}

// continues holds if f lies past an upper bound of the other's rule, and the rule's remaining conditions
// explain every step that makes f pass, the one back towards that bound among them.
func (s *Set) continues(f, other *record.Finding) bool {
	if s.Rule(other) == nil || !bothWrong(f, other) || !f.Case.Has(other.Needs) {
		return false
	}
	for i, condition := range other.Rule {
		size := capped(condition)
		if size == "" || !slices.ContainsFunc(f.PassesBelow, func(step shapes.Shape) bool { return step.Size(size) < f.Shape.Size(size) }) {
			continue
		}
		rest := s.parsed(slices.Concat(other.Rule[:i], other.Rule[i+1:]))
		if rest != nil && rest.Holds(f.Shape) && !s.Rule(other).Holds(f.Shape) && !slices.ContainsFunc(f.PassesBelow, rest.Holds) {
			return true
		}
	}
	return false
}

// sharesACause holds if both make the same mistake, need the same kind of values within one rule or the same option at one shape, or break the same relation.
func (s *Set) sharesACause(f, other *record.Finding) bool {
	if f.Case.Relation != "" && other.Case.Relation != "" && alike(f, other) && (f.Case.Relation == other.Case.Relation || f.Step > 1 && f.Step == other.Step) {
		return true
	}
	// An address that is wrong gives wrong values or a crash, by where it lands.
	misreads := func(f *record.Finding) bool { return f.Minimal && (f.Kind.OfValues() || f.Kind == op.Crash) }
	if own := neededLayouts(f); own != "" && misreads(f) && misreads(other) && own == neededLayouts(other) {
		return true
	}
	if !f.Kind.OfValues() || !other.Kind.OfValues() {
		return false
	}
	rule := s.Rule(other)
	for name := range other.Needs {
		regime := f.Case.Values[name] != "" && (f.Evidence == nil || f.Needs[name] != "") && rule != nil && rule.Holds(f.Shape)
		if regime || f.Case.Options[name] != "" && f.Case.Options[name] == other.Case.Options[name] && reflect.DeepEqual(f.Shape, other.Shape) {
			return true
		}
	}
	// Many bugs leave something unwritten, so that takes a common remainder too.
	sameHint := f.Hint != "" && f.Hint == other.Hint && f.Meaning == other.Meaning
	return sameHint && f.Hint != properties.Unwritten || (sameHint || f.Unwritten && other.Unwritten) &&
		slices.ContainsFunc(f.Rule, func(c string) bool { return strings.Contains(c, "%") && slices.Contains(other.Rule, c) })
}

// neededLayouts sorts failures into those of strides, those of far offsets, and the rest. A kernel that ignores strides mostly ignores all.
func neededLayouts(f *record.Finding) (kind string) {
	for input, name := range f.Case.Layouts {
		needed := f.Needs[shapes.LayoutKey(input)]
		if kind = "strides"; layout.Reach(name) > 0 && (needed == "" || strings.Count(needed, "|")+1 == strings.Count(needed, "past-")) {
			return "offsets"
		}
	}
	return kind
}

// isAsElusive holds if both are flaky, or both need earlier calls, so that neither has an edge to compare.
// What was seen only once repeats any finding that it looks like.
func (s *Set) isAsElusive(f, other *record.Finding) bool {
	if once := f.Failed == 1 && f.Runs > 1; alike(f, other) && once {
		return true
	}
	return (alike(f, other) || f.Kind.OfValues() && other.Kind.OfValues()) &&
		(isFlaky(f) && isFlaky(other) || isStateful(f) && isStateful(other) && f.NeedsFreshKernel() == other.NeedsFreshKernel())
}

// differsByLuck holds if the values decide where both fail, so that their rules may differ by chance, and nothing
// else sets them apart: f has what the other needs, and either both need one regime or f's rule does not hold.
func (s *Set) differsByLuck(f, other *record.Finding) bool {
	byLuck := func(f *record.Finding) bool { return Steady(f) && f.Evidence != nil && f.Evidence.DependsOnData }
	if !byLuck(f) || !byLuck(other) || !alike(f, other) || !f.Case.Has(other.Needs) {
		return false
	}
	return Refuted(f.Evidence) && other.Case.Has(f.Needs) ||
		slices.ContainsFunc(neededRegimes(other), func(name string) bool { return f.Needs[name] != "" })
}

var numbers = regexp.MustCompile(`\d+`)

// passesALimit holds if both look like one limit on a size in bytes. Either they need different types, and their rules
// differ only in numbers, or their cases differ only in two sizes, and those have the same product.
func (s *Set) passesALimit(f, other *record.Finding) bool {
	if !alike(f, other) || len(f.Rule) == 0 || s.Space == nil {
		return false
	}
	form := func(f *record.Finding) string { return numbers.ReplaceAllString(strings.Join(f.Rule, ","), "") }
	if own, others := f.Needs[shapes.DTypeKey], other.Needs[shapes.DTypeKey]; own != "" && others != "" && own != others {
		return form(f) == form(other)
	}
	var own, others []int
	for _, axis := range s.Space.AxisNames() {
		_, plain := f.Shape.Axes[axis]
		if a, b := f.Shape.Size(axis), other.Shape.Size(axis); a != b && (plain || f.Shape.Lengths(axis) != nil) {
			own, others = append(own, a), append(others, b)
		}
	}
	// Two bugs that each begin at a tile, on different axes, leave the other axis at 1.
	return len(own) == 2 && min(own[0], own[1], others[0], others[1]) > 1 && own[0]*own[1] == others[0]*others[1]
}
