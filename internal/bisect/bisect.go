// Package bisect finds the build in which a failure came, or went.
package bisect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opdiff/opdiff/corpus"
	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/properties"
	"github.com/opdiff/opdiff/shapes"
)

// A Build is one point of a history.
type Build struct {
	Name, Subject string
	Parents       []int // earlier builds; the one before it if nil
	Target        op.Target
	// Prepare, if set, is called before Target is opened. An error from Skip skips the build, and any other ends the run.
	Prepare func(context.Context) error
}

type unbuildable struct{ error }

// Skip marks an error as the build's own.
func Skip(cause error) error { return unbuildable{cause} }

// A Config describes a bisection.
type Config struct {
	Campaign campaign.Config // without a Target; its search is used only if Case is nil
	Builds   []Build         // oldest first, and at least two
	Case     *corpus.Saved
	FindFix  bool // the first build is the bad one, rather than the last
}

// A State is what a build does with the failure that is being followed.
type State string

// The states.
const (
	Good    State = "good"
	Bad     State = "bad"
	Skipped State = "skipped" // it cannot tell, as when another bug masks this one
)

// A Step is the test of one build.
type Step struct {
	Build, Subject string
	State          State
	Detail         string
	Metrics        []properties.Metrics // of a passing run

	index int
	luck  float64 // the chance that a bad build would have seemed this good
}

// A Result is what a bisection learned.
type Result struct {
	BadEnd     campaign.Result // its finding, if any, is the failure that was followed
	Neighbours []shapes.Case   // that pass there
	FindFix    bool
	Steps      []Step // in the order of the history

	// Either First is the first bad build, or with FindFix the first good one; or Reason says why none is.
	First, Subject string
	Confidence     float64
	Reason         string
	Candidates     []string // if skipped builds hide the answer

	Interrupted bool
}

// doubtPerBuild is how much confidence each good verdict may cost. Calls are cheap beside builds.
const doubtPerBuild = 1e-4

type bisection struct {
	Config
	Result
	bad, good int // the ends
	trails    []*trail
	widened   bool
}

// A fatal error is one that is no build's fault.
type fatal struct{ error }

// Run bisects. An error is a mistake in the config or its case, or one from Prepare.
func Run(ctx context.Context, config Config) (*Result, error) {
	b := &bisection{Config: config, Result: Result{FindFix: config.FindFix}, bad: len(config.Builds) - 1}
	if config.FindFix {
		b.bad, b.good = b.good, b.bad
	}
	err := b.chooseCase(ctx)
	if err == nil {
		err = b.search(ctx)
	}
	if b.Interrupted = ctx.Err() != nil; b.Interrupted {
		b.Reason = "interrupted"
	} else if cause, ok := errors.AsType[fatal](err); ok {
		return nil, cause.error
	} else if err != nil {
		b.Reason = err.Error()
	}
	slices.SortFunc(b.Steps, func(x, y Step) int { return x.index - y.index })
	return &b.Result, nil
}

// chooseCase takes the given case, or else searches the bad end for a failure that the good end lacks.
func (b *bisection) chooseCase(ctx context.Context) error {
	if b.Case != nil {
		b.trails = []*trail{{saved: *b.Case}}
		if b.Campaign.Where != "" {
			return fatal{errors.New("--where narrows the search for a case, and --case gives one; leave one of them out")}
		}
		if err := campaign.Validate(b.Campaign.Operators, []corpus.Saved{*b.Case}); err != nil {
			return fatal{err}
		}
		return nil
	}
	bad, good := b.Builds[b.bad], b.Builds[b.good]
	if err := b.prepare(ctx, bad); err != nil {
		return fmt.Errorf("%s should be the bad end, but %w", bad.Name, err)
	}
	baseline, err := b.open(ctx, good)
	if err != nil {
		return fmt.Errorf("%s should be the good end, but %w", good.Name, err)
	}
	defer baseline.Close()

	config := b.Campaign
	config.Target, config.FailFast, config.Baseline, config.Brief = bad.Target, true, baseline, true
	found, err := campaign.Check(ctx, config)
	if err != nil {
		return fatal{err}
	}
	switch b.BadEnd = *found; {
	case found.Findings == nil && found.Stopped != "":
		return fmt.Errorf("%s should be the bad end, but it cannot be run: %s", bad.Name, found.Stopped)
	case found.Findings == nil:
		return fmt.Errorf("found no case that fails on %s and passes on %s; give one with --case", bad.Name, good.Name)
	}
	f := found.Findings[0]
	b.trails = []*trail{{saved: corpus.Saved{Case: f.Saved(found.Operator), Path: f.File}}}
	return nil
}

func (b *bisection) prepare(ctx context.Context, build Build) error {
	if build.Prepare == nil {
		return nil
	}
	if b.Campaign.Progress != nil {
		b.Campaign.Progress(campaign.Progress{Activity: "building " + build.Name})
	}
	err := build.Prepare(ctx)
	if _, own := errors.AsType[unbuildable](err); err != nil && !own {
		return fatal{err}
	}
	return err
}

func (b *bisection) open(ctx context.Context, build Build) (*campaign.Runner, error) {
	if err := b.prepare(ctx, build); err != nil {
		return nil, err
	}
	config := b.Campaign
	config.Target = build.Target
	runner, err := campaign.Open(ctx, config)
	if err != nil {
		err = fmt.Errorf("it cannot be run: %w", err)
	}
	return runner, err
}

func (b *bisection) search(ctx context.Context) error {
	g := newGraph(b.Builds)
	if err := b.verify(ctx, b.bad, Bad, b.study); err != nil {
		return err
	}
	if err := b.verify(ctx, b.good, Good, b.tester(doubtPerBuild/float64(len(b.Builds)))); err != nil {
		return err
	}
	// A bad verdict is certain. A good one is wrong by luck, for each candidate that it rules out.
	odds := b.Steps[1].luck * float64(len(b.Builds))
	for next, ok := g.next(); ok; next, ok = g.next() {
		ruledOut, beyond := g.split(next)
		if b.Config.FindFix {
			ruledOut = beyond
		}
		step, err := b.visit(ctx, next, b.tester(doubtPerBuild/float64(ruledOut)))
		switch {
		case err != nil:
			return err
		case step.State == Skipped:
			g.skip(next)
		default:
			g.mark(next, (step.State == Good) == b.Config.FindFix)
			odds += step.luck * float64(ruledOut)
		}
	}
	remaining := g.remaining()
	if len(remaining) == 1 {
		first := b.Builds[remaining[0]]
		b.First, b.Subject, b.Confidence = first.Name, first.Subject, 1/(1+odds)
		return nil
	}
	for _, i := range remaining {
		b.Candidates = append(b.Candidates, b.Builds[i].Name)
	}
	return errors.New("skipped builds hide the answer")
}

type tester func(context.Context, *campaign.Runner) (Step, error)

func (b *bisection) study(ctx context.Context, runner *campaign.Runner) (Step, error) {
	t := b.trails[0]
	step, err := t.study(ctx, runner, runner.Neighbours(t.last()))
	if b.Neighbours = t.neighbours; b.Case != nil {
		b.BadEnd = runner.Result()
		if b.BadEnd.Replay = true; t.first != nil {
			b.BadEnd.Findings = []*campaign.Finding{t.first}
		}
	}
	return step, err
}

// tester follows the first trail, and on a build where that cannot tell, wider ones.
func (b *bisection) tester(risk float64) tester {
	return func(ctx context.Context, runner *campaign.Runner) (Step, error) {
		step, err := b.trails[0].test(ctx, runner, risk)
		if err != nil || step.State != Skipped {
			return step, err
		}
		if err := b.widen(ctx); err != nil {
			return step, err
		}
		for _, t := range b.trails[1:] {
			if wider, err := t.test(ctx, runner, risk); err != nil || wider.State != Skipped {
				wider.Detail = fmt.Sprintf("at %s, past another bug, %s", b.BadEnd.Operator.Space.Format(t.last().Shape), wider.Detail)
				return wider, err
			}
		}
		return step, nil
	}
}

// widen adds the wider trails that the bad end bears out.
func (b *bisection) widen(ctx context.Context) error {
	if b.widened {
		return nil
	}
	b.widened = true
	runner, err := b.open(ctx, b.Builds[b.bad])
	if err != nil {
		return err
	}
	defer runner.Close()
	for _, tile := range []int{16, 64} {
		wider, nearby, ok := b.trails[0].widened(runner, tile)
		if !ok {
			continue
		}
		if step, err := wider.study(ctx, runner, nearby); err != nil {
			return err
		} else if step.State == Bad && len(wider.neighbours) == len(nearby) {
			b.trails = append(b.trails, wider)
		}
	}
	return nil
}

func (b *bisection) verify(ctx context.Context, end int, want State, test tester) error {
	step, err := b.visit(ctx, end, test)
	if err == nil && step.State != want {
		err = fmt.Errorf("%s should be the %s end, but %s", step.Build, want, step.Detail)
	}
	return err
}

// visit tests one build. An error ends the bisection.
func (b *bisection) visit(ctx context.Context, i int, test tester) (step Step, err error) {
	runner, err := b.open(ctx, b.Builds[i])
	if err == nil {
		step, err = test(ctx, runner)
		runner.Close()
	}
	if _, isFatal := errors.AsType[fatal](err); isFatal || ctx.Err() != nil {
		return step, cmp.Or(ctx.Err(), err)
	}
	if err != nil {
		step = Step{State: Skipped, Detail: err.Error()}
	}
	step.Build, step.Subject, step.index = b.Builds[i].Name, b.Builds[i].Subject, i
	b.Steps = append(b.Steps, step)
	return step, nil
}
