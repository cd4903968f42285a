package report

import (
	"bytes"
	"encoding/json"
	"math"

	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/properties"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

// Programs depend on these types' fields: add to them, and never change one.

type jsonResult struct {
	Schema      int              `json:"schema"`
	Verdict     campaign.Verdict `json:"verdict"`
	Reason      string           `json:"reason,omitempty"`
	Log         string           `json:"log,omitempty"`
	Interrupted bool             `json:"interrupted,omitempty"`
	Op          string           `json:"op,omitempty"`
	Kernel      string           `json:"kernel,omitempty"`
	Seed        uint64           `json:"seed,string"`

	Cases    int `json:"cases"`
	Passed   int `json:"passed"`
	Refused  int `json:"refused"`
	Unjudged int `json:"unjudged"`
	SetAside int `json:"set_aside"`

	Findings []jsonFinding                `json:"findings"`
	Saved    []jsonSaved                  `json:"saved,omitempty"`
	Worst    map[string]jsonMetrics       `json:"worst,omitempty"`
	Usage    map[properties.Check]float64 `json:"limit_usage,omitempty"`

	Peer     string        `json:"judged_by,omitempty"`
	FollowOn int           `json:"follow_on_errors,omitempty"`
	Covered  *jsonCoverage `json:"covered,omitempty"`
}

type jsonCoverage struct {
	Sizes      map[string][2]int    `json:"sizes"`
	DTypes     map[tensor.DType]int `json:"dtypes"`
	Settings   map[string]int       `json:"settings"`
	Relations  map[string]int       `json:"relations"`
	Undeclared []string             `json:"undeclared_features,omitempty"`
}

type jsonEvidence struct {
	Borders    []string `json:"passes_at,omitempty"`
	Irrelevant []string `json:"irrelevant,omitempty"`
	Inside     [2]int   `json:"failed_inside"`
	Outside    [2]int   `json:"passed_outside"`
	Calls      int      `json:"calls"`
}

type jsonSpread struct {
	Right bool             `json:"right"`
	Wrong map[string][]int `json:"wrong,omitempty"`
}

type jsonWhere struct {
	Shape   shapes.Shape          `json:"shape"`
	Outputs map[string]jsonSpread `json:"outputs"`
}

type jsonFinding struct {
	Kind    op.Kind      `json:"kind"`
	Message string       `json:"message"`
	Shape   shapes.Shape `json:"shape"`
	Rule    []string     `json:"rule"`
	Failed  int          `json:"failed"`
	Runs    int          `json:"runs"`
	Hint    string       `json:"hint,omitempty"`
	File    string       `json:"file,omitempty"`

	Needs    map[string]string `json:"needs,omitempty"`
	Evidence *jsonEvidence     `json:"evidence,omitempty"`
	Where    *jsonWhere        `json:"where,omitempty"`
	Also     []jsonFinding     `json:"also,omitempty"`
	After    []shapes.Case     `json:"after,omitempty"`

	Case        shapes.Case            `json:"case"`
	Minimal     bool                   `json:"minimal"`
	ShrinkCalls int                    `json:"shrink_calls"`
	Others      int                    `json:"other_cases"`
	Error       *jsonError             `json:"error,omitempty"`
	Metrics     map[string]jsonMetrics `json:"metrics,omitempty"`
	Notes       []string               `json:"notes,omitempty"`
	Log         string                 `json:"log,omitempty"`
}

type jsonError struct {
	Check  properties.Check `json:"check"`
	Output string           `json:"output"`
	Index  []int            `json:"index"`
	Got    number           `json:"got"`
	Want   number           `json:"want"`
	Excess number           `json:"times_limit,omitempty"`
}

type jsonMetrics struct {
	Cosine     number `json:"cosine"`
	NRMSE      number `json:"nrmse"`
	AbsMax     number `json:"absmax"`
	WantAbsMax number `json:"oracle_absmax"`

	IllConditioned bool `json:"ill_conditioned,omitempty"`
}

type jsonSaved struct {
	File   string          `json:"file"`
	Status campaign.Status `json:"status"`
	Reason string          `json:"reason,omitempty"`
}

// A number is null in JSON unless it is finite.
type number float64

func (n number) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(n)) || math.IsInf(float64(n), 0) {
		return []byte("null"), nil
	}
	return json.Marshal(float64(n))
}

// JSON renders a result for programs.
func JSON(r *campaign.Result) ([]byte, error) { return encode(resultOf(r)) }

func encode(doc any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false) // rules are full of < and >
	err := encoder.Encode(doc)
	return text.Bytes(), err
}

func resultOf(r *campaign.Result) jsonResult {
	verdict, reason := r.Verdict()
	doc := jsonResult{
		Schema: 1, Verdict: verdict, Reason: reason, Log: r.StoppedLog, Interrupted: r.Interrupted,
		Op: r.Kernel.Op, Kernel: r.Kernel.Name, Seed: r.Seed,
		Cases: r.Judged(), Passed: r.Passed, Refused: r.Refused, Unjudged: r.Unjudged, SetAside: r.SetAside,
		Findings: []jsonFinding{}, Worst: metricsByOutput(r.Worst), Usage: r.Usage,
	}
	doc.Peer, doc.FollowOn = r.Peer, r.FollowOn
	if v := r.Covered; r.Generated > 0 {
		doc.Covered = &jsonCoverage{map[string][2]int{}, v.DTypes, v.Settings, v.Relations, undeclaredFeatures(r)}
		for axis, seen := range v.Sizes {
			doc.Covered.Sizes[axis] = [2]int{seen.Lo, seen.Hi}
		}
	}
	if r.Stopped != "" {
		doc.Reason = r.Stopped
	}
	for _, f := range r.Findings {
		doc.Findings = append(doc.Findings, findingOf(f))
	}
	for _, saved := range r.Saved {
		doc.Saved = append(doc.Saved, jsonSaved{saved.Path, saved.Status, saved.Reason})
	}
	return doc
}

func findingOf(f *campaign.Finding) jsonFinding {
	finding := jsonFinding{
		Kind: f.Kind, Message: f.Message, Shape: f.Case().Shape, Rule: []string{},
		Failed: f.Failed, Runs: f.Runs, File: f.File,
		Case: f.Case(), Minimal: f.Minimal, ShrinkCalls: f.ShrinkCalls, Others: f.Others,
		Metrics: metricsByOutput(f.Metrics), Notes: f.Notes, Log: f.Log,
	}
	if v := f.Violation; v != nil && v.Index != nil {
		finding.Error = &jsonError{v.Check, v.Output, v.Index, number(v.Got), number(v.Want), number(v.Excess)}
	}
	finding.Hint, finding.After = f.Diagnosis.Hint.Name, f.Calls[:len(f.Calls)-1]
	if g := f.Region; g != nil {
		finding.Rule, finding.Needs = g.Rule.Conditions(), g.Needs
		finding.Evidence = &jsonEvidence{g.Borders, g.Irrelevant, [2]int{g.Inside.Held, g.Inside.Of}, [2]int{g.Outside.Held, g.Outside.Of}, g.Calls}
	}
	if d := f.Diagnosis; d.Spreads != nil {
		finding.Where = &jsonWhere{d.Shape, map[string]jsonSpread{}}
		for _, s := range d.Spreads {
			wrong := map[string][]int{}
			for _, e := range s.Extents {
				wrong[e.Name] = e.Wrong
			}
			finding.Where.Outputs[s.Output] = jsonSpread{s.Right, wrong}
		}
	}
	for _, part := range f.Also {
		finding.Also = append(finding.Also, findingOf(part))
	}
	return finding
}

func metricsByOutput(metrics []properties.Metrics) map[string]jsonMetrics {
	byOutput := map[string]jsonMetrics{}
	for _, m := range metrics {
		byOutput[m.Output] = jsonMetrics{number(m.Cosine), number(m.NRMSE), number(m.AbsMax), number(m.WantAbsMax), m.IllConditioned}
	}
	return byOutput
}
