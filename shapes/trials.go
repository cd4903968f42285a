package shapes

import (
	"fmt"
	"maps"
	"slices"
)

// settle tests the rule, and while that shows it wrong, learns from the test and begins a new one.
func (x *exploring) settle() []Trial {
	const mostTests = 3
	for tests := 1; ; tests++ {
		tested, blamed, trials := x.rule, x.blame, x.examine()
		if tests == mostTests || !x.resume() || !slices.ContainsFunc(trials, func(t Trial) bool { return t.Inside != t.Fails }) {
			return trials
		}
		x.tracePasses(trials)
		if x.relearn(); !x.resume() || x.rule.String() == tested.String() {
			x.rule, x.blame = tested, blamed
			return trials
		}
		x.survey()
		x.lastProbe = x.probes + exploringProbes/4
		x.refine(1)
		x.confirm()
	}
}

// fallback returns another rule, with trials of its own, if it gets right what the rule's trials found wrong.
func (x *exploring) fallback(trials []Trial) *Explanation {
	wrong := slices.DeleteFunc(slices.Clone(trials), func(t Trial) bool { return t.Inside == t.Fails })
	if len(wrong) < 2 || !x.resume() {
		return nil
	}
	y := *x
	y.answers, y.samples = maps.Clone(x.answers), slices.Clone(x.samples)
	missesAFailure := func(t Trial) bool { return t.Fails && !y.rule.Holds(t.Shape) }
	// The probes crowd around the anchor, so a condition that the generator's shapes do not bear out may only describe that corner.
	y.rule = pruned(x.rule, slices.DeleteFunc(slices.Clone(x.samples), func(s sample) bool {
		return !x.distant[fmt.Sprint(s.Shape)] && !slices.ContainsFunc(x.edge, s.equal)
	}))
	if y.rule.String() == x.rule.String() || slices.ContainsFunc(wrong, missesAFailure) {
		// An "or" would join two bugs if the first rule could have it.
		y.rule, y.blame = x.Region.learn(x.anchor.Shape, x.samples, x.Noisy || x.flips >= flipsForNoise, x.Region.eitherTailAt)
		if slices.ContainsFunc(wrong, func(t Trial) bool { return y.rule.Holds(t.Shape) != t.Fails }) {
			return nil
		}
	}
	other := y.explanation(y.examine())
	x.err = y.err
	return &other
}

// examine gives the rule its test and its audit.
func (x *exploring) examine() []Trial {
	trials := x.test()
	x.cutShort = x.err != nil
	return append(trials, x.audit()...)
}

// tracePasses looks for the sizes that made trials within the rule pass. If as many passed with only some values, luck did.
func (x *exploring) tracePasses(trials []Trial) {
	var passed []Shape
	flips := 0
	for _, t := range trials {
		if t.Flips {
			flips++
		} else if t.Inside && !t.Fails && len(x.Region.Space.points(t.Shape)) == 1 { // several lengths may pass for their order
			passed = append(passed, t.Shape)
		}
	}
	x.lastProbe = x.probes + exploringProbes/4
	for i := 0; i < len(passed) && len(passed) > flips; i++ {
		x.closeIn(passed[i], Passes)
	}
}

// test runs the finished rule on shapes and data that it was not made from: across the domain, and near what failed.
func (x *exploring) test() (trials []Trial) {
	// Each condition is one more way to be wrong.
	wanted, spread := 32+16*min(len(x.rule.conditions), 4), x.spread()
	across := func() (Shape, bool) {
		c, ok := spread.next()
		return c.Shape, ok
	}
	sources := []func() (Shape, bool){across, across, across, x.anyInside, x.anyOutside}
	for i := 0; i < 4*wanted && len(trials) < wanted && x.err == nil; i++ {
		s, ok := sources[i%len(sources)]()
		if !ok {
			continue
		}
		answer, flips := x.probe(x.anchor.withShape(s).reseeded(x.probes)), false
		if answer == Passes && (x.flips > 0 || x.rule.Holds(s)) {
			again, _ := x.run(x.anchor.withShape(s))
			answer, flips = max(answer, again), again == Fails
		}
		x.record(s, answer, flips)
		if answer != Hidden {
			trials = append(trials, Trial{Shape: s, Inside: x.rule.Holds(s), Fails: answer == Fails, Flips: flips})
		}
	}
	return trials
}

// audit runs the generator's own shapes. A small share of the domain may be a large share of the failures
// or of the passes, so each side of the rule is run until enough shapes have fallen on the other.
func (x *exploring) audit() (trials []Trial) {
	const enoughOpposite, mostProbes, mostDraws, enoughWrong = 30, 200, 600, 5
	x.census = nil
	if x.Draw == nil {
		return nil
	}
	lastProbe, wrong := x.probes+mostProbes, 0
	if len(x.rule.conditions) == 0 { // no shape falls outside it
		lastProbe = x.probes + mostProbes/3
	}
	awaited := map[bool]int{true: enoughOpposite, false: enoughOpposite} // inside the rule, and outside it
	for range mostDraws {
		if max(awaited[true], awaited[false]) == 0 || x.probes >= lastProbe || wrong == enoughWrong || x.err != nil || x.hurried() {
			break
		}
		x.draws++
		c, ok := x.Draw(x.Region, x.draws)
		if !ok {
			continue
		}
		inside := x.rule.Holds(c.Shape)
		if awaited[inside] = max(awaited[inside]-1, 0); awaited[false] > 0 {
			x.census = append(x.census, c.Shape)
		}
		_, seen := x.answers[fmt.Sprint(c.Shape)]
		if seen || slices.ContainsFunc(trials, func(t Trial) bool { return t.equal(c.Shape) }) || awaited[!inside] == 0 || x.Region.Space.Cost(c.Shape) > x.Budget || x.avoids(c.Shape) {
			continue
		}
		answer, flips := x.run(x.anchor.withShape(c.Shape))
		if inside && answer == Passes && x.failsWithOtherValues(c) {
			answer, flips = Fails, true
		}
		if answer == Hidden || x.err != nil {
			continue
		}
		trials = append(trials, Trial{Shape: c.Shape, Inside: inside, Fails: answer == Fails, Flips: flips})
		if inside != (answer == Fails) {
			if wrong++; inside {
				awaited[false] += enoughOpposite / 2 // it takes more to tell a few such passes from too many
			}
			x.distant[fmt.Sprint(c.Shape)] = true
			x.record(c.Shape, answer, flips)
		}
	}
	return trials
}

// failsWithOtherValues tries a drawn case's shape with its own values, and with all that are known to reveal.
func (x *exploring) failsWithOtherValues(drawn Case) bool {
	const mostAlike = 4
	others := slices.Concat([]Case{x.withValuesOf(drawn)}, x.Revealing(x.anchor.withShape(drawn.Shape)), x.Alike[:min(len(x.Alike), mostAlike)])
	return slices.ContainsFunc(others, func(c Case) bool { return x.probe(c.withShape(drawn.Shape).reseeded(x.probes)) == Fails })
}

// overreaches reports whether the rule takes in over a tenth of the generator's passing shapes.
func (x *exploring) overreaches() bool {
	inside, outside, faint := 0, 0, 0
	for _, s := range x.census {
		switch answer := x.answers[fmt.Sprint(s)]; {
		case x.faint[fmt.Sprint(s)]:
			faint++
		case x.rule.Holds(s) && answer == Passes:
			inside++
		case !x.rule.Holds(s) && answer != Fails:
			outside++
		}
	}
	// Where as many shapes only just fail, those that pass have an error too, which is only just too small.
	return inside > max(1, faint) && 10*inside > inside+outside
}
