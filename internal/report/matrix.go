package report

import (
	"cmp"
	"fmt"

	"github.com/opdiff/opdiff/internal/campaign"
	"github.com/opdiff/opdiff/internal/matrix"
	"github.com/opdiff/opdiff/internal/record"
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

// MatrixRecord turns a matrix into the form in which it is saved.
func MatrixRecord(r *matrix.Result) *record.Result {
	doc := &record.Result{Schema: record.Schema, Command: record.Matrix, Verdict: string(r.Verdict()), Interrupted: r.Interrupted, Findings: []record.Finding{}}
	for _, build := range r.Builds {
		doc.Builds = append(doc.Builds, record.Build{Build: build})
	}
	for _, row := range r.Rows {
		c := row.Calls[len(row.Calls)-1]
		saved := record.Row{File: row.Path, Title: describeCase(row.Operator.Space, c), Case: c}
		for _, cell := range row.Cells {
			saved.Cells = append(saved.Cells, record.Cell{Status: string(cell.Status), Kind: cell.Kind, Failed: cell.Failed, Runs: cell.Runs, Message: cell.Message})
		}
		doc.Rows = append(doc.Rows, saved)
	}
	return doc
}
