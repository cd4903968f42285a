package htmlreport_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/properties"
	"github.com/opdiff/opdiff/shapes"
)

func failing(f record.Finding) *record.Result {
	return &record.Result{Command: record.Check, Verdict: record.Fail, Kernel: "ring", Cases: 9, Passed: 7, Findings: []*record.Finding{&f}}
}

func TestFinding(t *testing.T) {
	p := render(t, failing(record.Finding{
		Kind: "wrong", Message: "out has wrong values", Title: "len=65, f32", Failed: 2, Runs: 5,
		Rule: []string{"len>=65", "len%64==1"}, Needs: map[string]string{"gates": "violent"},
		Evidence:    &record.Evidence{Borders: []string{"len=64", "len=66"}, Irrelevant: []string{"dk"}, Inside: [2]int{20, 21}, Outside: [2]int{18, 19}},
		Also:        []*record.Finding{{Kind: "zero", Title: "len=129, f16"}},
		After:       []shapes.Case{{Shape: shapes.Shape{Lens: []int{3, 4}, Axes: map[string]int{"dk": 8}}, DType: "f16"}},
		AfterTitles: []string{"seq_lens=[3, 4] dk=8, f16"},
		Hint:        "unwritten", Meaning: "never stored", Notes: []string{"a note"}, Log: "one\r\n\ttwo\n", Replay: "opdiff replay a.json",
		Error:   &record.Element{Check: properties.Row, Output: "out", Index: []int{64, 0}, Got: 1.000001, Want: 1.000002, Excess: 3539},
		Metrics: map[string]record.Metrics{"out": {Cosine: 0.99858, NRMSE: record.Number(math.NaN())}},
	}))
	p.find("header", "verdict").mustSay(t, "fail ring", "1 finding; 2 of 9 judged cases failed", "7 passed", "2 failed")
	p.find("article", "").mustSay(t, "out has wrong values", "len=65, f32", "fails 2 of 5 runs",
		"fails when len >= 65 and len % 64 == 1, with gates=violent", "it passes at len=64 or len=66", "dk does not matter",
		"on fresh cases, 20 of 21 inside the rule failed, and 18 of 19 outside it passed", "zero at len=129, f16", "seq_lens=[3, 4] dk=8, f16",
		"unwritten: never stored", "a note", "one\n    two", "opdiff replay a.json",
		"out[64 0]", "got 1.000001, want 1.000002", "3539 times the row limit", "0.998580", "NRMSE NaN")
}

func TestAnEmptyRuleMeansEveryShapeOnlyWithEvidence(t *testing.T) {
	render(t, failing(record.Finding{Evidence: &record.Evidence{}})).find("article", "").mustSay(t, "fails at every shape")
	if text := render(t, failing(record.Finding{})).find("article", "")[0].text; strings.Contains(text, "rule") {
		t.Errorf("a finding without a rule has %q", text)
	}
}

func TestHeatMapIsReadableWithoutColour(t *testing.T) {
	heat := &record.Heat{Down: "head", Across: "token", Step: [2]int{1, 4}, Rows: [][]record.Number{{1, 1.5, 1000}, {1e30, record.Number(math.NaN())}}}
	p := render(t, failing(record.Finding{Where: &record.Where{Outputs: map[string]record.Spread{"out": {Heat: heat}}}}))
	var got []string
	for _, cell := range p.find("td", "") {
		got = append(got, cell.attrs["class"]+"|"+cell.text+"|"+cell.attrs["title"])
	}
	want := []string{
		"within||head 0, token 0–3: 1 × the limit", "heat0|+|head 0, token 4–7: 1.5 × the limit", "heat3|3|head 0, token 8–11: 1000 × the limit",
		"heat6|6|head 1, token 0–3: 1e+30 × the limit", "nonfinite|!|head 1, token 4–7: not finite",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	for _, swatch := range p.find("i", "") {
		p.find("style", "").mustSay(t, "."+swatch.attrs["class"]+" {")
	}
	p.find("figure", "").mustSay(t, "head", "token (4 to a cell)")
}

func TestBoundaryMarksTheFindingsOwnShape(t *testing.T) {
	shape := shapes.Shape{Lens: []int{65}, Axes: map[string]int{"hv": 2}}
	for want, boundary := range map[string]*record.Boundary{
		"len=65 hv=2: fails (this finding's case)": {Down: "hv", Across: "len", DownSizes: []int{1, 2}, AcrossSizes: []int{64, 65}, Rows: []string{"? ", ".#"}},
		"len=65: fails (this finding's case)":      {Across: "len", AcrossSizes: []int{64, 65, 66}, Rows: []string{".##"}},
	} {
		own := render(t, failing(record.Finding{Shape: shape, Boundary: boundary})).find("td", "own")
		if len(own) != 1 || own[0].attrs["title"] != want {
			t.Errorf("%d cells are marked, want only %q", len(own), want)
		}
	}
}

func TestPassShowsCoverageAndMargin(t *testing.T) {
	render(t, &record.Result{
		Command: record.Check, Verdict: record.Pass, Usage: map[properties.Check]float64{properties.Row: 0.25},
		Covered: &record.Coverage{Sizes: map[string][2]int{"len": {0, 257}}, Relations: map[string]int{"split": 3}, Undeclared: []string{"l2norm"}},
	}).find("main", "").mustSay(t, "len 0-257", "split ×3", "l2norm", "25.0%")
}

func TestMatrixKeepsCellsThatHaveNoBuild(t *testing.T) {
	differs := &record.Difference{Output: "out", Elements: 3, Of: 64, Largest: 0.5}
	render(t, &record.Result{Command: record.Matrix, Verdict: record.Fail, Builds: []record.Build{{Build: "old"}}, Rows: []record.Row{
		{Title: "len=1", Cells: []record.Cell{
			{Status: "passed", Difference: &record.Difference{Identical: true}}, {Status: "failed", Kind: "zero", Failed: 2, Runs: 5, Difference: differs},
		}},
		{Title: "len=2"},
	}}).find("table", "matrix").mustSay(t, "old", "build 2", "identical", "zero2 of 5", "≠ out3 of 64max 0.5", "no result", "Failed0 of 11 of 1")
}

func TestBisection(t *testing.T) {
	builds := []record.Build{{Build: "a1", State: "good"}, {Build: "b2", State: "bad", Subject: "Tile V"}}
	p := render(t, &record.Result{Command: record.Bisect, Verdict: record.Fail, FirstBad: "b2", Confidence: 0.99, Builds: builds})
	p.find("header", "news").mustSay(t, "b2 is the first bad build (confidence 0.9900)")
	p.find("tr", "marked").mustSay(t, "b2", "Tile V")
	render(t, &record.Result{Command: record.Bisect, Verdict: record.Untestable, Reason: "b2 was skipped", Candidates: []string{"b2", "c3"}}).
		find("header", "warn").mustSay(t, "b2, c3", "b2 was skipped")
}

func TestShardsAndKnownFailures(t *testing.T) {
	p := render(t, &record.Result{
		Command: record.Merged, Verdict: record.Untestable, Excused: 4, Shards: []record.Part{{Index: 2, Verdict: "missing"}},
		Known: []record.Known{{File: "old.json", Status: "failing"}, {File: "gone.json", Status: "fixed"}},
	})
	p.find("main", "").mustSay(t, "4 excused", "2missing", "old.json")
	if marked := p.find("tr", "marked"); len(marked) != 1 {
		t.Errorf("%d rows stand out, want 1", len(marked))
	} else {
		marked.mustSay(t, "gone.json", "no longer fails")
	}
}

func TestEachResultHasASectionAndALink(t *testing.T) {
	render(t).find("main", "").mustSay(t, "no results")
	p := render(t, &record.Result{}, nil, failing(record.Finding{}))
	sections, links := p.find("section", ""), p.find("a", "")
	if len(sections) != 2 || len(links) != 2 || links[1].attrs["href"] != "#"+sections[1].attrs["id"] {
		t.Errorf("got %d sections and %d links, want 2 of each that match", len(sections), len(links))
	}
}
