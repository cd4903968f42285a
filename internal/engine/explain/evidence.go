package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opdiff/opdiff/internal/engine/findings"
	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/shapes"
)

// agreement counts the fresh cases inside the rule that failed, and those outside it that passed, each as n of m.
// One outside that another bug covers does not count.
func (x *Explanation) agreement(othersOwn func(shapes.Shape) bool) (inside, outside [2]int) {
	for _, trial := range x.Trials {
		side := &inside
		if !trial.Inside {
			if side = &outside; othersOwn(trial.Shape) {
				continue
			}
		}
		if side[1]++; trial.Fails == trial.Inside {
			side[0]++
		}
	}
	return inside, outside
}

// Conclude gives f its last rule, or a note in place of one that its own test refutes. othersOwn says where another finding fails,
// and restOwns where the report gives this bug a further rule.
func (x *Explanation) Conclude(f *record.Finding, othersOwn, restOwns func(shapes.Shape) bool) {
	varies := false
	if x.whole != nil && x.whole.reachesFurther(x, othersOwn) {
		own := *f
		// An upper bound or a part of a tile may only be where one symptom gives way to the next.
		standsAlone := x.unearned(&own, othersOwn) == "" && findings.Sharp(&own) && !x.Rule.HasUpperBound() && !x.Rule.SplitsTile()
		if x.whole.AddTo(f, othersOwn); x.whole.unearned(f, othersOwn) == "" || !standsAlone {
			x, varies = x.whole, true
		} else {
			*f = own
		}
	}
	if note := x.unearned(f, othersOwn); note != "" && !x.holdsBesideTheRest(f, othersOwn, restOwns) && !x.fallsBack(f, othersOwn) {
		f.Notes, f.Rule, f.Needs, f.Evidence, f.Boundary = append(f.Notes, note), []string{}, nil, nil, nil
		if m := f.Models; m != nil {
			f.Models = &record.Models{Ran: m.Ran, Shape: m.Shape, Failed: m.Failed}
		}
		return
	}
	if varies {
		f.Notes = append(f.Notes, "its symptom varies with the case, and the rule takes in all of them")
	}
	if x.Fades != nil {
		f.Notes = append(f.Notes, "the error sinks under its limit as "+strings.Join(x.Fades, " or ")+" grows, so a large case may pass")
	}
}

// holdsBesideTheRest reports whether f's rule is earned as one of several that its bug has. If so, f gets that evidence.
func (x *Explanation) holdsBesideTheRest(f *record.Finding, othersOwn, restOwns func(shapes.Shape) bool) bool {
	if !slices.ContainsFunc(x.Trials, func(t shapes.Trial) bool { return t.Fails && !t.Inside && restOwns(t.Shape) }) && !slices.ContainsFunc(x.Failing, restOwns) {
		return false
	}
	accounted := func(s shapes.Shape) bool { return othersOwn(s) || restOwns(s) }
	part, e := *f, *f.Evidence
	e.Inside, e.Outside = x.agreement(accounted)
	if part.Evidence = &e; x.unearned(&part, accounted) != "" {
		return false
	}
	if f.Evidence = &e; f.Models != nil {
		m := *f.Models
		m.Outside, f.Models = nil, &m // another of the rules may take them in
	}
	return true
}

// fallsBack reports whether the fallback rule is earned. If so, f gets it.
func (x *Explanation) fallsBack(f *record.Finding, othersOwn func(shapes.Shape) bool) bool {
	if x.fallback == nil {
		return false
	}
	other := *f
	x.fallback.calls = x.calls
	if x.fallback.AddTo(&other, othersOwn); x.fallback.unearned(&other, othersOwn) != "" {
		return false
	}
	*f = other
	return true
}

// Refit is that of the rule. What was said of the models under the old one may no longer hold.
func (x *Explanation) Refit(othersOwn func(shapes.Shape) bool) {
	before := x.Rule
	if x.Explanation.Refit(othersOwn); x.Rule != before && x.models != nil {
		sorted := x.sortModels(x.Rule)
		sorted.Ran, sorted.Shape, sorted.Failed = x.models.Ran, x.models.Shape, x.models.Failed
		x.models = sorted
	}
}

func (x *Explanation) failingInside() []shapes.Shape {
	return slices.DeleteFunc(slices.Clone(x.Failing), func(s shapes.Shape) bool { return !x.Rule.Holds(s) })
}

// reachesFurther reports whether x has failures outside the other's rule that no other finding accounts for.
func (x *Explanation) reachesFurther(other *Explanation, othersOwn func(shapes.Shape) bool) bool {
	beyond := slices.DeleteFunc(slices.Clone(x.Failing), other.Rule.Holds)
	unexplained := slices.DeleteFunc(slices.Clone(beyond), othersOwn)
	return 2*len(unexplained) > len(beyond) || len(beyond) == 0 && !maps.Equal(x.needs, other.needs)
}

// unearned says why the rule that AddTo gave f must be withheld, if it must.
func (x *Explanation) unearned(f *record.Finding, othersOwn func(shapes.Shape) bool) string {
	const fewest = 5
	e, guess := f.Evidence, cmp.Or(strings.Join(f.Rule, ","), "every shape")
	passedInside, failedOutside := e.Inside[1]-e.Inside[0], e.Outside[1]-e.Outside[0]
	flips := 0
	for _, trial := range x.Trials {
		if trial.Flips {
			flips++
		}
		// Where the error grows with a size, the values decide just where it begins to show.
		if findings.Failure(f).NearLimit() && trial.Fails && !trial.Inside && x.Rule.AlmostHolds(trial.Shape) {
			failedOutside--
		}
	}
	modelFailed := f.Models != nil && f.Models.Failed && f.Models.Within == nil
	if modelFailed {
		failedOutside += 2 // a real model's shape weighs more than any other
	}
	// The fit may have left out failures too, where no list of conditions could take them in.
	leftOut := slices.DeleteFunc(slices.Clone(x.Failing), func(s shapes.Shape) bool {
		return x.Rule.Holds(s) || othersOwn(s) || e.DependsOnData && x.Rule.AlmostHolds(s)
	})
	counts := fmt.Sprintf("within the best guess, %s, %d of %d fresh cases failed", guess, e.Inside[0], e.Inside[1])
	if e.Outside[0] < e.Outside[1] {
		counts += fmt.Sprintf(", and so did %d of %d outside it", e.Outside[1]-e.Outside[0], e.Outside[1])
	}
	if x.Overreaches && passedInside == 0 {
		counts += ", but other shapes within it did not"
	}
	if modelFailed {
		counts += "; it leaves out " + f.Models.Ran + ", whose sizes failed"
	}
	soft := e.DependsOnData && len(f.Rule) > 0
	// An error that is close to its limit may only fade as a size grows.
	mayFade := soft && findings.Failure(f).NearLimit() && (x.Rule.HasUpperBound() || 4*passedInside > e.Inside[1])
	// A kind of mask or of values may place them by position. Where they fall in a tile then says nothing of the bug.
	describesValues := x.byPosition && x.Rule.SplitsTile()
	switch {
	case findings.Refuted(e), soft && failedOutside > 0 && passedInside > 0, mayFade, describesValues:
		return "it depends on the values, and has no rule: " + counts
	case failedOutside > 1:
		return "it has no rule, or there are several bugs: " + counts
	case len(leftOut) >= fewest && 25*len(leftOut) > len(x.Failing):
		return fmt.Sprintf("it has no rule, or there are several bugs: %s; %d other shapes failed too", counts, len(leftOut))
	// Luck makes more shapes pass with some values than with all. If it is the other way round, the shapes decide.
	case findings.Steady(f) && (x.Overreaches || !e.DependsOnData && 6*passedInside > e.Inside[1] || passedInside > max(2, flips) && 8*passedInside > e.Inside[1]):
		return "it has no rule: " + counts
	case x.Unfinished && f.Kind != op.Hang && e.Inside[1] < fewest || len(f.Rule) == 0 && e.Inside[1] == 0 && len(x.Failing) < 2:
		return fmt.Sprintf("it has no rule, as too few shapes could be tried; the best guess is %s, and a longer --explain-time may settle it", guess)
	}
	return ""
}

// AddTo gives a finding the rule, as it stands now, and the diagnosis.
func (x *Explanation) AddTo(f *record.Finding, othersOwn func(shapes.Shape) bool) {
	const sample = 8
	e := &record.Evidence{Borders: x.Borders, Irrelevant: x.Irrelevant, Calls: x.calls, DependsOnData: x.DependsOnData, Shows: x.shows}
	e.Inside, e.Outside = x.agreement(othersOwn)
	for i := range min(sample, len(x.Failing)) {
		e.FailsAt = append(e.FailsAt, x.Failing[i*len(x.Failing)/min(sample, len(x.Failing))])
	}
	f.Rule, f.Needs, f.Evidence, f.Boundary = x.Rule.Conditions(), x.needs, e, (*record.Boundary)(x.boundary)
	f.Models = x.models
	if m := x.models; m != nil && m.Failed && m.Within == nil && othersOwn(x.modelRan) {
		f.Models = &record.Models{Outside: m.Outside} // that failure was another bug's
	}
	x.diagnosis.AddTo(f)
}
