package explain

import (
	"context"
	"slices"
	"time"

	"github.com/opdiff/opdiff/internal/engine/judge"
	"github.com/opdiff/opdiff/internal/engine/repro"
	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/properties"
	"github.com/opdiff/opdiff/shapes"
)

// enlarge returns the case at a shape that is large enough to show where the error lives.
func (e *explainer) enlarge() shapes.Case {
	c, operator := e.Case, e.Judge.Operator
	if e.Kind == op.Hang || !e.fails(c) {
		return c
	}
	minimal := e.last
	mistake := func(o judge.Outcome) string {
		if !o.HasWrongOutput() || o.Drifts {
			return ""
		}
		return properties.Mistake(operator, e.Judge.Arithmetic, o.Exhibit()).Name
	}
	// A larger shape may meet another bug. That shows as another mistake, or as an output that was right without more tokens.
	grow := func(kept string) shapes.Case {
		larger, latest := c, minimal
		larger.Shape = e.Scope.Region.Grow(c.Shape, max(operator.Modest, 16*operator.Space.Cost(c.Shape)), func(s shapes.Shape) bool {
			if larger.Shape = s; !e.fails(larger) || kept != "" && mistake(e.last) != kept {
				return false
			}
			if v := latest.Violation; v != nil && e.last.Violation != nil && v.Output != e.last.Violation.Output && latest.FarOverLimit() && s.Size(shapes.Len) == latest.Shape.Size(shapes.Len) {
				return false
			}
			latest = e.last
			return true
		})
		return larger
	}
	if kept := mistake(minimal); kept != "" {
		// In a token or two, many a bug looks like a known mistake.
		if larger := grow(kept); !operator.Space.Packed || larger.Shape.Size(shapes.Len) > 2 {
			return larger
		}
	}
	return grow("")
}

func (e *explainer) diagnose(larger shapes.Case) judge.Diagnosis {
	var seen []judge.Outcome
	for _, c := range slices.Concat([]shapes.Case{e.Case}, e.Scope.Revealing(larger), []shapes.Case{larger}) {
		if e.HasWrongOutput() && e.fails(c) {
			seen = append(seen, e.last)
		}
	}
	return e.Judge.Diagnose(seen...)
}

// Declaration names the tightest declaration under which a failure, and what further cases can be run in the time, would pass.
func Declaration(ctx context.Context, p *repro.Prober, found judge.Outcome, limit time.Duration) (notes []string, err error) {
	const mostDraws = 256
	fits, deadline := p.Judge.Fits(found), time.Now().Add(limit)
	for number := 0; fits.Wanted() && number < mostDraws && time.Now().Before(deadline); number++ {
		c, err := p.Scope.Draw(number)
		if err != nil || p.Scope.Operator.Space.Cost(c.Shape) > p.Scope.Operator.Modest || p.Blocked(c) {
			continue
		}
		switch o, _, err := p.Runner.RunCalls(ctx, []shapes.Case{c}, false); {
		case err != nil:
			return nil, err
		case o.Failed() && !o.Kind.OfValues():
			return fits.Notes(), nil // another bug is in the way
		case o.Failed() || o.Status == record.Passed:
			fits.Add(o)
		}
	}
	return fits.Notes(), nil
}
