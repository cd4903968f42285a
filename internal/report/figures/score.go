package figures

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opdiff/opdiff/internal/base/words"
	"github.com/opdiff/opdiff/internal/engine/score"
	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/internal/report"
)

// ScoreText renders each rule's score, what it missed, and where opdiff's own raised a false alarm.
func ScoreText(r *score.Result) string {
	var p report.Page
	rows := [][]string{{"judged by", "faults caught", "cases until caught", "false alarms", "sound kernels failed"}}
	for _, s := range r.Summaries() {
		rows = append(rows, []string{
			s.Rule, fmt.Sprintf("%d of %d", s.Caught, s.Faults), fmt.Sprintf("median %d, at most %d", s.MedianCases, s.MostCases),
			fmt.Sprintf("%d in %d cases", s.FalseAlarms, s.SoundCases), fmt.Sprintf("%d of %d", s.AlarmedKernels, s.SoundKernels),
		})
	}
	p.Table(rows)
	p.WriteString("\n")
	for _, s := range r.Summaries() {
		if len(s.Missed) > 0 {
			p.Heading("%s missed", s.Rule)
			p.Paragraph(strings.Join(s.Missed, ", "))
		}
	}
	for _, row := range r.Rows {
		if row.Sound && row.Failures[0] > 0 {
			p.Heading("opdiff failed the sound kernel %s, first at case %d", row.Name, row.First[0])
		}
	}
	reports := r.Reports()
	if len(reports.Staged) > 0 {
		p.Heading("not counted above, as they only report a failure and have no mechanism")
		p.Paragraph(strings.Join(reports.Staged, ", "))
	}
	withheld := reports.Triggers - reports.RightRules - len(reports.WrongRules)
	p.Heading("of %s with a known trigger, %d got the right rule, %d a wrong one and %d none", words.Count(reports.Triggers, "fault"), reports.RightRules, len(reports.WrongRules), withheld)
	p.Heading("%d of %s were wrong", len(reports.WrongHints), words.Count(reports.Hints, "hint"))
	for _, row := range r.Rows {
		if slices.Contains(reports.WrongRules, row.Name) {
			p.Paragraph(fmt.Sprintf("%s is said to be one that %s; its trigger is %s", row.Name, row.Report.Rule, row.Trigger))
		}
		if slices.Contains(reports.WrongHints, row.Name) {
			p.Paragraph(fmt.Sprintf("%s gets the hint %s", row.Name, row.Report.Hint))
		}
	}
	p.Heading("Every row saw opdiff's cases of seed %d. A tolerance that fails sound kernels may catch a fault by a false alarm.", r.Seed)
	if r.Interrupted {
		p.Heading("interrupted after %s", words.Count(len(r.Rows), "kernel"))
	}
	return p.String()
}

// ScoreJSON renders a score for programs.
func ScoreJSON(r *score.Result) ([]byte, error) {
	type object = map[string]any
	kernels := []object{}
	for _, row := range r.Rows {
		first, failures := map[string]int{}, map[string]int{}
		for i, rule := range r.Rules {
			first[rule], failures[rule] = row.First[i], row.Failures[i]
		}
		kernels = append(kernels, object{"name": row.Name, "sound": row.Sound, "cases": row.Cases, "first_failure": first, "failures": failures, "report": row.Report})
	}
	return record.Encode(object{"schema": 1, "seed": fmt.Sprint(r.Seed), "interrupted": r.Interrupted, "rules": r.Summaries(), "reports": r.Reports(), "kernels": kernels})
}
