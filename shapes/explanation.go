package shapes

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An Explanation is a rule and the evidence for it.
type Explanation struct {
	Rule *Rule
	// Borders are changes to the minimal case, such as "len=64", that make it pass.
	Borders []string
	// Irrelevant are the axes that were varied, and are in no condition.
	Irrelevant []string
	// Trials are fresh cases on which the finished rule was tested.
	Trials []Trial
	// Overreaches says that the rule takes in too many of the shapes that pass, however few those are.
	Overreaches bool
	// Failing are all the shapes that failed.
	Failing []Shape
	// DependsOnData says that a shape passed with some values, and failed with others.
	DependsOnData bool
	// Fades names what makes the failure too faint to see, once it is large.
	Fades []string
	// Unfinished says that time ran out, or an error came, before the last trial.
	Unfinished bool
	// Showings are cases whose values showed the failure at shapes where the minimal case's did not.
	Showings []Case
	// Fallback, if set, has another rule and its own trials, for use if this rule's trials refute it.
	Fallback *Explanation

	source *exploring
}

// Refit drops the failures that another bug accounts for, and takes the rule of the rest if that is simpler.
func (e *Explanation) Refit(othersOwn func(Shape) bool) {
	if e.source == nil {
		return
	}
	x := *e.source
	x.samples = slices.DeleteFunc(slices.Clone(x.samples), func(s sample) bool { return s.fails && othersOwn(s.Shape) })
	if len(x.samples) == len(e.source.samples) {
		return
	}
	if x.relearn(); x.rule.price() < e.Rule.price() {
		trials := slices.Clone(e.Trials)
		for i := range trials {
			trials[i].Inside = x.rule.Holds(trials[i].Shape)
		}
		fallback := e.Fallback
		*e = x.explanation(trials)
		e.Fallback = fallback
	}
}

// A Trial is a shape inside a rule or just outside it, and what it did.
type Trial struct {
	Shape
	Inside, Fails bool
	Flips         bool // it failed only with other values than the first
	Unjudged      bool // it passed, as nothing can be judged at its shape
}

func (x *exploring) explanation(trials []Trial) Explanation {
	trials = slices.DeleteFunc(slices.Clone(trials), func(t Trial) bool { return !t.Fails && x.unjudged[fmt.Sprint(t.Shape)] })
	e := Explanation{Rule: x.rule, Trials: trials, Overreaches: x.overreaches(), DependsOnData: x.flips > 0, Showings: x.showings, Unfinished: x.cutShort, source: x}
	for _, c := range x.faded {
		if !slices.Contains(e.Fades, c.left.String()) {
			e.Fades = append(e.Fades, c.left.String())
		}
	}
	varied := map[string]bool{}
	for _, s := range x.samples {
		if !s.fails {
			continue
		}
		e.Failing = append(e.Failing, s.Shape)
		for _, ed := range x.edits {
			varied[ed.axis] = varied[ed.axis] || x.rule.Holds(s.Shape) && ed.size(s.Shape) != ed.size(x.anchor.Shape)
		}
	}
	for _, ed := range x.axisEdits {
		if varied[ed.axis] && !x.rule.dependsOn(ed.axis) && !(&Rule{x.rule.space, x.faded}).dependsOn(ed.axis) && !slices.Contains(e.Irrelevant, ed.axis) {
			e.Irrelevant = append(e.Irrelevant, ed.axis)
		}
		e.Borders = append(e.Borders, x.borders(ed)...)
	}
	return e
}

// borders returns the nearest passing value on each side of the anchor, along one edit.
func (x *exploring) borders(ed edit) (borders []string) {
	from, nearest := ed.size(x.anchor.Shape), map[bool]int{}
	for _, s := range x.samples {
		n := ed.size(s.Shape)
		if moved := ed.apply(x.anchor.Shape, n); s.fails || x.unjudged[fmt.Sprint(s.Shape)] || x.rule.Holds(s.Shape) || !moved.equal(s.Shape) {
			continue
		}
		if known, ok := nearest[n > from]; !ok || (n < known) == (n > from) {
			nearest[n > from] = n
		}
	}
	for _, n := range slices.Sorted(maps.Values(nearest)) {
		moved, changes := ed.apply(x.anchor.Shape, n), []string{fmt.Sprintf("%s=%d", ed.axis, n)}
		if ed.kind == raggedAxis && len(x.Region.Space.points(x.anchor.Shape)) > 1 && moved.seqs() <= 4 {
			changes[0] = listName(ed.axis) + "=" + strings.ReplaceAll(fmt.Sprint(moved.Lengths(ed.axis)), " ", ", ")
		}
		for _, axis := range x.Region.Space.Axes {
			if axis.Name != ed.axis && moved.Axes[axis.Name] != x.anchor.Shape.Axes[axis.Name] {
				changes = append(changes, fmt.Sprintf("%s=%d", axis.Name, moved.Axes[axis.Name]))
			}
		}
		borders = append(borders, strings.Join(changes, " "))
	}
	return borders
}
