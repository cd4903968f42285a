package explain_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opdiff/opdiff/internal/engine/explain"
	"github.com/opdiff/opdiff/internal/engine/internal/enginetest"
	"github.com/opdiff/opdiff/internal/engine/runner"
	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/shapes"
)

func nowhere(shapes.Shape) bool { return false }

// withheld returns the note that takes the place of f's rule, if one does.
func withheld(x *explain.Explanation, f *record.Finding) string {
	x.Conclude(f, nowhere, nowhere)
	return strings.Join(f.Notes, "")
}

func TestARuleIsLearnedAndTested(t *testing.T) {
	r := enginetest.WrongIf(func(n int, _ []int) bool { return n > 64 && n%16 != 0 }).Runner(t, runner.Config{})
	p := enginetest.Prober(t, r, 65)
	x, err := explain.Explain(t.Context(), p, explain.Options{Time: time.Hour, Boundary: true})
	f := p.Finding(r.Operator)
	x.AddTo(f, nowhere)
	if inside := f.Evidence.Inside; err != nil || strings.Join(f.Rule, ",") != "n>=65,n%16!=0" || inside[1] == 0 || inside[0] != inside[1] ||
		len(f.Needs) > 0 || f.Boundary == nil || f.Where == nil || withheld(x, f) != "" {
		t.Errorf("got %+v with %+v, %v", f, f.Evidence, err)
	}
}

func TestWithoutTimeNoRuleIsClaimed(t *testing.T) {
	r := enginetest.WrongIf(func(int, []int) bool { return true }).Runner(t, runner.Config{})
	p := enginetest.Prober(t, r, 1)
	x, err := explain.Explain(t.Context(), p, explain.Options{Time: -1})
	f := p.Finding(r.Operator)
	x.AddTo(f, nowhere)
	if err != nil || !strings.Contains(withheld(x, f), "too few shapes could be tried") || f.RuleInWords() != "" {
		t.Errorf("got %q, %v", f.Notes, err)
	}
}

func TestARuleThatFailsItsTestIsWithheld(t *testing.T) {
	for _, c := range []struct {
		evidence record.Evidence
		flips    int
		want     string
	}{
		{record.Evidence{Inside: [2]int{6, 20}, Outside: [2]int{20, 20}}, 0, "n>=9, 6 of 20 fresh cases failed"},
		{record.Evidence{Inside: [2]int{15, 20}, Outside: [2]int{12, 20}, DependsOnData: true}, 0, "15 of 20 fresh cases failed, and so did 8 of 20 outside it"},
		{record.Evidence{Inside: [2]int{15, 20}, Outside: [2]int{20, 20}, DependsOnData: true}, 8, ""},
		{record.Evidence{Inside: [2]int{15, 20}, Outside: [2]int{20, 20}, DependsOnData: true}, 1, "15 of 20 fresh cases failed"},
		{record.Evidence{Inside: [2]int{15, 20}, Outside: [2]int{20, 20}}, 0, "15 of 20 fresh cases failed"},
		{record.Evidence{Inside: [2]int{20, 20}, Outside: [2]int{18, 20}}, 0, "and so did 2 of 20 outside it"},
		{record.Evidence{Inside: [2]int{20, 20}, Outside: [2]int{19, 20}}, 0, ""},
	} {
		x := new(explain.Explanation)
		x.Trials = slices.Repeat([]shapes.Trial{{Inside: true, Fails: true, Flips: true}}, c.flips)
		got := withheld(x, &record.Finding{Rule: []string{"n>=9"}, Evidence: &c.evidence, Failed: 5, Runs: 5})
		if !strings.HasSuffix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%+v gave %q, want %q", c.evidence, got, c.want)
		}
	}
}

func TestWithholdingARuleLeavesTheModelsForAnotherVerdict(t *testing.T) {
	models := &record.Models{Within: []string{"llama"}, Ran: "llama", Failed: true}
	f := &record.Finding{Rule: []string{"n>=9"}, Evidence: &record.Evidence{Inside: [2]int{6, 20}}, Models: models, Failed: 5, Runs: 5}
	if withheld(new(explain.Explanation), f) == "" || f.Models.Within != nil || !f.Models.Failed || models.Within == nil {
		t.Errorf("got %+v from %+v", f.Models, models)
	}
}

func TestAReferenceNeedNotWorkPastTheSizesOfTheCampaign(t *testing.T) {
	r := enginetest.WrongIf(func(n int, _ []int) bool { return n > 8 }).Runner(t, runner.Config{})
	operator := *r.Judge.Operator
	sound := operator.Oracle
	operator.Oracle = func(call op.Call, arithmetic oracle.Arithmetic) (*oracle.Result, error) {
		if call.Tensors["x"].Shape[0] > 100 {
			return nil, errors.New("index out of range")
		}
		return sound(call, arithmetic)
	}
	r.Judge.Operator = &operator
	p := enginetest.Prober(t, r, 9)
	x, err := explain.Explain(t.Context(), p, explain.Options{Time: time.Hour})
	f := p.Finding(r.Operator)
	x.AddTo(f, nowhere)
	if err != nil || withheld(x, f) != "" || f.RuleInWords() != "fails when n >= 9" {
		t.Errorf("it %s: %q, %v", f.RuleInWords(), f.Notes, err)
	}
}

func TestARuleMayLeaveOutWhatAnotherRuleOfItsBugTakesIn(t *testing.T) {
	x, far := new(explain.Explanation), shapes.Shape{Axes: map[string]int{"n": 500}}
	x.Trials = slices.Concat(slices.Repeat([]shapes.Trial{{Inside: true, Fails: true}, {}}, 20), slices.Repeat([]shapes.Trial{{Shape: far, Fails: true}}, 3))
	for _, covered := range []bool{true, false} {
		f := &record.Finding{
			Rule: []string{"n<=9"}, Evidence: &record.Evidence{Inside: [2]int{20, 20}, Outside: [2]int{20, 23}},
			Models: &record.Models{Outside: []string{"large"}}, Failed: 5, Runs: 5,
		}
		x.Conclude(f, nowhere, func(s shapes.Shape) bool { return covered && s.Axes["n"] == 500 })
		if kept := f.Evidence != nil; kept != covered || kept && f.Evidence.Outside != [2]int{20, 20} || f.Models.Outside != nil {
			t.Errorf("covered %v: got %+v with %+v", covered, f, f.Evidence)
		}
	}
}

func TestAModelThatFailsOfAnotherBugDoesNotCountAgainstARule(t *testing.T) {
	const modelSize = 277
	r := enginetest.WrongIf(func(n int, _ []int) bool { return n > 8 && n <= 64 || n == modelSize }).Runner(t, runner.Config{})
	operator := *r.Scope.Operator
	operator.Workloads = []op.Workload{{Model: "large", Shape: shapes.Shape{Axes: map[string]int{"n": modelSize}}}}
	r.Scope.Operator = &operator
	p := enginetest.Prober(t, r, 9)
	x, err := explain.Explain(t.Context(), p, explain.Options{Time: time.Hour, Timeout: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	for _, another := range []bool{true, false} {
		f, othersOwn := p.Finding(r.Operator), func(s shapes.Shape) bool { return another && s.Axes["n"] == modelSize }
		x.AddTo(f, othersOwn)
		x.Conclude(f, othersOwn, nowhere)
		if blamed := strings.HasSuffix(strings.Join(f.Notes, ""), "large, whose sizes failed"); f.Models.Failed == another || blamed == another || (f.Evidence != nil) != another {
			t.Errorf("another bug %v: it %s, %+v, %q", another, f.RuleInWords(), f.Models, f.Notes)
		}
	}
}
