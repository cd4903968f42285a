package report

import (
	"cmp"
	"fmt"

	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/internal/matrix"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/shapes"
)

// MatrixText renders a table with a row for each case, and a column for each build.
func MatrixText(r *matrix.Result) string {
	var p page
	rows := [][]string{append([]string{"case"}, r.Builds...)}
	for _, row := range r.Rows {
		cells := []string{cmp.Or(row.Path, describeCase(row.Operator.Space, row.Calls[0]))}
		for _, cell := range row.Cells {
			cells = append(cells, describeCell(cell))
		}
		rows = append(rows, cells)
	}
	totals := []string{"failed"}
	for build := range r.Builds {
		failed := r.Count(build, campaign.Failed)
		totals = append(totals, fmt.Sprintf("%d of %d", failed, failed+r.Count(build, campaign.Passed)))
	}
	p.table(append(rows, totals))
	if r.Interrupted {
		p.heading("interrupted")
	}
	return p.String()
}

func describeCell(cell matrix.Cell) string {
	switch {
	case cell.Status == campaign.Passed:
		return "."
	case cell.Status != campaign.Failed:
		return string(cell.Status)
	case cell.Failed < cell.Runs:
		return fmt.Sprintf("%s %d/%d", cell.Kind, cell.Failed, cell.Runs)
	}
	return string(cell.Kind)
}

type jsonRow struct {
	File  string      `json:"file,omitempty"`
	Case  shapes.Case `json:"case"`
	Cells []jsonCell  `json:"cells"`
}

type jsonCell struct {
	Status  campaign.Status `json:"status"`
	Kind    op.Kind         `json:"kind,omitempty"`
	Failed  int             `json:"failed"`
	Runs    int             `json:"runs"`
	Message string          `json:"message,omitempty"`
}

// MatrixJSON renders a matrix for programs.
func MatrixJSON(r *matrix.Result) ([]byte, error) {
	doc := struct {
		Schema      int              `json:"schema"`
		Verdict     campaign.Verdict `json:"verdict"`
		Interrupted bool             `json:"interrupted,omitempty"`
		Builds      []string         `json:"builds"`
		Rows        []jsonRow        `json:"rows"`
	}{1, r.Verdict(), r.Interrupted, r.Builds, []jsonRow{}}
	for _, row := range r.Rows {
		encoded := jsonRow{File: row.Path, Case: row.Calls[len(row.Calls)-1]}
		for _, cell := range row.Cells {
			encoded.Cells = append(encoded.Cells, jsonCell(cell))
		}
		doc.Rows = append(doc.Rows, encoded)
	}
	return encode(doc)
}
