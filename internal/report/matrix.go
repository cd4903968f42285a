package report

import (
	"cmp"
	"fmt"
	"math"

	"github.com/opdiff/opdiff/internal/base/words"
	"github.com/opdiff/opdiff/internal/record"
)

// matrix writes a table with a row for each case, and a column for each build.
func (p *Page) matrix(r *record.Result) {
	names, totals := []string{"case"}, []string{"failed"}
	for i, build := range r.Builds {
		failed := r.Count(i, record.Failed)
		names, totals = append(names, build.Build), append(totals, fmt.Sprintf("%d of %d", failed, failed+r.Count(i, record.Passed)))
	}
	rows := [][]string{names}
	for _, row := range r.Rows {
		cells := []string{cmp.Or(row.File, clipped(row.Title))}
		for _, cell := range row.Cells {
			cells = append(cells, describeCell(cell))
		}
		rows = append(rows, cells)
	}
	p.Table(append(rows, totals))
	for i, build := range r.Builds {
		if build.Detail != "" {
			p.Heading("%s: %s", build.Build, build.Detail)
		}
		p.differences(r, i)
	}
	if r.Interrupted {
		p.Heading("interrupted")
	}
}

// clipped keeps the table narrow. The JSON has each case whole.
func clipped(title string) string {
	const widest = 64
	if len(title) > widest {
		return title[:widest-3] + "..."
	}
	return title
}

// differences says whether a build is bit-identical to the first, or where it is furthest from it.
func (p *Page) differences(r *record.Result, build int) {
	differed, compared := r.Differences(build)
	other := r.Builds[0].Build
	if build == 0 {
		other = "its own first run"
	}
	if differed == 0 {
		if compared > 0 && build > 0 {
			p.Heading("%s is bit-identical to %s in %s", r.Builds[build].Build, other, words.Count(compared, "case"))
		}
		return
	}
	var worst record.Row
	for _, row := range r.Rows {
		if d := row.Cells[build].Difference; d != nil && (worst.Cells == nil || d.Exceeds(worst.Cells[build].Difference)) {
			worst = row
		}
	}
	d := worst.Cells[build].Difference
	p.Heading("%s differs from %s in %d of %s", r.Builds[build].Build, other, differed, words.Count(compared, "case"))
	p.Field("worst", "at %s", worst.Title)
	if cell := worst.Cells[build]; math.IsNaN(float64(d.NRMSE)) && cell.Message != "" {
		p.Field("", "%s", cell.Message)
		return
	}
	p.Field("", "%d of %d elements of %s, by up to %.3g; NRMSE %.3g", d.Elements, d.Of, d.Output, d.Largest, d.NRMSE)
}

func describeCell(cell record.Cell) string {
	switch d := cell.Difference; {
	case cell.Status != record.Failed && cell.Status != record.Refused && d != nil && d.Elements > 0:
		return fmt.Sprintf("differs %.2g", d.NRMSE)
	case cell.Status == record.Passed:
		return "."
	case cell.Status != record.Failed:
		return string(cell.Status)
	case cell.Failed < cell.Runs:
		return fmt.Sprintf("%s %d/%d", cell.Kind, cell.Failed, cell.Runs)
	}
	return string(cell.Kind)
}
