package shapes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// An Answer is what a probe learned about a failure.
type Answer int

// The answers, from the least telling.
const (
	Hidden Answer = iota // nothing: another bug is in the way, or the case was not judged
	Passes
	Fails
)

const (
	exploringProbes = 420
	probesPerRound  = 24
	flipsForNoise   = 4
)

// An Explorer finds the rule of a failure, by probing around its minimal case.
type Explorer struct {
	Region *Region
	// Budget is the cost of the largest shape to try. One over Usual is tried only where no cheaper one will do.
	Budget, Usual float64

	// Probe runs a case. An error ends the exploring.
	Probe func(Case) (Answer, error)
	// Revealing returns the case with other values that show most faults.
	Revealing func(Case) []Case
	// Draw, if set, returns the generator's case with some number, within a part of the region.
	Draw func(part *Region, number int) (Case, bool)
	// Found holds failing cases that the anchor was shrunk from.
	Found []Case
	// Alike holds the anchor under other regimes that are known to show the same failure.
	Alike []Case
	// Avoid, if set, says where a probe would be hidden.
	Avoid func(Case) bool
	// Faint, if set, reports whether the last probe failed only just.
	Faint func() bool
	// Unjudged, if set, reports whether the last probe passed only as nothing can be judged at its shape.
	Unjudged func() bool
	// Hurry, if set, says when to stop exploring and test the rule as it stands.
	Hurry func() bool
	// Noisy says that the data are known to decide whether many shapes fail.
	Noisy bool
	// Compiled lists the axes along which each new size is dear. They are swept last, and at few sizes.
	Compiled []string
}

type exploring struct {
	Explorer
	anchor                   Case
	random                   Stream
	axisEdits                []edit
	edits                    []edit // those, and the ones for tied pairs
	answers                  map[string]Answer
	samples                  []sample
	rule                     *Rule
	blame                    blame
	flips                    int // shapes that have both passed and failed
	probes, lastProbe, draws int
	edge                     []Shape         // the anchor's neighbours that pass
	distant                  map[string]bool // the shapes that the generator gave
	faint                    map[string]bool // the shapes at which the failure has been so
	unjudged                 map[string]bool // the shapes that pass, but are no evidence to report
	faded                    []condition     // the bounds beyond which it is too faint to see
	showings                 []Case          // other values, which show the failure where the anchor's do not
	census                   []Shape         // the generator's shapes, as far as the last audit ran all that the rule takes in
	cutShort                 bool
	err                      error
}

var errEnough = errors.New("enough probes")

// Explore returns the rule of the failure of anchor. known holds what is
// already known of other shapes. With an error, the rule is the best so far.
func (ex Explorer) Explore(anchor Case, known []Trial) (Explanation, error) {
	x := &exploring{Explorer: ex, anchor: anchor, random: Stream(anchor.Seed), axisEdits: ex.Region.Space.axisEdits(), answers: map[string]Answer{}, faint: map[string]bool{}, unjudged: map[string]bool{}, distant: map[string]bool{}, lastProbe: exploringProbes}
	least := 4 * ex.Region.Space.Cost(anchor.Shape)
	x.Budget, x.Usual = max(ex.Budget, least), max(cmp.Or(ex.Usual, ex.Budget), least)
	if len(ex.Region.Space.points(anchor.Shape)) > 1 {
		for i, axis := range ex.Region.Space.ragged() {
			x.axisEdits = slices.Insert(x.axisEdits, 2*i+1, shortestEdit(axis.Name, false))
		}
	}
	x.edits = slices.Concat(x.axisEdits, ex.Region.Space.tieEdits())
	x.record(anchor.Shape, Fails, false)
	for _, t := range known {
		x.record(t.Shape, map[bool]Answer{true: Fails, false: Passes}[t.Fails], false)
		if x.unjudged[fmt.Sprint(t.Shape)] = t.Unjudged; !t.Fails {
			x.edge = append(x.edge, t.Shape)
		}
	}
	x.relearn()
	x.crossEdge()
	// Probes may run out, so the axes that are known to matter come first.
	matters := func(e edit) bool { return x.rule.dependsOn(e.axis) }
	edits := slices.Concat(slices.DeleteFunc(slices.Clone(x.edits), func(e edit) bool { return !matters(e) }), slices.DeleteFunc(slices.Clone(x.edits), matters))
	slices.SortStableFunc(edits, func(a, b edit) int {
		return min(slices.Index(x.Compiled, a.axis), 0) - min(slices.Index(x.Compiled, b.axis), 0)
	})
	for _, e := range edits {
		x.sweep(e)
		x.relearn()
	}
	x.refine(3)
	for _, c := range x.Found {
		if x.lastProbe += 4; !x.rule.Holds(c.Shape) && x.ask(c.Shape) == Passes {
			x.showsWith(c)
		}
		x.relearn()
	}
	for round := 0; round < surveyRounds && x.resume() && x.survey(); round++ {
		x.lastProbe = x.probes + exploringProbes/3
		x.refine(1)
	}
	if x.resume() {
		x.confirm()
	}
	explanation := x.explanation(x.settle())
	explanation.Fallback = x.fallback(explanation.Trials)
	return explanation, x.err
}

// refine challenges the rule until it has stood for so many rounds.
func (x *exploring) refine(rounds int) {
	for unchanged := 0; unchanged < rounds && x.err == nil; unchanged++ {
		if x.challenge() {
			unchanged = -1
		}
	}
	x.resume()
}

// resume reports whether the next stage may begin, after one that may have used up its probes.
func (x *exploring) resume() bool {
	if x.err == errEnough {
		x.err, x.lastProbe = nil, x.probes
	}
	return x.err == nil && !x.hurried()
}

func (x *exploring) relearn() {
	x.samples = slices.DeleteFunc(x.samples, func(s sample) bool { return !s.fails && x.hasFaded(s.Shape) })
	x.learnFrom(x.samples)
	if x.flips < flipsForNoise && x.showings == nil && x.severalBugs() {
		x.learnFrom(slices.DeleteFunc(slices.Clone(x.samples), func(s sample) bool { return s.fails && x.distant[fmt.Sprint(s.Shape)] }))
	}
	if i := slices.IndexFunc(x.rule.conditions, x.fadesAt); i >= 0 {
		x.faded = append(x.faded, x.rule.conditions[i])
		x.relearn()
	}
}

func (x *exploring) learnFrom(samples []sample) {
	// The shrinker has tried the anchor's edge with many values, so a pass there counts double.
	for _, s := range samples {
		if !s.fails && slices.ContainsFunc(x.edge, s.equal) {
			samples = append(slices.Clip(samples), s)
		}
	}
	x.rule, x.blame = x.Region.learn(x.anchor.Shape, samples, x.Noisy || x.flips >= flipsForNoise, nil)
}

// severalBugs reports whether the rule leaves out many failures from across the domain. Those would only bend it out of shape.
func (x *exploring) severalBugs() bool {
	const fewest = 4
	failed, outside := 0, 0
	for _, s := range x.samples {
		if s.fails && x.distant[fmt.Sprint(s.Shape)] {
			if failed++; !x.rule.Holds(s.Shape) {
				outside++
			}
		}
	}
	return outside >= fewest && 8*outside > failed
}

// fadesAt reports whether a plain failure has become faint by an upper bound. It then only sinks under its limit there, as one term does in a long sum.
func (x *exploring) fadesAt(c condition) bool {
	bound, _ := c.bound()
	if x.Noisy || !c.isUpperBound() || bound <= 8*c.left.at(x.culprit(x.anchor.Shape)) {
		return false
	}
	// Any failure is faint with some values, so several near the bound must be, and half of those there.
	failed, faint := 0, 0
	for _, s := range x.samples {
		if at := c.left.at(x.culprit(s.Shape)); s.fails && at <= bound && 4*at >= 3*bound {
			if failed++; x.faint[fmt.Sprint(s.Shape)] {
				faint++
			}
		}
	}
	return faint > 1 && 2*faint >= failed
}

// hasFaded reports whether a pass at s says nothing of the bug.
func (x *exploring) hasFaded(s Shape) bool { return unmet(x.faded, x.Region.Space.sizes(s)) > 0 }

func (x *exploring) record(s Shape, answer Answer, flips bool) {
	key := fmt.Sprint(s)
	if _, seen := x.answers[key]; seen {
		return
	}
	if x.answers[key] = answer; answer != Hidden {
		x.samples = append(x.samples, sample{s, answer == Fails, flips})
	}
	if flips {
		x.flips++
	}
}

// ask probes a shape, once.
func (x *exploring) ask(s Shape) Answer {
	if answer, seen := x.answers[fmt.Sprint(s)]; seen || x.err != nil {
		return answer
	}
	if x.probes >= x.lastProbe || x.hurried() {
		x.err = errEnough
		return Hidden
	}
	if x.avoids(s) {
		return Hidden
	}
	answer, flips := x.run(x.anchor.withShape(s))
	if x.err == nil {
		x.record(s, answer, flips)
	}
	return answer
}

func (x *exploring) hurried() bool { return x.Hurry != nil && x.Hurry() }

func (x *exploring) avoids(s Shape) bool { return x.Avoid != nil && x.Avoid(x.anchor.withShape(s)) }

// run gives a surprising pass more chances, as these values may not show the failure there.
func (x *exploring) run(c Case) (answer Answer, flips bool) {
	answer = x.probe(c)
	if answer != Passes || x.flips == 0 && !x.rule.Holds(c.Shape) {
		return answer, false
	}
	others := []Case{c.reseeded(x.probes)}
	if x.flips >= flipsForNoise {
		others = append(others, c.reseeded(x.probes+1))
	}
	for _, showing := range x.showings {
		others = append(others, showing.withShape(c.Shape))
	}
	if x.rule.Holds(c.Shape) {
		others = append(others, x.Revealing(c)[0])
	}
	for _, other := range others {
		if x.probe(other) == Fails {
			return Fails, true
		}
	}
	return answer, false
}

func (x *exploring) probe(c Case) (answer Answer) {
	if x.err == nil {
		x.probes++
		answer, x.err = x.Probe(c)
	}
	if answer == Passes && x.hasFaded(c.Shape) {
		return Hidden
	}
	if answer == Passes && x.Unjudged != nil && x.Unjudged() {
		x.unjudged[fmt.Sprint(c.Shape)] = true
	}
	if answer == Fails && x.Faint != nil && x.Faint() {
		x.faint[fmt.Sprint(c.Shape)] = true
	}
	return answer
}

// sweep takes one size of the anchor over the usual edges, and closes in on the first changes.
func (x *exploring) sweep(e edit) {
	from := e.size(x.anchor.Shape)
	sizes := []int{from - 1, from + 1, from + 2, from + 7, from + 64, 2 * from, 1, 4, 16, 24, 48, 64, 81, 96, 128, 129, 200, 256, 513, 1100}
	for _, tile := range tilesAt(from) {
		sizes = append(sizes, 2*tile, from+tile, from+2*tile, from+tile/2)
	}
	if e.kind == seqsAxis {
		sizes = []int{from - 1, from + 1, from + 2, 8, 33, 130}
	}
	if slices.Contains(x.Compiled, e.axis) {
		sizes = []int{from - 1, from + 1, 2 * from, 64, 128}
	}
	sizes = slices.Compact(slices.Sorted(slices.Values(sizes)))
	at := func(n int) Answer {
		if n >= 1 {
			if s, ok := x.Region.place(e.apply(x.anchor.Shape, n), x.Budget); ok {
				return x.ask(s)
			}
		}
		return Hidden
	}
	const mostEdges = 3
	last, edges := 0, 0
	for _, n := range sizes {
		if at(n) == Hidden {
			continue
		}
		if before := at(last); last > 0 && before != at(n) && edges < mostEdges {
			edges++
			for lo, hi := last, n; hi-lo > 1; {
				if mid := (lo + hi) / 2; at(mid) == before {
					lo = mid
				} else {
					hi = mid
				}
			}
		}
		last = n
	}
}

// challenge tries the rule where it is most likely to be wrong, and reports whether it changed.
func (x *exploring) challenge() bool {
	before := x.rule.String()
	try := func(s Shape, found bool) bool {
		if !found {
			return false
		}
		answer := x.ask(s)
		if answer != Hidden && (answer == Fails) != x.rule.Holds(s) {
			x.closeIn(s, answer)
			x.relearn()
		}
		return answer != Hidden
	}
	for _, c := range x.rule.conditions {
		// Real sizes are mostly whole tiles, so the rule must be right about those.
		if axis, times := c.factors(); c.modulus() > 0 && times == nil {
			whole := (axis.at(x.culprit(x.anchor.Shape))/c.modulus() + 1) * c.modulus()
			try(x.Region.place(x.set(x.anchor.Shape, axis, whole), x.Budget))
			try(x.Region.place(x.set(x.anchor.Shape, axis, whole+c.modulus()), x.Budget))
		}
		// An exception claims that its size passes whatever the others are.
		if c.isException() {
			for _, s := range []Shape{x.anchor.Shape, x.anyFailing(), x.anyFailing()} {
				try(x.Region.place(x.set(s, c.left, c.right.n), x.Budget))
			}
		}
		// A product claims that either factor alone can reach its bound.
		if bound, _ := c.bound(); c.left.kind == '*' && c.op == ">=" {
			a, b := c.factors()
			try(x.Region.place(x.set(x.set(x.anchor.Shape, a, 1), b, bound), x.Budget))
			try(x.Region.place(x.set(x.set(x.anchor.Shape, b, 1), a, bound), x.Budget))
		}
	}
	for range probesPerRound / 4 {
		try(x.novelInside())
		try(x.familiarOutside())
		try(x.anyInside())
		try(x.anyOutside())
	}
	for i := 0; i < len(x.rule.conditions); i++ {
		const mostHalvings = 12
		for n := 0; n < mostHalvings && i < len(x.rule.conditions) && try(x.inTheGap(x.rule.conditions[i])); n++ {
		}
	}
	return x.rule.String() != before
}

// closeIn walks from a surprise toward the anchor, one size at a time, and so finds which sizes caused it.
func (x *exploring) closeIn(s Shape, surprise Answer) {
	for _, e := range x.axisEdits {
		near, far := e.size(x.anchor.Shape), e.size(s)
		for n := near; n != far; n = (near + far) / 2 {
			moved, ok := x.Region.place(e.apply(s, n), x.Budget)
			if ok && x.rule.Holds(moved) != (surprise == Fails) && x.ask(moved) == surprise {
				s, far = moved, n
			} else {
				near = n
			}
			if max(far-near, near-far) <= 1 || surprise == Fails {
				break
			}
		}
	}
}
