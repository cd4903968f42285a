package bisect

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/opdiff/opdiff/corpus"
	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/shapes"
)

const (
	// The bad end is run until it has failed this often, to learn the failure's rate. Each hang costs a timeout.
	failuresToSee, hangsToSee = 8, 3
	mostRuns, mostPasses      = 100, 3000
	// The chance that a neighbour passes by luck, on the bad end and on a later build.
	neighbourRisk, maskRisk = 0.005, 0.1
	// Another bug may be flaky, so it masks a build only once it has struck this often.
	strikes = 5
)

// A trail is one case that shows the failure, and the passing cases beside it.
// A build that fails one of those has another bug, which could be taken for this one.
type trail struct {
	saved          corpus.Saved // its Kind is the failure's
	neighbours     []shapes.Case
	first          *campaign.Finding
	failed, passed int // on the bad end
}

// passesFor returns how many passes in a row a bad build makes with no more than
// the given risk, and the chance that it does, by the rule of succession from the bad end.
func (t *trail) passesFor(risk float64) (n int, chance float64) {
	for chance = 1; chance > risk && n < mostPasses; n++ {
		chance *= float64(t.passed+1+n) / float64(t.failed+t.passed+2+n)
	}
	return n, chance
}

// isAbsent reports whether a run shows that the failure did not strike. Wrong
// values do, for a crash: the kernel got to its end.
func (t *trail) isAbsent(found *campaign.Finding) bool {
	return found == nil || found.Kind.OfValues() && t.saved.Kind != "" && !t.saved.Kind.OfValues()
}

func (t *trail) describePasses(n int, last *campaign.Finding) string {
	if last != nil {
		return fmt.Sprintf("%d runs have no %s, though they are %s", n, t.saved.Kind, last.Kind)
	}
	return fmt.Sprintf("the case passes %d runs", n)
}

func (t *trail) last() shapes.Case { return t.saved.Calls[len(t.saved.Calls)-1] }

// ending returns the trail's calls with another last one.
func (t *trail) ending(c shapes.Case) corpus.Saved {
	calls := slices.Clone(t.saved.Calls)
	calls[len(calls)-1] = c
	return corpus.Saved{Case: corpus.Case{Op: t.saved.Op, Kind: t.saved.Kind, Calls: calls, Fresh: t.saved.Fresh}}
}

// study tests the bad end, and learns the failure's kind, its rate and which of the nearby cases pass.
func (t *trail) study(ctx context.Context, runner *campaign.Runner, nearby []shapes.Case) (Step, error) {
	var other, last *campaign.Finding
	runs, patience := 0, max(mostRuns, failuresToSee*t.saved.Runs/max(t.saved.Failed, 1))
	for ; runs < patience*min(t.failed+1, 3) && t.failed < failuresToSee && runs-t.failed-t.passed < failuresToSee*strikes; runs++ {
		if t.saved.Kind == op.Hang && t.failed == hangsToSee {
			break
		}
		attempt, err := runner.Run(ctx, t.saved)
		switch f := attempt.Finding; {
		case err != nil || attempt.Reason != "":
			return Step{State: Skipped, Detail: attempt.Reason}, err
		case t.isAbsent(f):
			t.passed, last = t.passed+1, f
		case t.first == nil && (t.saved.Kind == "" || f.Kind == t.saved.Kind), t.first != nil && f.Shows(t.first.Failure):
			t.first = cmp.Or(t.first, f)
			t.saved.Kind = t.first.Kind
			t.failed++
		default:
			other = f
		}
	}
	switch {
	case t.first == nil && t.passed == 0:
		return Step{State: Skipped, Detail: fmt.Sprintf("the case fails as %s, and not as %s", other.Kind, t.saved.Kind)}, nil
	case t.first == nil:
		return Step{State: Good, Detail: t.describePasses(t.passed, last)}, nil
	}
	t.first.Failed, t.first.Runs = t.failed, runs
	if t.saved.Neighbour != nil {
		t.neighbours = []shapes.Case{*t.saved.Neighbour}
		return t.badUnlessMasked(ctx, runner, t.first, t.failed, runs)
	}
	for _, c := range nearby {
		if state, err := t.tryNeighbour(ctx, runner, c, neighbourRisk); err != nil {
			return Step{}, err
		} else if state == Good {
			t.neighbours = append(t.neighbours, c)
		}
	}
	return bad(t.first, t.failed, runs), nil
}

// tryNeighbour says Bad if c fails as the trail's case does, or keeps failing in another way, and Skipped if it is not judged.
func (t *trail) tryNeighbour(ctx context.Context, runner *campaign.Runner, c shapes.Case, risk float64) (State, error) {
	needed, _ := t.passesFor(risk)
	for passes, others := 0, 0; passes < needed; {
		attempt, err := runner.Run(ctx, t.ending(c))
		switch f := attempt.Finding; {
		case err != nil || attempt.Reason != "":
			return Skipped, err
		case t.isAbsent(f):
			passes++
		case f.Shows(t.first.Failure) || others+1 >= strikes*(passes+1):
			return Bad, nil
		default:
			others++
		}
	}
	return Good, nil
}

// test runs the case on a build until it fails, or a bad build would have with all but the given risk.
func (t *trail) test(ctx context.Context, runner *campaign.Runner, risk float64) (Step, error) {
	needed, chance := t.passesFor(risk)
	for passes, others := 0, 0; ; {
		attempt, err := runner.Run(ctx, t.saved)
		switch f := attempt.Finding; {
		case err != nil || attempt.Reason != "":
			return Step{State: Skipped, Detail: attempt.Reason}, err
		case t.isAbsent(f):
			if passes++; passes == needed {
				detail := t.describePasses(passes, f)
				if others > 0 {
					detail += fmt.Sprintf("; another bug ended %d more", others)
				}
				return Step{State: Good, Detail: detail, Metrics: attempt.Metrics, luck: chance}, nil
			}
		case f.Shows(t.first.Failure):
			return t.badUnlessMasked(ctx, runner, f, 1, passes+others+1)
		default:
			if others++; others >= strikes*(passes+1) {
				return Step{State: Skipped, Detail: fmt.Sprintf("another bug masks it: %s", f.Message)}, nil
			}
		}
	}
}

func bad(f *campaign.Finding, failed, runs int) Step {
	return Step{State: Bad, Detail: fmt.Sprintf("the case fails %d of %d runs: %s", failed, runs, f.Message)}
}

func (t *trail) badUnlessMasked(ctx context.Context, runner *campaign.Runner, f *campaign.Finding, failed, runs int) (Step, error) {
	for _, c := range t.neighbours {
		if state, err := t.tryNeighbour(ctx, runner, c, maskRisk); err != nil || state == Bad {
			return Step{State: Skipped, Detail: "another bug masks it: the case's neighbour fails too"}, err
		}
	}
	return bad(f, failed, runs), nil
}

// widened returns the trail with the sizes that do not matter to it raised to a whole tile, and its
// neighbours likewise. A second bug that strikes at the smallest sizes often spares those.
func (t *trail) widened(runner *campaign.Runner, tile int) (wider *trail, nearby []shapes.Case, ok bool) {
	cases := runner.Widen(append([]shapes.Case{t.last()}, t.neighbours...), tile)
	wider = &trail{saved: t.ending(cases[0])}
	return wider, cases[1:], t.neighbours != nil && !t.last().Shape.Covers(cases[0].Shape)
}
