package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/shapes"
)

// A model is the shape that a rule would have a real model's call take.
type model struct {
	name   string
	shape  shapes.Shape
	inside bool
}

// models says which real models the rule takes in, and runs the cheapest one, whose shape it returns.
func (e *explainer) models(x *Explanation) (*record.Models, shapes.Shape) {
	const mostCost = 32 // times a modest case's
	operator := e.Scope.Operator
	all := e.modelsUnder(x.Rule)
	if all == nil {
		return nil, shapes.Shape{}
	}
	reach := sorted(all)
	all = slices.DeleteFunc(all, func(m model) bool { return !m.inside && reach.Within != nil })
	cheapest := slices.MinFunc(all, func(a, b model) int { return cmp.Compare(operator.Space.Cost(a.shape), operator.Space.Cost(b.shape)) })
	if operator.Space.Cost(cheapest.shape) > mostCost*operator.Modest || e.slow {
		return reach, shapes.Shape{}
	}
	tries := append([]shapes.Case{e.Case}, x.Showings...)
	if revealing := e.Scope.Revealing(e.Case); cheapest.inside { // the values may hide it
		tries = append(tries, revealing[:min(len(revealing), 3)]...)
	}
	for _, c := range tries {
		c.Shape = cheapest.shape
		if answer := e.askOfBug(c); answer != shapes.Hidden {
			if reach.Ran, reach.Shape, reach.Failed = cheapest.name, operator.Space.Format(c.Shape), answer == shapes.Fails; reach.Failed {
				break
			}
		}
	}
	return reach, cheapest.shape
}

func (e *explainer) modelsUnder(rule *shapes.Rule) (all []model) {
	for _, w := range e.Scope.Operator.Workloads {
		if w.Model != "" && !slices.ContainsFunc(all, func(m model) bool { return m.name == w.Model }) {
			if m, ok := e.model(w.Model, w.ModelSizes(), rule); ok {
				all = append(all, m)
			}
		}
	}
	return all
}

func sorted(all []model) *record.Models {
	reach := &record.Models{}
	for _, m := range all {
		if m.inside {
			reach.Within = append(reach.Within, m.name)
		} else {
			reach.Outside = append(reach.Outside, m.name)
		}
	}
	return reach
}

// model returns a small shape with a model's sizes, within the rule if there is one. It is not ok if the kernel takes none.
func (e *explainer) model(name string, sizes map[string]int, rule *shapes.Rule) (m model, ok bool) {
	var fixed []string
	for _, axis := range slices.Sorted(maps.Keys(sizes)) {
		fixed = append(fixed, fmt.Sprint(axis, "==", sizes[axis]))
	}
	region, err := e.Scope.Region.Where(strings.Join(fixed, ","))
	if err != nil {
		return m, false
	}
	m = model{name: name, shape: e.Case.Shape}
	m.shape.Axes = maps.Clone(m.shape.Axes)
	if maps.Copy(m.shape.Axes, sizes); region.Check(m.shape) != nil {
		m.shape = region.Smallest()
	}
	if !rule.Holds(m.shape) {
		if within, err := region.Where(rule.String()); err == nil {
			m.shape = within.Smallest()
		}
	}
	m.inside = rule.Holds(m.shape)
	return m, true
}
