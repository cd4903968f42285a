package bisect

import (
	"cmp"
	"context"
	"fmt"

	"github.com/opdiff/opdiff/corpus"
	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/shapes"
)

const (
	// The bad end is run until it has failed this often, to learn the failure's rate.
	failuresToSee = 6
	mostRuns      = 100
	// A build is good after so many passes that a bad one would get there this rarely.
	risk = 0.01
	// Another bug may be flaky, so it masks a build only once it has struck this often.
	strikes = 5
)

// followed is the failure that a bisection is after.
type followed struct {
	saved          corpus.Saved // its Kind is the failure's
	first          *campaign.Finding
	failed, passed int // on the bad end
}

// chanceOfPassing returns the chance that a bad build passes n times in a row,
// by the rule of succession from what the bad end did.
func (f *followed) chanceOfPassing(n int) float64 {
	chance := 1.0
	for i := range n {
		chance *= float64(f.passed+1+i) / float64(f.failed+f.passed+2+i)
	}
	return chance
}

func (f *followed) passesNeeded() (n int) {
	for f.chanceOfPassing(n) > risk {
		n++
	}
	return n
}

// isAbsent reports whether a run shows that the failure did not strike. Wrong
// values do, for a crash: the kernel got to its end.
func (f *followed) isAbsent(found *campaign.Finding) bool {
	return found == nil || found.Kind.OfValues() && f.saved.Kind != "" && !f.saved.Kind.OfValues()
}

func (f *followed) describePasses(n int, last *campaign.Finding) string {
	if last != nil {
		return fmt.Sprintf("%d runs have no %s, though they are %s", n, f.saved.Kind, last.Kind)
	}
	return fmt.Sprintf("the case passes %d runs", n)
}

// study tests the bad end, and learns the failure's kind, its rate and a passing neighbour.
func (b *bisection) study(ctx context.Context, runner *campaign.Runner) (Step, error) {
	var other, last *campaign.Finding
	runs := 0
	for ; runs < mostRuns && b.failed < failuresToSee && runs-b.failed-b.passed < failuresToSee*strikes; runs++ {
		attempt, err := runner.Run(ctx, b.saved)
		switch f := attempt.Finding; {
		case err != nil || attempt.Reason != "":
			return Step{State: Skipped, Detail: attempt.Reason}, err
		case b.isAbsent(f):
			b.passed, last = b.passed+1, f
		case b.first == nil && (b.saved.Kind == "" || f.Kind == b.saved.Kind), b.first != nil && f.Shows(b.first.Failure):
			b.first, b.saved.Kind = cmp.Or(b.first, f), f.Kind
			b.failed++
		default:
			other = f
		}
	}
	first := b.first
	if b.Case != nil {
		b.BadEnd = runner.Result()
		b.BadEnd.Replay = true
	}
	switch {
	case first == nil && b.passed == 0:
		return Step{State: Skipped, Detail: fmt.Sprintf("the case fails as %s, and not as %s", other.Kind, b.saved.Kind)}, nil
	case first == nil:
		return Step{State: Good, Detail: b.describePasses(b.passed, last)}, nil
	case b.Case != nil:
		first.Failed, first.Runs = b.failed, runs
		b.BadEnd.Findings = []*campaign.Finding{first}
	}
	if err := b.findNeighbour(ctx, runner); err != nil {
		return Step{}, err
	}
	return b.badUnlessMasked(ctx, runner, first, b.failed, runs)
}

// findNeighbour takes the case's own neighbour, or else a case one step smaller that passes.
func (b *bisection) findNeighbour(ctx context.Context, runner *campaign.Runner) error {
	b.Neighbour = b.saved.Neighbour
	if b.Neighbour != nil || len(b.saved.Calls) > 1 {
		return nil
	}
	for _, c := range runner.Neighbours(b.saved.Calls[0]) {
		attempt, err := runner.Run(ctx, b.alone(c))
		if err != nil {
			return err
		}
		if attempt.Reason == "" && b.isAbsent(attempt.Finding) {
			b.Neighbour = &c
			break
		}
	}
	return nil
}

func (b *bisection) alone(c shapes.Case) corpus.Saved {
	return corpus.Saved{Case: corpus.Case{Op: b.saved.Op, Calls: []shapes.Case{c}}}
}

func (b *bisection) test(ctx context.Context, runner *campaign.Runner) (Step, error) {
	needed := b.passesNeeded()
	for passes, others := 0, 0; ; {
		attempt, err := runner.Run(ctx, b.saved)
		switch f := attempt.Finding; {
		case err != nil || attempt.Reason != "":
			return Step{State: Skipped, Detail: attempt.Reason}, err
		case b.isAbsent(f):
			if passes++; passes == needed {
				detail := b.describePasses(passes, f)
				if others > 0 {
					detail += fmt.Sprintf("; another bug ended %d more", others)
				}
				return Step{State: Good, Detail: detail, Metrics: attempt.Metrics}, nil
			}
		case f.Shows(b.first.Failure):
			return b.badUnlessMasked(ctx, runner, f, 1, passes+others+1)
		default:
			if others++; others >= strikes*(passes+1) {
				return Step{State: Skipped, Detail: fmt.Sprintf("another bug masks it: %s", f.Message)}, nil
			}
		}
	}
}

func (b *bisection) badUnlessMasked(ctx context.Context, runner *campaign.Runner, f *campaign.Finding, failed, runs int) (Step, error) {
	bad := Step{State: Bad, Detail: fmt.Sprintf("the case fails %d of %d runs: %s", failed, runs, f.Message)}
	if b.Neighbour == nil {
		return bad, nil
	}
	for range strikes {
		if attempt, err := runner.Run(ctx, b.alone(*b.Neighbour)); err != nil || b.isAbsent(attempt.Finding) {
			return bad, err
		}
	}
	return Step{State: Skipped, Detail: "another bug masks it: the case's neighbour fails too"}, nil
}
