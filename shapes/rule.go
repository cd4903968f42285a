package shapes

import (
	"slices"
	"strings"
)

// A Rule is conditions under which a case fails. Its ragged axes speak of some one
// sequence. A Rule without conditions always holds.
type Rule struct {
	space      *Space
	conditions []condition
}

// ParseRule reads conditions in the syntax of a domain, such as those that a Rule's String gives.
func (sp *Space) ParseRule(text string) (*Rule, error) {
	axes, err := sp.allAxes()
	if err != nil {
		return nil, err
	}
	conditions, err := parseConditions(text, axes)
	if err != nil {
		return nil, err
	}
	return &Rule{sp, conditions}, nil
}

// Holds reports whether some sequence of s meets every condition.
func (r *Rule) Holds(s Shape) bool { return r.violations(s) == 0 }

// violations returns how many conditions are unmet by the sequence that comes closest.
func (r *Rule) violations(s Shape) int {
	fewest := len(r.conditions)
	for p := range r.space.sequences(s) {
		fewest = min(fewest, unmet(r.conditions, p))
	}
	return fewest
}

func unmet(conditions []condition, p point) (n int) {
	for _, c := range conditions {
		if !c.holds(p) {
			n++
		}
	}
	return n
}

// Conditions returns the conditions in the syntax of a domain.
func (r *Rule) Conditions() []string { return r.format(func(c condition) condition { return c }) }

// Exits returns the opposite of each condition. Each is a domain in which the rule never holds.
func (r *Rule) Exits() []string { return r.format(condition.negated) }

func (r *Rule) format(change func(condition) condition) []string {
	texts := []string{}
	for _, c := range r.conditions {
		texts = append(texts, change(c).String())
	}
	return texts
}

func (r *Rule) String() string { return strings.Join(r.Conditions(), ",") }

// mentions reports whether the rule has the name of an axis.
func (r *Rule) mentions(axis string) (found bool) {
	for _, c := range r.conditions {
		c.sides().walk(func(n *node) bool {
			found = found || n.name == axis
			return n.name == ""
		})
	}
	return found
}

// dependsOn reports whether the rule speaks of an axis, or of one that follows from it.
func (r *Rule) dependsOn(axis string) bool {
	return slices.ContainsFunc(r.conditions, func(c condition) bool {
		return slices.Contains(Expr{root: c.sides()}.Axes(), axis) || axis == Seqs && c.sides().uses(sumAxis)
	})
}

func (r *Rule) price() (price float64) {
	for _, c := range r.conditions {
		price += c.price()
	}
	return price
}

// HasUpperBound reports whether the rule holds a size, or a product of two, under a number.
func (r *Rule) HasUpperBound() bool { return slices.ContainsFunc(r.conditions, condition.isUpperBound) }

// SplitsTile reports whether the rule has a bound on a remainder.
func (r *Rule) SplitsTile() bool { return slices.ContainsFunc(r.conditions, condition.splitsTile) }

// AlmostHolds reports whether s misses the rule only by being a little under some lower bounds.
func (r *Rule) AlmostHolds(s Shape) bool {
	lowered := slices.Clone(r.conditions)
	for i, c := range lowered {
		if bound, bounded := c.bound(); bounded && c.op == ">=" && c.modulus() == 0 {
			lowered[i].right = literal(bound - bound/4)
		}
	}
	return (&Rule{r.space, lowered}).Holds(s)
}
