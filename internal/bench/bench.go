// Package bench compares the latency of builds whose outputs are right.
package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/opdiff/opdiff/corpus"
	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/shapes"
)

// FewestRounds is the fewest from which a median has a 95% interval.
const FewestRounds = 6

// A Config describes a benchmark.
type Config struct {
	Campaign campaign.Config  // without a Target
	Builds   []campaign.Build // the first is the baseline
	// Shapes are names of the operator's workloads, or sizes. Without any, it takes the default workloads.
	Shapes         []string
	Rounds, Warmup int
	// Limit, if not nil, is the share by which a build may be slower than the baseline.
	Limit *float64
}

// A Result has a Row for each shape.
type Result struct {
	Operator    *op.Operator
	Builds      []string
	Rows        []Row
	Limit       *float64
	Stopped     string // why the run could not go on
	Interrupted bool
}

// A Row is one shape, with a Cell for each build.
type Row struct {
	Name string
	Case shapes.Case
	// KernelTime says that the times are the kernels' own. Otherwise they include the transport.
	KernelTime bool
	// Floor is how far a second process of the baseline may be from the first, as a share of its time.
	Floor float64
	Cells []Cell
}

// A Cell is one build at one shape. It has times only if every run passed.
type Cell struct {
	Status  campaign.Status
	Message string
	Times   []time.Duration
	Change  *Change // against the baseline, if both have times
}

// Run times the builds. An error is a mistake in the config.
func Run(ctx context.Context, config Config) (*Result, error) {
	result := &Result{Limit: config.Limit}
	var forget func()
	config.Campaign.Operators, forget = campaign.ShareOracle(config.Campaign.Operators)
	// The last runner is the baseline again. What it differs by is noise.
	var runners []*campaign.Runner
	for _, build := range append(slices.Clip(config.Builds), config.Builds[0]) {
		config.Campaign.Target = build.Target
		runner, err := campaign.Open(ctx, config.Campaign)
		if err != nil {
			result.Stopped, result.Interrupted = fmt.Sprintf("%s does not start: %v", build.Name, err), ctx.Err() != nil
			return result, nil
		}
		defer runner.Close()
		runners = append(runners, runner)
	}
	for _, build := range config.Builds {
		result.Builds = append(result.Builds, build.Name)
	}
	result.Operator = runners[0].Result().Operator
	workloads, err := resolve(result.Operator, config.Shapes)
	if err != nil {
		return nil, err
	}
	for _, workload := range workloads {
		forget()
		row, err := config.time(ctx, runners, workload)
		if result.Interrupted = ctx.Err() != nil; err != nil {
			result.Stopped = err.Error()
			break
		}
		result.Rows = append(result.Rows, row)
	}
	return result, nil
}

func (c Config) time(ctx context.Context, runners []*campaign.Runner, workload op.Workload) (row Row, err error) {
	row = Row{Name: workload.Name, KernelTime: true}
	cells, wall := make([]Cell, len(runners)), make([][]time.Duration, len(runners))
	cases, err := campaign.PlainCases(runners, workload.Shape)
	if err != nil {
		return row, err
	}
	row.Case = cases[0]
	// Each round has another order, so that neither a drift nor a neighbour favours one build.
	order := rand.New(rand.NewPCG(c.Campaign.Seed, 0))
	for round := -c.Warmup; round < c.Rounds; round++ {
		for _, i := range order.Perm(len(runners)) {
			cell := &cells[i]
			if cell.Status != "" && cell.Status != campaign.Passed {
				continue
			}
			attempt, err := runners[i].Run(ctx, corpus.Saved{Case: corpus.Case{Op: runners[0].Result().Operator.Name, Calls: cases[i : i+1]}})
			switch cell.Status = attempt.Status; {
			case err != nil:
				return row, err
			case attempt.Finding != nil:
				cell.Message, cell.Times = fmt.Sprint(attempt.Finding.Kind, ": ", attempt.Finding.Message), nil
			case attempt.Status != campaign.Passed:
				cell.Message, cell.Times = attempt.Reason, nil
			case round >= 0:
				cell.Times, wall[i] = append(cell.Times, attempt.Reply.KernelTime), append(wall[i], max(attempt.Elapsed, 1))
			}
		}
	}
	row.KernelTime = !slices.ContainsFunc(cells, func(cell Cell) bool { return slices.Contains(cell.Times, 0) })
	for i := range cells {
		if !row.KernelTime && cells[i].Times != nil {
			cells[i].Times = wall[i]
		}
	}
	row.compare(cells[:len(cells)-1], cells[len(cells)-1])
	return row, nil
}

func (row *Row) compare(cells []Cell, control Cell) {
	if row.Cells = cells; control.Times == nil && cells[0].Status != campaign.Failed {
		cells[0] = control
	}
	if cells[0].Times == nil {
		return
	}
	noise := change(cells[0].Times, control.Times, 0)
	row.Floor = max(-noise.Low, noise.High)
	for i := 1; i < len(cells); i++ {
		if cells[i].Times != nil {
			cells[i].Change = change(cells[0].Times, cells[i].Times, row.Floor)
		}
	}
}

// Regressed reports whether a cell is surely slower than the limit allows.
func (r *Result) Regressed(cell Cell) bool {
	return r.Limit != nil && cell.Change != nil && !cell.Change.WithinNoise && cell.Change.Low > *r.Limit
}

// Verdict fails a wrong output and a regression. For Untestable it gives the reason.
func (r *Result) Verdict() (campaign.Verdict, string) {
	timed, reason := false, r.Stopped
	for _, row := range r.Rows {
		for i, cell := range row.Cells {
			switch {
			case cell.Status == campaign.Failed || r.Regressed(cell):
				return campaign.Fail, ""
			case cell.Times == nil && row.Cells[0].Times != nil:
				reason = fmt.Sprintf("%s was not timed at %s: %s", r.Builds[i], row.Name, cell.Message)
			case r.Limit != nil && cell.Change != nil && cell.Change.High > *r.Limit:
				reason = fmt.Sprintf("at %s the noise is too large to tell whether %s is within the limit; run more rounds", row.Name, r.Builds[i])
			}
		}
		timed = timed || row.Cells[0].Times != nil
	}
	switch {
	case reason != "":
		return campaign.Untestable, reason
	case !timed:
		return campaign.Untestable, "the baseline was timed at no shape; give one that it takes with --shape"
	}
	return campaign.Pass, ""
}
