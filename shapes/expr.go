package shapes

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// An Expr is arithmetic on the axes of a Space, such as "(sum(len)+63)/64".
type Expr struct {
	space *Space
	root  *node
}

// Of returns the value of e at s. If e speaks of ragged axes, that is the greatest that it has for any sequence.
func (e Expr) Of(s Shape) int {
	most, ragged := math.MinInt, e.root.uses(raggedAxis)
	for p := range e.space.sequences(s) {
		if most = max(most, e.root.at(p)); !ragged {
			break
		}
	}
	return most
}

// Axes returns, in sorted order, the axes that e depends on. A sum, a ratio or a derived axis counts as those that it follows from.
func (e Expr) Axes() (axes []string) {
	e.root.walk(func(n *node) bool {
		if n.name != "" && n.left == nil {
			axes = append(axes, n.name)
		}
		return true
	})
	slices.Sort(axes)
	return slices.Compact(axes)
}

// A kind is what a node stands for: one of these, or the character of an operator.
type kind byte

const (
	number kind = iota
	// A point has a place for each of these, the variables.
	fixedAxis
	raggedAxis
	seqsAxis
	sumAxis
	ratioAxis
	// A derived axis is worked out from them.
	derivedAxis

	// nextPower is the operator pow2, which ignores its right side.
	nextPower kind = '^'
)

// A node is a part of an expression. A sum, a ratio and a derived axis have what they follow from as left.
type node struct {
	kind        kind
	name        string
	n           int // a number's value, or an axis's place in allAxes, which for a variable is that in a point
	left, right *node
}

func literal(n int) *node { return &node{n: n} }

func (n *node) with(operator kind, right *node) *node {
	return &node{kind: operator, left: n, right: right}
}

func (n *node) pow2() *node { return n.with(nextPower, literal(1)) }

// inTiles returns how many tiles it takes to cover n.
func (n *node) inTiles(tile int) *node { return n.with('+', literal(tile-1)).with('/', literal(tile)) }

func (n *node) isVariable() bool { return number < n.kind && n.kind < derivedAxis }

// walk visits n, and the parts of each node for which visit returns true.
func (n *node) walk(visit func(*node) bool) {
	if n != nil && visit(n) {
		n.left.walk(visit)
		n.right.walk(visit)
	}
}

// variables returns the places in a point that n reads, ascending.
func (n *node) variables() (places []int) {
	n.walk(func(part *node) bool {
		if part.isVariable() {
			places = append(places, part.n)
		}
		return !part.isVariable()
	})
	slices.Sort(places)
	return slices.Compact(places)
}

// uses reports whether n reads a variable of this kind.
func (n *node) uses(k kind) (found bool) {
	n.walk(func(part *node) bool {
		found = found || part.kind == k
		return !part.isVariable()
	})
	return found
}

// degree returns 0 if n does not depend on the ragged axis at a place, 1 if it is linear in that and its sum, and else more.
func (n *node) degree(place int) int {
	switch {
	case n.kind == raggedAxis && n.n == place:
		return 1
	case n.kind == sumAxis || n.kind == derivedAxis:
		return n.left.degree(place)
	case n.kind == number || n.isVariable():
		return 0
	}
	left, right := n.left.degree(place), n.right.degree(place)
	switch n.kind {
	case '+', '-':
		return max(left, right)
	case '*':
		return left + right
	}
	return 2 * min(left+right, 1)
}

func (n *node) String() string {
	if n.kind == number {
		return strconv.Itoa(n.n)
	} else if n.name != "" {
		return n.name
	} else if n.kind == nextPower {
		return "pow2(" + n.left.String() + ")"
	}
	left, right := n.left.String(), n.right.String()
	if n.left.precedence() < n.precedence() {
		left = "(" + left + ")"
	}
	if n.right.precedence() <= n.precedence() {
		right = "(" + right + ")"
	}
	return fmt.Sprintf("%s%c%s", left, n.kind, right)
}

func (n *node) precedence() int {
	switch n.kind {
	case '+', '-':
		return 0
	case '*', '/', '%':
		return 1
	}
	return 2
}

func (n *node) at(p point) int { return int(min(max(n.value(p), -1<<62), 1<<62)) }

// value works in floats, which are exact below 2^53 and do not wrap around above it.
func (n *node) value(p point) float64 {
	switch {
	case n.kind == number:
		return float64(n.n)
	case n.kind == derivedAxis:
		return n.left.value(p)
	case n.isVariable():
		return float64(p[n.n])
	}
	return n.kind.apply(n.left.value(p), n.right.value(p))
}

// apply does one operation. A divisor under 1 counts as 1, so that every expression has a value.
func (operator kind) apply(a, b float64) float64 {
	switch operator {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return min(max(a*b, -1e100), 1e100) // finite, so that multiplying it by 0 gives 0
	case nextPower:
		_, exponent := math.Frexp(max(a, 1) - 1)
		return math.Ldexp(1, exponent)
	}
	if b < 1 {
		b = 1
	}
	quotient := math.Floor(a / b)
	if operator == '/' {
		return quotient
	}
	if rest := a - float64(quotient*b); 0 <= rest && rest < b {
		return rest
	}
	return 0 // a is too large to have an exact remainder
}

// bounds returns limits on the value of n, with each variable somewhere in its range.
// They are exact when every range is a single value.
func (n *node) bounds(ranges func(place int) Range) (lo, hi float64) {
	switch {
	case n.kind == number:
		return float64(n.n), float64(n.n)
	case n.kind == derivedAxis:
		return n.left.bounds(ranges)
	case n.isVariable():
		r := ranges(n.n)
		return float64(r.Lo), float64(r.Hi)
	}
	aLo, aHi := n.left.bounds(ranges)
	bLo, bHi := n.right.bounds(ranges)
	if n.kind == '%' {
		exact := aLo == aHi || max(-aLo, aHi) < 1<<53
		if bLo != bHi || !exact || kind('/').apply(aLo, bLo) != kind('/').apply(aHi, bLo) {
			return 0, max(bHi, 1) - 1
		}
	}
	w, x, y, z := n.kind.apply(aLo, bLo), n.kind.apply(aLo, bHi), n.kind.apply(aHi, bLo), n.kind.apply(aHi, bHi)
	return min(w, x, y, z), max(w, x, y, z)
}
