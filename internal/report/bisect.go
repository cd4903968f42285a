package report

import (
	"strings"

	"github.com/opdiff/opdiff/internal/bisect"
	"github.com/opdiff/opdiff/internal/campaign"
)

// BisectText renders a bisection: the failure that it followed, each build that it tested, and the answer.
func BisectText(r *bisect.Result, replay func(file string) string) string {
	var p page
	p.followed(r, replay)
	var steps [][]string
	for _, step := range r.Steps {
		steps = append(steps, []string{"", step.Build, string(step.State), step.Detail})
	}
	if steps != nil {
		p.table(steps)
		p.WriteString("\n")
	}
	sought := "bad"
	if r.FindFix {
		sought = "good"
	}
	switch {
	case r.First != "":
		p.heading("%s is the first %s build (confidence %.3f)", r.First, sought, r.Confidence)
	case r.Candidates != nil:
		p.heading("the first %s build is one of %s: %s", sought, strings.Join(r.Candidates, ", "), r.Reason)
	default:
		p.heading("UNTESTABLE: %s", r.Reason)
	}
	return p.String()
}

func (p *page) followed(r *bisect.Result, replay func(file string) string) {
	for _, f := range r.BadEnd.Findings {
		p.finding(r.BadEnd.Operator, f, replay)
		if r.Neighbour != nil {
			p.field("passes", "its neighbour, %s", describeCase(r.BadEnd.Operator.Space, *r.Neighbour))
		} else {
			p.field("note", "no smaller case passes, so another bug that fails in the same way would be taken for this one")
		}
		p.WriteString("\n")
	}
}

type jsonStep struct {
	Build  string       `json:"build"`
	State  bisect.State `json:"state"`
	Detail string       `json:"detail"`
}

// BisectJSON renders the bad end's result, with the bisection's fields added.
func BisectJSON(r *bisect.Result) ([]byte, error) {
	doc := struct {
		jsonResult
		FirstBad   string     `json:"first_bad,omitempty"`
		FirstGood  string     `json:"first_good,omitempty"`
		Confidence float64    `json:"confidence,omitempty"`
		Candidates []string   `json:"candidates,omitempty"`
		Builds     []jsonStep `json:"builds"`
	}{jsonResult: resultOf(&r.BadEnd), Confidence: r.Confidence, Candidates: r.Candidates, Builds: []jsonStep{}}
	switch doc.Interrupted = r.Interrupted; {
	case r.First == "":
		doc.Verdict, doc.Reason = campaign.Untestable, r.Reason
	case r.FindFix:
		doc.FirstGood = r.First
	default:
		doc.FirstBad = r.First
	}
	for _, step := range r.Steps {
		doc.Builds = append(doc.Builds, jsonStep{step.Build, step.State, step.Detail})
	}
	return encode(doc)
}
