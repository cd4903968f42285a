package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/opdiff/opdiff/internal/base/words"
	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/shapes"
)

// Describe returns all that a report says of one of r's findings, under its kind and message.
func Describe(r *record.Result, f *record.Finding) (fs Fields) {
	fs.addCalls(f)
	fs.addRule(f)
	fs.addAlso(f)
	fs.addModels(f.Models)
	fs.addElement(f.Error)
	fs.addMetrics("metrics", f.Metrics)
	if f.Hint != "" {
		fs.Add("hint", "%s: %s", f.Hint, f.Meaning)
	}
	fs.addWhere(f)
	fs.AddLog(f.Log)
	if f.NeedsFreshKernel() && f.RuleInWords() == "" {
		fs.Add("note", "it fails only on a freshly started kernel")
	}
	fs.AddLines("note", Prose, f.Notes...)
	if f.Runs > 1 || f.Case.Tensors == "" {
		fs.Add("repeats", "fails %d of %s", f.Failed, words.Count(f.Runs, "run"))
		if f.Others > 0 {
			fs.addMore(words.Count(f.Others, "other failing case") + " put down to it")
		}
	}
	if f.OriginalTitle != "" && !covers(f.Shape, f.Original) {
		fs.Add("shrunk", "in %s from %s", words.Count(f.ShrinkCalls, "call"), f.OriginalTitle)
	}
	if f.Unfinished != "" {
		fs.Add("note", "the case may not be minimal: %s", f.Unfinished)
	}
	if fs.AddLines("replay", Command, f.Replay); f.Replay == "" {
		fs.AddLines("file", Command, f.File)
	}
	if f.Unsaved != "" {
		saved := f.Saved(r.Op)
		saved.Summary = "" // the spaces are taken out
		fs.Add("unsaved", "%s; put this in a file to replay it:", f.Unsaved)
		fs.AddLines("", Command, strings.Join(strings.Fields(string(saved.Encode())), ""))
	}
	fs.addNeighbours(r.Neighbours)
	return fs
}

// addNeighbours says how a bisection told its failure from others.
func (fs *Fields) addNeighbours(titles []string) {
	switch n := len(titles); {
	case n > 1:
		fs.Add("passes", "its neighbour, %s, and %d more", titles[0], n-1)
		fs.addMore(titles[1:]...)
	case n == 1:
		fs.Add("passes", "its neighbour, %s", titles[0])
	case titles != nil:
		fs.Add("note", "no smaller case passes, so another bug that fails in the same way would be taken for this one")
	}
}

// covers allows for a file with an empty list of lengths, which no shape has.
func covers(a, b shapes.Shape) bool {
	a.Lens, b.Lens = append([]int(nil), a.Lens...), append([]int(nil), b.Lens...)
	return a.Covers(b)
}

func (fs *Fields) addCalls(f *record.Finding) {
	const mostListed = 3
	if n := len(f.After); n > mostListed || n != len(f.AfterTitles) {
		fs.Add("after", "%s on a fresh kernel", words.Count(n, "call"))
		fs.addMore(f.AfterTitles...)
	} else {
		for _, title := range f.AfterTitles {
			fs.AddLines("after", Code, title)
		}
	}
	fs.AddLines("case", Code, f.Title)
	if f.Case.Relation != "" {
		lines := []string{strings.TrimSuffix(f.Case.Relation+": "+f.Breaks, ": ")}
		if f.Steps > 1 {
			lines = append(lines, fmt.Sprintf("call %d of %d fails", f.Step, f.Steps))
		}
		fs.AddLines("breaks", Prose, lines...)
	}
}

func (fs *Fields) addRule(f *record.Finding) {
	lines := []string{f.RuleInWords()}
	switch {
	case lines[0] == "":
		return
	case f.NeedsFreshKernel():
		lines[0] += ", on a freshly started kernel"
	case len(f.After) > 0:
		lines[0] += ", after the calls above"
	}
	e := cmp.Or(f.Evidence, &record.Evidence{})
	var beside []string
	if len(e.Borders) > 0 {
		beside = append(beside, "it passes at "+words.List(e.Borders, "or"))
	}
	if n := len(e.Irrelevant); n == 1 && len(f.Rule) > 0 {
		beside = append(beside, e.Irrelevant[0]+" does not matter")
	} else if n > 1 && len(f.Rule) > 0 {
		beside = append(beside, words.List(e.Irrelevant, "and")+" do not matter")
	}
	if beside != nil {
		lines = append(lines, strings.Join(beside, "; "))
	}
	if len(e.Shows) > 0 && !maps.Equal(e.Shows, f.Needs) {
		lines = append(lines, "the values decide whether it shows; at other shapes it showed "+strings.TrimPrefix(record.ConditionsInWords(nil, e.Shows), "at every shape, "))
	}
	tested := fmt.Sprintf("on fresh cases, %d of %d inside the rule failed", e.Inside[0], e.Inside[1])
	if e.Outside[1] > 0 {
		tested += fmt.Sprintf(", and %d of %d outside it passed", e.Outside[0], e.Outside[1])
	}
	if e.Inside[1] == 0 {
		tested = "the rule was not tested, as there were no fresh cases or --explain-time ran out"
	}
	fs.AddLines("rule", Prose, append(lines, tested)...)
}

func (fs *Fields) addModels(m *record.Models) {
	if m == nil {
		return
	}
	var lines []string
	if outcome := map[bool]string{true: "fails", false: "passes"}[m.Failed]; m.Ran != "" {
		lines = append(lines, fmt.Sprintf("it %s in a call that %s can make: %s", outcome, m.Ran, m.Shape))
	}
	if others := slices.DeleteFunc(slices.Clone(m.Within), func(name string) bool { return name == m.Ran && m.Failed }); len(others) > 0 {
		lines = append(lines, "by the rule, it fails in some calls of "+words.List(others, "and"))
	}
	if len(m.Outside) > 0 {
		lines = append(lines, "by the rule, it never fails for "+words.List(m.Outside, "or"))
	}
	fs.AddLines("models", Prose, lines...)
}

// addAlso lists what was merged into a finding, without repeating a line.
func (fs *Fields) addAlso(f *record.Finding) {
	const mostListed = 4
	var lines []string
	for _, part := range f.Also {
		line := part.RuleInWords()
		if line == "" || part.Kind != f.Kind && line == f.RuleInWords() {
			line = fmt.Sprintf("%s at %s", part.Kind, part.Title)
		}
		if !slices.Contains(lines, line) && line != f.RuleInWords() {
			lines = append(lines, line)
		}
	}
	if listed := min(len(lines), mostListed); listed > 0 {
		fs.AddLines("also", Prose, lines[:listed]...)
		fs.addMore(lines[listed:]...)
	}
}

func (fs *Fields) addElement(e *record.Element) {
	if e == nil {
		return
	}
	at := e.Output + ", " + e.Place
	if e.Place == "" {
		at = fmt.Sprint(e.Output, e.Index)
	}
	digits := 5 // or as many as show how the two differ
	if closeness := -math.Log10(math.Abs(float64((e.Got - e.Want) / e.Want))); closeness > 2 {
		digits = 3 + int(min(closeness, 9))
	}
	fs.AddLines("at", Prose, at, fmt.Sprintf("got %.*g, want %.*g", digits, e.Got, digits, e.Want))
	if e.Excess == 0 {
		return
	}
	times := fmt.Sprintf("%.3g", e.Excess)
	if e.Excess >= 100 && e.Excess < 1e7 {
		times = fmt.Sprintf("%.0f", e.Excess)
	}
	rows := ""
	if e.BadRows > 0 && e.Rows > 1 {
		rows = fmt.Sprintf("; %d of %d rows are over it", e.BadRows, e.Rows)
	}
	fs.Add("error", "%s times the %s limit%s", times, e.Check, rows)
}

// addWhere sketches only the first output that is right in part.
func (fs *Fields) addWhere(f *record.Finding) {
	w := f.Where
	if w == nil {
		return
	}
	label, lines := "where", []string{}
	if !covers(f.Shape, w.Shape) {
		lines = append(lines, "at "+w.Title+", which leaves room to see:")
	}
	for _, output := range inOrder(w.Outputs, func(s record.Spread) int { return s.Order }) {
		s := w.Outputs[output]
		lines = append(lines, cmp.Or(s.Summary, output))
		if s.Heat != nil && label != "" && strings.Contains(strings.Join(s.Heat.Marks, ""), ".") {
			fs.AddLines(label, Prose, lines...)
			fs.AddLines("", Sketch, sketch(s.Heat)...)
			label, lines = "", nil
		}
	}
	fs.AddLines(label, Prose, lines...)
}

func sketch(h *record.Heat) []string {
	across := h.Across + " across"
	if h.Step[1] > 1 {
		across += fmt.Sprintf(", %d to a cell", h.Step[1])
	}
	var rows [][]string
	for i, marks := range h.Marks {
		label := ""
		if h.Down != "" {
			label = fmt.Sprint(h.Down, " ", i*h.Step[0])
		}
		rows = append(rows, []string{"", label, marks})
	}
	rows[0] = append(rows[0], "("+across+"; # is wrong, + partly)")
	return align(rows)
}
