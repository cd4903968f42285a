package campaign

import (
	"cmp"
	"context"
	"errors"
	"math"
	"reflect"
	"regexp"
	"strings"

	"github.com/opdiff/opdiff/corpus"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/properties"
	"github.com/opdiff/opdiff/shapes"
)

// A Status is what became of one case.
type Status string

// The statuses.
const (
	Passed   Status = "passed"
	Failed   Status = "failed"
	Refused  Status = "skipped"
	Unjudged Status = "unjudged"
)

// A Failure is how one call went wrong.
type Failure struct {
	Kind    op.Kind
	Message string
	Log     string

	// These are nil if the call gave no outputs.
	Violation *properties.Violation
	Metrics   []properties.Metrics
}

// Shows reports whether f is the same failure as other, as far as one call can tell.
// A fault's message begins with what was violated, and its log may list further ones.
func (f Failure) Shows(other Failure) bool {
	if f.Kind != op.Fault || other.Kind != op.Fault {
		return f.Kind == other.Kind
	}
	violated, _, _ := strings.Cut(other.Message, ":")
	return strings.Contains(digits.ReplaceAllString(f.Message+"\n"+f.Log, ""), digits.ReplaceAllString(violated, ""))
}

var digits = regexp.MustCompile(`-?\d+`)

// A trial is a case made ready to run.
type trial struct {
	shapes.Case
	call op.Call
	want *oracle.Result
}

type outcome struct {
	status Status
	reason string // for Refused and Unjudged
	Failure
	usage map[properties.Check]float64
	reply op.Reply
}

func (r *run) prepare(c shapes.Case) (*trial, error) {
	call, err := r.operator.Build(c)
	if err != nil {
		return nil, err
	}
	want, err := r.operator.Oracle(call, r.caps.Arithmetic())
	return &trial{c, call, want}, err
}

// attempt runs a trial once. An error means that the run cannot go on.
func (r *run) attempt(ctx context.Context, t *trial) (outcome, error) {
	o, err := r.judge(ctx, t)
	if err != nil || o.status != Failed || r.Baseline == nil {
		return o, err
	}
	before, err := r.Baseline.Run(ctx, corpus.Saved{Case: corpus.Case{Op: r.operator.Name, Calls: []shapes.Case{t.Case}}})
	if before.Status != Passed {
		o = outcome{status: Unjudged, reason: "the other build does not pass it either"}
	}
	return o, err
}

func (r *run) judge(ctx context.Context, t *trial) (outcome, error) {
	reply, err := r.session.call(ctx, t)
	if failure, ok := errors.AsType[*op.Failure](err); ok {
		return outcome{status: Failed, Failure: Failure{Kind: failure.Kind, Message: failure.Message, Log: failure.Log}}, nil
	}
	if errors.Is(err, op.ErrUnsupported) {
		reason := strings.TrimLeft(strings.TrimPrefix(err.Error(), op.ErrUnsupported.Error()), ": ")
		return outcome{status: Refused, reason: cmp.Or(reason, "no reason given")}, nil
	}
	if err != nil {
		return outcome{}, err
	}
	verdict := properties.Judge(t.want, reply, r.Limits)
	o := outcome{status: Passed, reason: verdict.Unjudged, usage: verdict.Usage, reply: reply}
	o.Metrics = verdict.Metrics
	switch v := verdict.Violation; {
	case v != nil:
		o.status, o.Kind, o.Message, o.Log, o.Violation = Failed, v.Kind, v.Message, reply.Log, v
	case verdict.Unjudged != "":
		o.status = Unjudged
	}
	return o, nil
}

// attemptCalls runs calls in order until one fails, and returns
// the last one's trial and outcome, and how many ran. Several calls are a
// history, and get a fresh kernel.
func (r *run) attemptCalls(ctx context.Context, calls []shapes.Case) (t *trial, o outcome, ran int, err error) {
	if len(calls) > 1 {
		r.session.refresh()
	}
	for _, c := range calls {
		if t = r.latest; t == nil || !reflect.DeepEqual(t.Case, c) {
			if t, err = r.prepare(c); err != nil {
				break
			}
			r.latest = t
		}
		ran++
		if o, err = r.attempt(ctx, t); err != nil || o.status == Failed {
			break
		}
	}
	return t, o, ran, err
}

// severity tells the shrinker how plainly an outcome shows a failure of this kind.
func severity(t *trial, o outcome, kind op.Kind) float64 {
	switch {
	case o.status != Failed || o.Kind != kind:
		return 0
	case o.Violation != nil && o.Violation.Excess > 0 && kind != op.Zero:
		// It must stand out both to the verdict and to the eye.
		v := o.Violation
		relative := math.Abs(v.Got-v.Want) / max(math.Abs(v.Got), math.Abs(v.Want), math.SmallestNonzeroFloat64)
		return shapes.Plain * math.Sqrt(min(v.Excess/shapes.Plain, 1)*min(max(2*relative, 1e-9), 1))
	case properties.Inconclusive(t.want) != "":
		// Once the bug is fixed, this case could not show it by passing.
		return 1
	}
	return shapes.Plain
}
