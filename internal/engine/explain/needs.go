package explain

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/shapes"
)

// needs returns the settings, and the types, that the failure does not survive losing.
func (e *explainer) needs(c, larger shapes.Case) map[string]string {
	needs, caps := map[string]string{}, e.Scope.Caps
	for _, name := range slices.Sorted(maps.Keys(c.Settings())) {
		// A regime may only serve to show the error at so small a shape.
		if e.survives(c.Without(name)) || c.Options[name] == "" && e.fails(larger.Without(name)) {
			continue
		}
		failing, others := []string{c.Settings()[name]}, e.otherChoices(c, name)
		for _, choice := range others {
			if e.Kind == op.Hang || e.TimeLeft() < e.Time*2/3 {
				break // the rule on the shape is worth more
			}
			if e.survives(e.Scope.WithChoice(c, name, choice)) ||
				!c.Shape.Covers(larger.Shape) && larger.Settings()[name] != "" && e.fails(e.Scope.WithChoice(larger, name, choice)) {
				failing = append(failing, choice)
			}
		}
		switch {
		case len(failing) > len(others) && e.Scope.Admits(c.Without(name)) != nil: // every call has it
		case len(failing) > len(others) && len(others) > 0:
			needs[name] = shapes.AnyChoice
		default:
			needs[name] = strings.Join(slices.Sorted(slices.Values(failing)), "|")
		}
	}
	var failing []string
	for _, dtype := range caps.Activations() {
		other := c
		if other.DType, other.StateDType = dtype, caps.StateDType(dtype); dtype == c.DType || e.survives(other) {
			failing = append(failing, string(dtype))
		}
	}
	if len(failing) < len(caps.Activations()) {
		needs[shapes.DTypeKey] = strings.Join(failing, "|")
	}
	if e.err != nil {
		return nil
	}
	return needs
}

// dropIdleRegimes drops each regime from the needs that only served to show the failure at its smallest.
func (e *explainer) dropIdleRegimes(x *Explanation) {
	const tries = 4
	inside := x.failingInside()
	c := e.Case
	for _, name := range slices.Sorted(maps.Keys(x.needs)) {
		plainer, failed := c.Without(name), 0
		for i := 1; i <= tries && c.Values[name] != "" && len(inside) > tries && failed >= i-2; i++ {
			if plainer.Shape = inside[len(inside)-i]; e.fails(plainer) {
				failed++
			}
		}
		if failed >= tries-1 {
			c = plainer
			delete(x.needs, name)
		}
	}
}

// needsOneKindOfValues reports whether the failure needs some regimes of an input, or some kinds of a mask, and not the others.
func (e *explainer) needsOneKindOfValues(needs map[string]string) bool {
	if len(needs) == 0 {
		return false
	}
	call, _ := e.Scope.Operator.Build(e.Case) // it has been built before
	for name, need := range needs {
		_, isInput := call.Tensors[name]
		if (e.Case.Values[name] != "" || isInput) && need != shapes.AnyChoice && len(e.otherChoices(e.Case, name)) > 0 {
			return true
		}
	}
	return false
}

// alike returns the case under the other regimes that show its failure: those that it needs, and those that make a faint one plain.
func (e *explainer) alike(needs map[string]string) []shapes.Case {
	return slices.DeleteFunc(e.underEachRegime(e.Case), func(other shapes.Case) bool {
		if !other.Has(needs) || maps.Equal(other.Values, e.Case.Values) {
			return true
		}
		for name := range needs {
			if own := e.Case.Values[name]; own != "" && other.Values[name] != own {
				return false
			}
		}
		return !e.NearLimit() || e.askOfBug(other) != shapes.Fails || e.last.NearLimit()
	})
}

// underEachRegime returns c with one regime changed, in every way that the kernel takes.
func (e *explainer) underEachRegime(c shapes.Case) (cases []shapes.Case) {
	regimes := e.Scope.Operator.Values
	for _, name := range slices.Sorted(maps.Keys(regimes)) {
		for _, regime := range regimes[name] {
			if other := e.Scope.WithChoice(c, name, regime); e.Scope.Admits(other) == nil {
				cases = append(cases, other)
			}
		}
	}
	return cases
}

// survives reports whether a changed case fails with any of a few seeds.
func (e *explainer) survives(changed shapes.Case) bool {
	for range 3 {
		if e.fails(changed) {
			return true
		}
		changed.Seed = shapes.Mix(changed.Seed) % 1e9
	}
	return false
}

// otherChoices returns what else the generator gives a setting of the case. One other stands for all numbers.
func (e *explainer) otherChoices(c shapes.Case, name string) (others []string) {
	const draws = 600
	own := c.Settings()[name]
	for number := len(e.drawn); number < draws; number++ {
		drawn, _ := e.Scope.Draw(number)
		e.drawn = append(e.drawn, drawn.Settings())
	}
	for _, settings := range e.drawn {
		if choice := settings[name]; choice != "" && choice != own && !slices.Contains(others, choice) {
			others = append(others, choice)
		}
	}
	if _, err := strconv.ParseFloat(own, 64); err == nil {
		others = others[:min(len(others), 1)]
	}
	return slices.DeleteFunc(others, func(choice string) bool {
		_, err := e.Scope.Operator.Build(e.Scope.WithChoice(c, name, choice))
		return err != nil
	})
}
