package report

import (
	"encoding/json"
	"math"

	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/properties"
	"github.com/opdiff/opdiff/shapes"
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
}

type jsonFinding struct {
	Kind    op.Kind      `json:"kind"`
	Message string       `json:"message"`
	Shape   shapes.Shape `json:"shape"`
	Rule    []string     `json:"rule"`
	Failed  int          `json:"failed"`
	Runs    int          `json:"runs"`
	File    string       `json:"file,omitempty"`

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
	text, err := json.MarshalIndent(doc, "", "  ")
	return append(text, '\n'), err
}

func resultOf(r *campaign.Result) jsonResult {
	verdict, reason := r.Verdict()
	doc := jsonResult{
		Schema: 1, Verdict: verdict, Reason: reason, Log: r.StoppedLog, Interrupted: r.Interrupted,
		Op: r.Kernel.Op, Kernel: r.Kernel.Name, Seed: r.Seed,
		Cases: r.Judged(), Passed: r.Passed, Refused: r.Refused, Unjudged: r.Unjudged, SetAside: r.SetAside,
		Findings: []jsonFinding{}, Worst: metricsByOutput(r.Worst), Usage: r.Usage,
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
	return finding
}

func metricsByOutput(metrics []properties.Metrics) map[string]jsonMetrics {
	byOutput := map[string]jsonMetrics{}
	for _, m := range metrics {
		byOutput[m.Output] = jsonMetrics{number(m.Cosine), number(m.NRMSE), number(m.AbsMax), number(m.WantAbsMax), m.IllConditioned}
	}
	return byOutput
}
