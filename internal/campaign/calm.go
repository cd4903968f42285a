package campaign

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/opdiff/opdiff/op"
)

// A device gets at least the fewest tries to recover, and more while the time lasts.
const (
	fewestCalmingTries, mostCalmingTries = 5, 30
	calmingTime                          = 30 * time.Second
)

// calm follows a crash or an error, which may leave the device dirty: it runs a
// case that has passed before until that passes again. What fails meanwhile is
// the earlier failure's doing, and no finding.
func (r *run) calm(ctx context.Context) error {
	if !r.shaken {
		return nil
	}
	r.shaken = false
	if r.session.kernel == nil {
		if err := r.reset(ctx); err != nil {
			return err
		}
	}
	if r.canary == nil {
		return nil
	}
	started := time.Now()
	for try := 0; try < fewestCalmingTries || try < mostCalmingTries && time.Since(started) < calmingTime; try++ {
		if err := r.session.begin(ctx, r.canary.Case); err != nil {
			return err
		}
		o, err := r.judge(ctx, r.canary)
		if err != nil || o.status != Failed {
			return err
		}
		r.result.FollowOn++
		// An error may stick to the process. A few calls come first, as a restart may bring back what they wear off.
		if o.Kind == op.Error && try%3 == 2 {
			r.session.close()
		}
		if r.session.kernel == nil {
			if err := r.reset(ctx); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(max(try-fewestCalmingTries, 0)) * 20 * time.Millisecond):
		}
	}
	if r.Reset != nil {
		return errors.New("the device stays dirty: even after the reset command, a case that passed before keeps failing")
	}
	return errors.New("the device stays dirty: a case that passed before keeps failing; give a command that resets it")
}

func (r *run) reset(ctx context.Context) error {
	if r.Reset == nil {
		return nil
	}
	if err := r.Reset(ctx); err != nil {
		return fmt.Errorf("the reset command failed: %w", err)
	}
	return nil
}
