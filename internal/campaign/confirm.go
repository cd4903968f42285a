package campaign

import (
	"context"

	"github.com/opdiff/opdiff/shapes"
)

// confirm makes sure that f's calls fail on a fresh kernel, as a replay will
// need. If they do not, it falls back on the end of the history that led to the
// failure as first found.
func (r *run) confirm(ctx context.Context, f *Finding, history []shapes.Case) error {
	t, _, err := r.failsAfresh(ctx, f, f.Calls)
	if err != nil {
		return err
	}
	if f.Runs++; t != nil {
		f.Failed++
		return nil
	}
	for n := 1; ; n = min(2*n, len(history)) {
		calls := history[len(history)-n:]
		t, o, err := r.failsAfresh(ctx, f, calls)
		if t != nil {
			// Once may be luck, with a flaky kernel.
			t, o, err = r.failsAfresh(ctx, f, calls)
		}
		if err != nil {
			return err
		}
		if t != nil {
			r.describe(f, t, o)
			f.Calls, f.Failed, f.Runs = calls, 2, 2
			f.Minimal, f.Unfinished = false, "a smaller one failed only on a kernel that had run other calls, or by chance"
			return nil
		}
		if n == len(history) {
			f.Notes = append(f.Notes, "it passed on a fresh kernel, so it is flaky or needs earlier calls, and a replay may pass")
			return nil
		}
	}
}

// failsAfresh returns the last call's trial if that is the first to fail, and fails as f does.
func (r *run) failsAfresh(ctx context.Context, f *Finding, calls []shapes.Case) (*trial, outcome, error) {
	r.announce("confirming", calls[len(calls)-1].Shape)
	r.session.refresh()
	t, o, ran, err := r.attemptCalls(ctx, calls)
	if err != nil || ran < len(calls) || o.status != Failed || o.Kind != f.Kind {
		t = nil
	}
	return t, o, err
}
