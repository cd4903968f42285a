package record

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opdiff/opdiff/internal/base/words"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/properties"
	"github.com/opdiff/opdiff/shapes"
)

// What needs the operator is put into words here, as whoever reads a result may not have that operator.

// Title returns a case in one line.
func Title(space *shapes.Space, c shapes.Case) string {
	parts := []string{space.Format(c.Shape), string(c.DType)}
	if c.StateDType != "" && c.StateDType != c.DType {
		parts[1] += fmt.Sprintf(" with %s state", c.StateDType)
	}
	var settings []string
	for _, group := range []map[string]string{c.Options, c.Values} {
		for _, name := range slices.Sorted(maps.Keys(group)) {
			settings = append(settings, name+"="+group[name])
		}
	}
	for _, input := range slices.Sorted(maps.Keys(c.Layouts)) {
		settings = append(settings, shapes.LayoutKey(input)+"="+c.Layouts[input])
	}
	if settings != nil {
		parts = append(parts, strings.Join(settings, " "))
	}
	if c.Within != "" {
		parts = append(parts, "clamped to "+c.Within)
	}
	if c.Tensors != "" {
		parts = append(parts, "with a dump's values")
	}
	return strings.Join(parts, ", ")
}

// SetCalls sets the case, the calls before it, and their shape and titles. The last call fails.
func (f *Finding) SetCalls(space *shapes.Space, calls []shapes.Case) {
	f.After, f.Case, f.AfterTitles = calls[:len(calls)-1], calls[len(calls)-1], nil
	f.Shape, f.Title = f.Case.Shape, Title(space, f.Case)
	for _, c := range f.After {
		f.AfterTitles = append(f.AfterTitles, Title(space, c))
	}
	if f.Rule == nil {
		f.Rule = []string{} // it is never null
	}
}

// SetOriginal sets the shape before shrinking, and its title.
func (f *Finding) SetOriginal(space *shapes.Space, shape shapes.Shape) {
	f.Original, f.OriginalTitle = shape, space.Format(shape)
}

// NewElement returns nil unless there is a violation that names an element.
func NewElement(v *properties.Violation, place []op.Coordinate) *Element {
	if v == nil || v.Index == nil {
		return nil
	}
	var coordinates []string
	for _, c := range place {
		coordinates = append(coordinates, fmt.Sprint(c.Name, " ", c.Index))
	}
	return &Element{
		Check: v.Check, Output: v.Output, Index: v.Index, Place: strings.Join(coordinates, ", "),
		Got: Number(v.Got), Want: Number(v.Want), Excess: Number(v.Excess), BadRows: v.BadRows, Rows: v.Rows,
	}
}

// NewMetrics returns the metrics by output.
func NewMetrics(metrics []properties.Metrics) map[string]Metrics {
	byOutput := map[string]Metrics{}
	for i, m := range metrics {
		byOutput[m.Output] = Metrics{
			Cosine: Number(m.Cosine), NRMSE: Number(m.NRMSE), AbsMax: Number(m.AbsMax), WantAbsMax: Number(m.WantAbsMax),
			IllConditioned: m.IllConditioned, Order: i,
		}
	}
	return byOutput
}

// NewWhere returns nil without spreads.
func NewWhere(operator *op.Operator, shape shapes.Shape, spreads []properties.Spread) *Where {
	if spreads == nil {
		return nil
	}
	where := &Where{Shape: shape, Title: operator.Space.Format(shape), Outputs: map[string]Spread{}}
	for i, s := range spreads {
		spread := Spread{Right: s.Right, Summary: describeSpread(operator, s), Wrong: map[string][]int{}, Heat: newHeat(s.Map), Order: i}
		for _, e := range s.Extents {
			spread.Wrong[e.Name] = e.Wrong
		}
		where.Outputs[s.Output] = spread
	}
	return where
}

func newHeat(m *properties.ErrorMap) *Heat {
	if m == nil {
		return nil
	}
	h := &Heat{Down: m.Down, Across: m.Across, Step: m.Step, Marks: m.Rows, Rows: make([][]Number, len(m.Heat))}
	for i, row := range m.Heat {
		for _, heat := range row {
			h.Rows[i] = append(h.Rows[i], Number(Rounded(heat)))
		}
	}
	return h
}

func describeSpread(operator *op.Operator, s properties.Spread) string {
	switch {
	case s.Right:
		return s.Output + " is right"
	case s.Extents == nil:
		return s.Output + " is slightly off all over"
	}
	var places []string
	first := ""
	for i, e := range s.Extents {
		if len(e.Wrong) == e.Of {
			continue
		}
		name := e.Name
		if isAxis := slices.ContainsFunc(operator.Signature.Axes, func(a op.Axis) bool { return a.Name == name }); len(e.Wrong) > 1 && !isAxis {
			name = words.Plural(name) // an axis keeps the name that it was declared with
		}
		places = append(places, fmt.Sprintf("%s %s of %d", name, describeRuns(e.Wrong), e.Of))
		if chunk, at := operator.Chunks[e.Name], s.First[i].Index; chunk > 0 && e.Of > chunk {
			first = fmt.Sprintf("; the first is %s %d, number %d in chunk %d if chunks hold %d", e.Name, at, at%chunk, at/chunk, chunk)
		}
	}
	if places == nil {
		return s.Output + " is wrong throughout"
	}
	return s.Output + " is wrong in " + strings.Join(places, ", ") + first
}

// describeRuns writes ascending numbers as "0-3, 7".
func describeRuns(numbers []int) string {
	const mostRuns = 5
	var runs []string
	for i, j := 0, 0; i < len(numbers); i = j + 1 {
		for j = i; j+1 < len(numbers) && numbers[j+1] == numbers[j]+1; j++ {
		}
		if len(runs) == mostRuns {
			return strings.Join(runs, " ") + " ..."
		}
		runs = append(runs, words.Range(numbers[i], numbers[j]))
	}
	return strings.Join(runs, " ")
}
