package report_test

import (
	"html"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/internal/record/recordtest"
	"github.com/opdiff/opdiff/internal/report"
	"github.com/opdiff/opdiff/internal/report/htmlreport"
	"github.com/opdiff/opdiff/internal/report/junit"
)

func TestEveryFormSaysAllOfTheDescription(t *testing.T) {
	filler := recordtest.Filler{Rand: rand.New(rand.NewPCG(1, 2)), Text: "a <word>", Full: true}
	for _, command := range []string{record.Check, record.Replay, record.Merged, record.Bisect} {
		for _, verdict := range recordtest.Verdicts {
			r := filler.Result(command, verdict)
			page, err := htmlreport.Render(r)
			if err != nil {
				t.Fatal(err)
			}
			xml, err := junit.Render(r)
			if err != nil {
				t.Fatal(err)
			}
			fields := report.Summary(r)
			for _, f := range r.Findings {
				fields = append(fields, report.Describe(r, f)...)
			}
			fields.Add("", "%s", report.Headline(r))
			for form, text := range map[string]string{"text": report.Text(r), "HTML": html.UnescapeString(string(page)), "JUnit": html.UnescapeString(string(xml))} {
				for _, field := range fields {
					lines := field.Lines
					if form != "text" {
						lines = slices.Concat(lines, field.More)
					}
					for _, line := range lines {
						if !strings.Contains(text, line) && (form != "HTML" || field.Style != report.Sketch) {
							t.Errorf("the %s of a %s with the verdict %s lacks %s %q", form, command, verdict, field.Label, line)
						}
					}
				}
			}
		}
	}
}

func reopened(t *testing.T, r *record.Result) *record.Result {
	t.Helper()
	text, err := record.Encode(r)
	if err == nil {
		r, err = record.Decode(text)
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func expect(t *testing.T, r *record.Result, said, unsaid string) {
	t.Helper()
	if text := report.Text(r); !strings.Contains(text, said) || strings.Contains(text, unsaid) {
		t.Errorf("want %q and not %q in\n%s", said, unsaid, text)
	}
}

func TestASavedInfinityIsNotCalledNaN(t *testing.T) {
	r := record.New(record.Check)
	r.Findings = []*record.Finding{{Error: &record.Element{Got: record.Number(math.Inf(-1)), Want: 1}}}
	expect(t, r, "got -Inf, want 1", "NaN")
	expect(t, reopened(t, r), "got not finite, want 1", "NaN")
}

func TestOnlyWhatAResultHoldsIsSaidOfABisection(t *testing.T) {
	r := record.New(record.Bisect)
	r.Findings, r.Candidates = []*record.Finding{{}}, []string{"a", "b"}
	expect(t, reopened(t, r), "the first changed build is one of a, b", "no smaller case")
	r.Neighbours, r.FindFix = []string{}, true
	expect(t, reopened(t, r), "no smaller case passes", "changed")
}

func TestAResultWithoutTheLaterFieldsIsDescribed(t *testing.T) {
	r, err := record.Load("../record/testdata/schema1.json")
	if err != nil {
		t.Fatal(err)
	}
	f := r.Findings[0]
	expect(t, r, "  case     "+f.Title+"\n", "shrunk")
	expect(t, r, "  rule     "+f.RuleInWords(), "%!")
}

func TestWhatShowedABugIsSaidUnlessTheRuleSaysIt(t *testing.T) {
	slice, large := map[string]string{"x.layout": "slice"}, map[string]string{"x": "large"}
	for _, c := range []struct {
		needs, shows map[string]string
		want         string
	}{{nil, slice, "it showed when x is a slice"}, {nil, large, "it showed with x=large"}, {large, large, ""}} {
		f := &record.Finding{Needs: c.needs, Evidence: &record.Evidence{Shows: c.shows}}
		text := report.Text(&record.Result{Findings: []*record.Finding{f}})
		if !strings.Contains(text, c.want) || c.want == "" && strings.Contains(text, "it did") {
			t.Errorf("want %q in\n%s", c.want, text)
		}
	}
}
