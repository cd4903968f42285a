// Package bisect finds the build in which a failure came, or went.
package bisect

import (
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
	Name   string
	Target op.Target
}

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
	Build   string
	State   State
	Detail  string
	Metrics []properties.Metrics // of a passing run
}

// A Result is what a bisection learned.
type Result struct {
	BadEnd    campaign.Result // its finding, if any, is the failure that was followed
	Neighbour *shapes.Case
	FindFix   bool
	Steps     []Step // in the order of the history

	// Either First is the first bad build, or with FindFix the first good one; or Reason says why none is.
	First      string
	Confidence float64
	Reason     string
	Candidates []string // if skipped builds hide the answer

	Interrupted bool
}

type bisection struct {
	Config
	Result
	followed
}

// Run bisects. An error is a mistake in the config or its case.
func Run(ctx context.Context, config Config) (*Result, error) {
	b := &bisection{Config: config, Result: Result{FindFix: config.FindFix}}
	bad, good := len(b.Builds)-1, 0
	if config.FindFix {
		bad, good = good, bad
	}
	if err := b.chooseCase(ctx, b.Builds[bad], b.Builds[good]); err != nil {
		return nil, err
	}
	if b.Reason == "" {
		if err := b.search(ctx, bad, good); err != nil {
			b.Reason = err.Error()
		}
	}
	if b.Interrupted = ctx.Err() != nil; b.Interrupted {
		b.Reason = "interrupted"
	}
	position := func(s Step) int {
		return slices.IndexFunc(b.Builds, func(build Build) bool { return build.Name == s.Build })
	}
	slices.SortFunc(b.Steps, func(x, y Step) int { return position(x) - position(y) })
	return &b.Result, nil
}

// chooseCase takes the given case, or else searches the bad end for a failure that the good end lacks.
func (b *bisection) chooseCase(ctx context.Context, bad, good Build) error {
	if b.Case != nil {
		b.saved = *b.Case
		if b.Campaign.Where != "" {
			return errors.New("--where narrows the search for a case, and --case gives one; leave one of them out")
		}
		return campaign.Validate(b.Campaign.Operators, []corpus.Saved{b.saved})
	}
	baseline, err := b.open(ctx, good)
	if err != nil {
		b.Reason = fmt.Sprintf("%s does not start: %v", good.Name, err)
		return nil
	}
	defer baseline.Close()

	config := b.Campaign
	config.Target, config.Variant, config.FailFast, config.Baseline = bad.Target, bad.Name, true, baseline
	config.Brief = true
	found, err := campaign.Check(ctx, config)
	if err != nil {
		return err
	}
	if b.BadEnd = *found; len(found.Findings) == 0 {
		b.Reason = fmt.Sprintf("found no case that fails on %s and passes on %s; give one with --case", bad.Name, good.Name)
		return nil
	}
	f := found.Findings[0]
	b.saved = corpus.Saved{Case: corpus.Case{Op: found.Operator.Name, Kind: f.Kind, Calls: f.Calls}, Path: f.File}
	return nil
}

func (b *bisection) open(ctx context.Context, build Build) (*campaign.Runner, error) {
	config := b.Campaign
	config.Target = build.Target
	return campaign.Open(ctx, config)
}

func (b *bisection) search(ctx context.Context, bad, good int) error {
	if err := b.verify(ctx, bad, Bad, b.study); err != nil {
		return err
	}
	if err := b.verify(ctx, good, Good, b.test); err != nil {
		return err
	}
	earlier, later, skipped := min(bad, good), max(bad, good), map[int]bool{}
	for {
		next, ok := nearestToMiddle(earlier, later, skipped)
		if !ok {
			break
		}
		step, err := b.visit(ctx, next, b.test)
		switch {
		case err != nil:
			return err
		case step.State == Skipped:
			skipped[next] = true
		case (step.State == Good) == b.Config.FindFix:
			later = next
		default:
			earlier = next
		}
	}
	if later == earlier+1 {
		b.First, b.Confidence = b.Builds[later].Name, 1-b.chanceOfPassing(b.passesNeeded())
		return nil
	}
	for _, build := range b.Builds[earlier+1 : later+1] {
		b.Candidates = append(b.Candidates, build.Name)
	}
	return errors.New("skipped builds hide the answer")
}

type tester func(context.Context, *campaign.Runner) (Step, error)

func (b *bisection) verify(ctx context.Context, end int, want State, test tester) error {
	step, err := b.visit(ctx, end, test)
	if err == nil && step.State != want {
		err = fmt.Errorf("%s should be the %s end, but %s", step.Build, want, step.Detail)
	}
	return err
}

// visit tests one build. The only error is ctx's.
func (b *bisection) visit(ctx context.Context, i int, test tester) (step Step, err error) {
	runner, err := b.open(ctx, b.Builds[i])
	if err == nil {
		step, err = test(ctx, runner)
		runner.Close()
	}
	if ctx.Err() != nil {
		return step, ctx.Err()
	}
	if err != nil {
		step = Step{State: Skipped, Detail: "it cannot be run: " + err.Error()}
	}
	step.Build = b.Builds[i].Name
	b.Steps = append(b.Steps, step)
	return step, nil
}

func nearestToMiddle(earlier, later int, skipped map[int]bool) (int, bool) {
	for distance := range later - earlier {
		for _, i := range []int{(earlier+later)/2 - distance, (earlier+later)/2 + distance} {
			if earlier < i && i < later && !skipped[i] {
				return i, true
			}
		}
	}
	return 0, false
}
