// Package matrix runs the same cases on several builds.
package matrix

import (
	"context"
	"fmt"

	"github.com/opdiff/opdiff/corpus"
	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/op"
)

// A Config describes a matrix.
type Config struct {
	Campaign campaign.Config // without a Target
	Targets  []op.Target
	// Cases are the rows. Without any, the campaign's are generated for the first target.
	Cases []corpus.Saved
	Runs  int // of each case on each target
}

// A Result is a table of cases by builds.
type Result struct {
	Builds      []string
	Rows        []Row
	Interrupted bool
}

// A Row is one case, with a Cell for each build.
type Row struct {
	corpus.Saved
	Operator *op.Operator
	Cells    []Cell
}

// A Cell is what became of one case on one build. It failed if any run did.
type Cell struct {
	Status       campaign.Status
	Kind         op.Kind // the most frequent failure
	Failed, Runs int     // Failed counts that kind
	Message      string  // of that failure, or why the case was not judged
}

// Run fills the table. An error is a mistake in the config, or a build that does not run.
func Run(ctx context.Context, config Config) (*Result, error) {
	result := &Result{}
	err := result.fill(ctx, config)
	if result.Interrupted = ctx.Err() != nil; err != nil && !result.Interrupted {
		return nil, err
	}
	return result, nil
}

func (r *Result) fill(ctx context.Context, config Config) (err error) {
	if err := campaign.Validate(config.Campaign.Operators, config.Cases); err != nil {
		return err
	}
	runners := make([]*campaign.Runner, len(config.Targets))
	for i, target := range config.Targets {
		config.Campaign.Target = target
		if runners[i], err = campaign.Open(ctx, config.Campaign); err != nil {
			return fmt.Errorf("build %d does not start: %w", i+1, err)
		}
		defer runners[i].Close()
		r.Builds = append(r.Builds, runners[i].Result().Kernel.Name)
	}
	if config.Cases == nil {
		if config.Cases, err = runners[0].Generate(); err != nil {
			return err
		}
	}
	for _, saved := range config.Cases {
		row := Row{Saved: saved, Cells: make([]Cell, len(runners))}
		row.Operator, _ = campaign.Operator(config.Campaign.Operators, saved.Op) // validated above
		for i, runner := range runners {
			if row.Cells[i], err = runCell(ctx, runner, saved, config.Runs); err != nil {
				return fmt.Errorf("%s: %w", r.Builds[i], err)
			}
		}
		r.Rows = append(r.Rows, row)
	}
	return nil
}

func runCell(ctx context.Context, runner *campaign.Runner, saved corpus.Saved, runs int) (Cell, error) {
	cell, kinds := Cell{Runs: runs}, map[op.Kind]int{}
	for range runs {
		attempt, err := runner.Run(ctx, saved)
		if err != nil {
			return cell, err
		}
		if f := attempt.Finding; f != nil {
			if kinds[f.Kind]++; kinds[f.Kind] > cell.Failed {
				cell = Cell{campaign.Failed, f.Kind, kinds[f.Kind], runs, f.Message}
			}
		} else if cell.Failed == 0 {
			cell.Status, cell.Message = attempt.Status, attempt.Reason
		}
	}
	return cell, nil
}

// Verdict is Fail if any cell failed, and Pass only if every build passed at least half of the cases.
func (r *Result) Verdict() campaign.Verdict {
	verdict := campaign.Pass
	if r.Interrupted {
		verdict = campaign.Untestable
	}
	for build := range r.Builds {
		switch {
		case r.Count(build, campaign.Failed) > 0:
			return campaign.Fail
		case 2*r.Count(build, campaign.Passed) < len(r.Rows):
			verdict = campaign.Untestable
		}
	}
	return verdict
}

// Count returns how many of a build's cells have this status.
func (r *Result) Count(build int, status campaign.Status) (n int) {
	for _, row := range r.Rows {
		if row.Cells[build].Status == status {
			n++
		}
	}
	return n
}
