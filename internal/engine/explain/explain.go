// Package explain learns when a shrunk failure strikes, and what its error looks like.
package explain

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/opdiff/opdiff/internal/engine/judge"
	"github.com/opdiff/opdiff/internal/engine/repro"
	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/properties"
	"github.com/opdiff/opdiff/shapes"
)

// How many timeouts the rule of a hang may cost to find, and then to test.
const hangsToExplore, hangsToTest = 6, 2

// Options bound the work.
type Options struct {
	Time     time.Duration
	Timeout  time.Duration // that a hang costs
	Boundary bool          // whether to map the shapes around the case
	Found    []shapes.Case // the failing case as it was before shrinking
}

// An Explanation is when a failure strikes, and how it looks.
type Explanation struct {
	shapes.Explanation
	needs      map[string]string // the options, regimes and type without which it does not strike
	shows      map[string]string // the same where other values than the minimal case's had to show it
	byPosition bool              // it needs one kind of mask or of values, and not another
	boundary   *shapes.Boundary  // nil if no time was left for it
	models     *record.Models
	modelRan   shapes.Shape // if one was run
	sortModels func(*shapes.Rule) *record.Models
	diagnosis  judge.Diagnosis
	calls      int

	// whole, if set, takes the failures with other symptoms for the same bug.
	whole *Explanation
	// fallback, if set, has the Fallback's rule.
	fallback *Explanation
}

// An explainer keeps the first error.
type explainer struct {
	*repro.Prober
	Options
	ctx      context.Context
	last     judge.Outcome
	failures int
	slow     bool                // a probe has waited out the timeout
	drawn    []map[string]string // the settings of some of the generator's cases
	err      error

	onlyZeros    bool // the bug plainly leaves its output unwritten
	otherSymptom bool // a probe has failed in another way, which the same bug could cause
	anySymptom   bool // such a failure counts as this one
}

// Explain probes around a failure. Running out of time only shortens that. There is an explanation even with an error.
func Explain(ctx context.Context, p *repro.Prober, options Options) (*Explanation, error) {
	e := &explainer{Prober: p, Options: options, ctx: ctx}
	p.Begin("explaining", options.Time, math.MaxInt32)
	if p.Before != nil {
		p.TiedTo = new(p.Case.Shape)
		defer func() { p.TiedTo = nil }()
	}
	before, larger := p.Runner.Charged(), e.enlarge()
	diagnosis := e.diagnose(larger)
	e.onlyZeros = diagnosis.Hint.Name == properties.Unwritten && p.Unwritten
	x := e.explain(larger, diagnosis)
	if x.calls = p.Runner.Charged() - before; e.otherSymptom && e.err == nil {
		e.anySymptom = true
		x.whole = e.explain(larger, diagnosis)
		x.whole.calls = p.Runner.Charged() - before
	}
	if errors.Is(e.err, repro.ErrBudget) {
		return x, nil
	}
	return x, e.err
}

func (e *explainer) explain(larger shapes.Case, diagnosis judge.Diagnosis) *Explanation {
	x := &Explanation{diagnosis: diagnosis, sortModels: func(rule *shapes.Rule) *record.Models { return sorted(e.modelsUnder(rule)) }, needs: e.needs(e.Case, larger)}
	x.Explanation = e.learnRule(x.needs)
	e.dropIdleRegimes(x)
	x.byPosition = e.needsOneKindOfValues(x.needs)
	x.models, x.modelRan = e.models(x)
	if !e.confirms(diagnosis.Hint, x, larger) {
		x.diagnosis.Hint = properties.Hint{}
	}
	if len(x.Showings) > 0 && e.err == nil {
		x.shows = e.needs(x.Showings[0], x.Showings[0])
	}
	if e.Boundary && e.Kind != op.Hang && !e.Stateful() && e.err == nil && len(x.Rule.Conditions()) > 0 {
		x.boundary = e.mapBoundary(x)
	}
	if x.Fallback != nil {
		fallback := *x
		fallback.Explanation = *x.Fallback
		fallback.models, fallback.modelRan = e.models(&fallback)
		x.fallback = &fallback
	}
	return x
}

func (e *explainer) ask(c shapes.Case) (answer shapes.Answer) {
	if e.Kind == op.Hang && e.slow && e.failures >= hangsToExplore+hangsToTest {
		e.err = repro.ErrBudget
	}
	if e.err != nil {
		return shapes.Hidden
	}
	started := time.Now()
	answer, e.last, e.err = e.Probe(e.ctx, c)
	// Probes go past the declared sizes, where a reference need not work.
	if _, unanswered := errors.AsType[judge.NoAnswer](e.err); unanswered && e.ctx.Err() == nil {
		e.last, e.err = judge.Outcome{}, nil
	} else if answer == shapes.Fails {
		e.failures++
		e.slow = e.slow || time.Since(started) >= e.Timeout
	} else if e.anySymptom && e.isOtherSymptom() {
		answer = shapes.Fails
	}
	return answer
}

// isOtherSymptom reports whether the last probe failed in a way that bad memory or bad arithmetic could share with the finding.
func (e *explainer) isOtherSymptom() bool {
	spoils := func(kind op.Kind) bool { return kind.OfValues() || kind == op.Crash || kind == op.Fault }
	return e.err == nil && e.last.Failed() && spoils(e.last.Kind) && spoils(e.Kind)
}

func (e *explainer) fails(c shapes.Case) bool { return e.ask(c) == shapes.Fails }

// askOfBug is ask, but wrong values may also overflow or vanish.
func (e *explainer) askOfBug(c shapes.Case) shapes.Answer {
	answer := e.ask(c)
	switch spoiled := e.err == nil && e.last.Failed() && e.last.Kind.OfValues(); {
	case e.anySymptom, !spoiled || !e.Kind.OfValues():
	case e.onlyZeros && !e.last.Unwritten, !e.Unwritten && e.last.Unwritten && e.last.Kind == op.Wrong:
		answer = shapes.Hidden // it may be another bug's trace
	case e.Kind == op.Wrong:
		answer = shapes.Fails
	case e.last.Kind == op.Wrong && e.Other == nil:
		e.Other = &c
	}
	e.otherSymptom = e.otherSymptom || answer != shapes.Fails && e.isOtherSymptom()
	return answer
}

// askForRule is askOfBug, but a shape that is too small to judge passes: no bug can be seen in a norm of one element.
func (e *explainer) askForRule(c shapes.Case) shapes.Answer {
	answer := e.askOfBug(c)
	if e.err != nil || e.last.Status != record.Unjudged {
		return answer
	}
	for axis, size := range c.Shape.Axes {
		if size == 1 && e.Case.Shape.Size(axis) > 1 {
			return shapes.Passes
		}
	}
	if e.Case.Shape.Covers(c.Shape) {
		return shapes.Passes
	}
	return answer
}

// spareNumbers is where the cases that explaining draws begin. No campaign reaches them by counting.
const spareNumbers = 1 << 29

func (e *explainer) learnRule(needs map[string]string) shapes.Explanation {
	// The minimal case's neighbours give a rule its lower bounds, even if no time is left for more.
	var neighbours []shapes.Trial
	for _, c := range e.Scope.Neighbours(e.Case) {
		if e.askForRule(c) == shapes.Passes {
			neighbours = append(neighbours, shapes.Trial{Shape: c.Shape, Unjudged: e.last.Status == record.Unjudged})
		}
	}
	modest := e.Scope.Operator.Modest
	learned, _ := shapes.Explorer{
		Region: e.Scope.Region, Budget: modest, Revealing: e.Scope.Revealing, Noisy: e.NearLimit(), Avoid: e.Avoids,
		Compiled: e.Scope.CompiledAxes(), Found: e.Found, Alike: e.alike(needs),
		Usual: modest / 8 / math.Sqrt(float64(repro.RunsToSee(e.Rate, repro.ProbeRisk))),
		Probe: func(c shapes.Case) (shapes.Answer, error) {
			answer := e.askForRule(c)
			return answer, e.err
		},
		Faint:    func() bool { return e.last.NearLimit() },
		Unjudged: func() bool { return e.last.Status == record.Unjudged },
		Draw: func(part *shapes.Region, number int) (shapes.Case, bool) {
			c, err := e.Scope.DrawIn(part, spareNumbers+number)
			return c, err == nil
		},
		Hurry: func() bool {
			reserve := e.Time / 3 // for the test, and for a second rule if one is needed
			if e.otherSymptom && !e.anySymptom {
				reserve *= 2
			}
			return e.TimeLeft() < reserve || e.Kind == op.Hang && e.failures >= hangsToExplore && e.slow
		},
	}.Explore(e.Case, neighbours)
	return learned
}

func (e *explainer) mapBoundary(x *Explanation) *shapes.Boundary {
	return e.Scope.Region.MapBoundary(e.Case.Shape, x.Rule, func(s shapes.Shape) shapes.Answer {
		c := e.Case
		c.Shape = s
		answer := e.ask(c)
		for _, other := range e.Scope.Revealing(c) {
			// At so small a shape, one set of values may not show the error.
			if answer == shapes.Passes && x.Rule.Holds(s) && other.Has(x.needs) && e.fails(other) {
				answer = shapes.Fails
			}
		}
		return answer
	})
}
