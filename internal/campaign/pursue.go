package campaign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opdiff/opdiff/corpus"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/properties"
	"github.com/opdiff/opdiff/shapes"
)

const (
	maxShrinkCalls = 2000
	runsPerFinding = 5
	runsPerHang    = 2 // each costs a timeout
)

const roundingNote = "as found, this was within the limits for a kernel that rounds its state after every token; " +
	"declare rounds_state=token only if yours does"

var errShrinkBudget = errors.New("shrinking ran out of its budget")

// pursue turns a failure into a finding: it shrinks, confirms, saves and repeats
// it. The finding is kept even if an error ends the run. savedAt is the file
// that the calls came from, if any.
func (r *run) pursue(ctx context.Context, region *shapes.Region, calls []shapes.Case, t *trial, o outcome, savedAt string) error {
	f := r.addFinding(calls, t, o)
	var err error
	if len(calls) == 1 {
		history := slices.Clone(r.session.history)
		if err = r.shrink(ctx, region, f, t, o, savedAt != ""); err == nil {
			err = r.confirm(ctx, f, history)
		}
	}
	if savedAt != "" && len(f.Calls) == len(calls) && f.Case().Shape.Covers(f.Original) {
		f.File = savedAt
	} else if r.Dir != "" {
		saved := corpus.Case{Op: r.operator.Name, Kind: f.Kind, Summary: f.Message, Variant: r.Variant, Calls: f.Calls}
		if f.File, f.SaveError = corpus.Save(r.Dir, saved); f.SaveError != nil {
			f.File = ""
		}
	}
	if err != nil {
		return err
	}
	return r.repeat(ctx, f)
}

func (r *run) addFinding(calls []shapes.Case, t *trial, o outcome) *Finding {
	f := &Finding{Calls: calls, Original: t.Shape, Failed: 1, Runs: 1}
	r.describe(f, t, o)
	if o.Kind == op.Wrong && !r.caps.RoundsPerToken && r.passesWith(t, o, oracle.Arithmetic{Precision: r.caps.Precision, RoundsPerToken: true}) {
		f.Notes = []string{roundingNote}
	}
	r.result.Findings = append(r.result.Findings, f)
	return f
}

// shrink replaces f's case with the minimal one. A case that is already saved
// is replaced only by a smaller shape, or each run would save it anew.
func (r *run) shrink(ctx context.Context, region *shapes.Region, f *Finding, start *trial, o outcome, alreadySaved bool) error {
	deadline := time.Now().Add(cmp.Or(r.ShrinkTime, DefaultShrinkTime))
	// The outcomes are kept, as a flaky kernel may not show its failure again.
	failures := map[string]Finding{}
	shrinker := shapes.Shrinker{
		Region:    region,
		Frugal:    f.Kind == op.Hang,
		Revealing: func(c shapes.Case) []shapes.Case { return r.operator.Revealing(c, r.caps) },
		Probe: func(c shapes.Case) (float64, error) {
			if f.ShrinkCalls == maxShrinkCalls || time.Now().After(deadline) {
				return 0, errShrinkBudget
			}
			r.announce("shrinking", c.Shape)
			f.ShrinkCalls++
			t, o, _, err := r.attemptCalls(ctx, []shapes.Case{c})
			if err != nil {
				return 0, err
			}
			severity := severity(t, o, f.Kind)
			if severity > 0 {
				var seen Finding
				r.describe(&seen, t, o)
				failures[fmt.Sprint(c)] = seen
			}
			return severity, nil
		},
	}
	best, err := shrinker.Shrink(start.Case, severity(start, o, f.Kind))
	if seen, ok := failures[fmt.Sprint(best)]; ok && !(alreadySaved && best.Shape.Covers(start.Shape)) {
		f.Calls, f.Failure, f.Place = []shapes.Case{best}, seen.Failure, seen.Place
	}
	switch {
	case err == nil:
		f.Minimal = true
	case ctx.Err() != nil:
		f.Unfinished = "shrinking was interrupted"
	default:
		f.Unfinished, _ = describeStop(err)
	}
	if errors.Is(err, errShrinkBudget) {
		return nil
	}
	return err
}

// repeat counts how often f's case fails.
func (r *run) repeat(ctx context.Context, f *Finding) error {
	runs := runsPerFinding
	if f.Kind == op.Hang {
		runs = runsPerHang
	}
	for ; f.Runs < runs; f.Runs++ {
		r.announce("repeating", f.Case().Shape)
		_, o, _, err := r.attemptCalls(ctx, f.Calls)
		if err != nil {
			return err
		}
		if o.status == Failed {
			f.Failed++
		}
	}
	return nil
}

// describe records in f how and where a trial failed.
func (r *run) describe(f *Finding, t *trial, o outcome) {
	f.Failure = o.Failure
	if v := o.Violation; v != nil && v.Index != nil {
		f.Place = r.operator.Locate(t.Shape, v.Output, v.Index)
	}
}

// passesWith reports whether the reply would have passed under another declaration.
func (r *run) passesWith(t *trial, o outcome, arithmetic oracle.Arithmetic) bool {
	want, err := r.operator.Oracle(t.call, arithmetic)
	if err != nil {
		return false
	}
	verdict := properties.Judge(want, o.reply, r.Limits)
	return verdict.Violation == nil && verdict.Unjudged == ""
}
