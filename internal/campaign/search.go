package campaign

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/opdiff/opdiff/corpus"
	"github.com/opdiff/opdiff/shapes"
)

const (
	// Unjudged cases do not count toward Config.Cases, up to this many tries for each that does.
	attemptsPerCase = 4
	// The fewest new cases on which a search under a time budget can pass.
	leastInTime = 5
	// How long repeats of a known crash or hang may take before their region is set aside.
	patience = 10 * time.Second
)

// Check runs the saved cases in config.Dir, and then searches for new failures.
// An error is a mistake in config or in a saved case.
func Check(ctx context.Context, config Config) (*Result, error) {
	if config.Cases == 0 && config.Time == 0 {
		config.Cases = DefaultCases
	}
	var saved []corpus.Saved
	if config.Dir != "" {
		var err error
		if saved, err = corpus.Load(config.Dir + "/"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return conduct(ctx, config, func(r *run) error {
		region, err := r.declared.Where(r.Where)
		if err != nil {
			return usageError{r.explainWhere(err)}
		}
		if err := r.checkSaved(ctx, saved, region); err != nil || r.stopsEarly() {
			return err
		}
		return r.search(ctx, region)
	})
}

func (r *run) explainWhere(err error) error {
	if r.caps.Domain == "" || errors.Is(err, shapes.ErrUnknownAxis) {
		return fmt.Errorf("where %q: %w", r.Where, err)
	}
	return fmt.Errorf("where %q, within the kernel's domain %q: %w", r.Where, r.caps.Domain, err)
}

func (r *run) stopsEarly() bool { return r.FailFast && len(r.result.Findings) > 0 }

func (r *run) search(ctx context.Context, region *shapes.Region) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	trials := r.prepareAhead(ctx, region)
	deadline := time.Now().Add(r.Time)
	for counted := 0; !r.stopsEarly() && (r.Cases == 0 || counted < r.Cases); {
		if r.result.OutOfTime = r.Time > 0 && time.Now().After(deadline); r.result.OutOfTime {
			break
		}
		var next prepared
		select {
		case <-ctx.Done():
			return ctx.Err()
		case next = <-trials:
		}
		if next.trial == nil || next.err != nil {
			return next.err
		}
		if r.isSetAside(next.Shape) {
			r.result.SetAside++
			counted++
			continue
		}
		r.announce("searching", next.Shape)
		started := time.Now()
		o, err := r.attempt(ctx, next.trial)
		if err != nil {
			return err
		}
		r.result.count(o)
		if o.status == Passed || o.status == Failed {
			r.result.Generated++
		}
		if o.status != Unjudged {
			counted++
		}
		if o.status == Failed && !r.repeatsFinding(ctx, next.Shape, o, started) {
			err := r.pursue(ctx, region, []shapes.Case{next.Case}, next.trial, o, "")
			if err != nil {
				return err
			}
			deadline = deadline.Add(time.Since(started)) // shrinking has its own budget
		}
	}
	return nil
}

type prepared struct {
	*trial
	err error
}

// prepareAhead runs the generator and the oracle while the kernel is busy.
func (r *run) prepareAhead(ctx context.Context, region *shapes.Region) <-chan prepared {
	trials := make(chan prepared, 2)
	go func() {
		defer close(trials)
		for number := 0; r.Cases == 0 || number/attemptsPerCase < r.Cases; number++ {
			var next prepared
			c, err := r.draw(region, number)
			if next.err = err; err == nil {
				next.trial, next.err = r.prepare(c)
			}
			select {
			case trials <- next:
			case <-ctx.Done():
				return
			}
		}
	}()
	return trials
}

func (r *run) draw(region *shapes.Region, number int) (shapes.Case, error) {
	return shapes.Example(r.operator.Cases(region, r.caps, number), shapes.Mix(r.Seed, uint64(number)))
}

// repeatsFinding counts a failure toward the finding of its kind, if there is one.
func (r *run) repeatsFinding(ctx context.Context, shape shapes.Shape, o outcome, started time.Time) bool {
	i := slices.IndexFunc(r.result.Findings, func(f *Finding) bool { return f.Kind == o.Kind })
	if i < 0 {
		return false
	}
	f := r.result.Findings[i]
	f.Others++
	if r.session.kernel == nil {
		r.session.open(ctx) // only to time it: the next call reports a kernel that stays down
		f.wasted += time.Since(started)
		f.slow = append(f.slow, f.Case().Shape, shape)
	}
	return true
}

func (r *run) isSetAside(shape shapes.Shape) bool {
	return slices.ContainsFunc(r.result.Findings, func(f *Finding) bool {
		return f.wasted > patience && slices.ContainsFunc(f.slow, shape.Covers)
	})
}
