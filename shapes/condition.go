package shapes

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// A condition compares two expressions. Domains and rules are lists of them, which must all hold.
type condition struct {
	left  *node
	op    string
	right *node
}

var comparison = regexp.MustCompile(`^([^=!<>]+)(==|!=|<=|>=|<|>)([^=!<>]+)$`)

// parseConditions reads a list such as "dk<=128,dv%16==0,len*hv>512".
func parseConditions(text string, axes []*node) (conditions []condition, err error) {
	if err := checkLength(text); err != nil {
		return nil, err
	}
	for part := range strings.SplitSeq(text, ",") {
		if part = strings.TrimSpace(part); part == "" {
			continue
		}
		c, err := parseCondition(part, axes)
		if err != nil {
			return nil, fmt.Errorf("in %q: %w", part, err)
		}
		conditions = append(conditions, c)
	}
	return conditions, nil
}

func parseCondition(text string, axes []*node) (c condition, err error) {
	left, op, right := splitComparison(text)
	if c.op = op; op == "" {
		return c, errors.New("want two expressions joined by one of == != < <= > >=, with commas between conditions, as in dk<=128,dv%16==0")
	}
	if c.left, err = parseExpr(left, axes); err == nil {
		c.right, err = parseExpr(right, axes)
	}
	return c, err
}

func splitComparison(text string) (left, op, right string) {
	if match := comparison.FindStringSubmatch(text); match != nil {
		return strings.TrimSpace(match[1]), match[2], strings.TrimSpace(match[3])
	}
	return "", "", ""
}

func (c condition) String() string { return c.left.String() + c.op + c.right.String() }

// sides returns an expression that has both sides of c.
func (c condition) sides() *node { return c.left.with('-', c.right) }

var opposites = map[string]string{">=": "<", "<=": ">", "==": "!=", "!=": "==", "<": ">=", ">": "<="}

func (c condition) negated() condition { return condition{c.left, opposites[c.op], c.right} }

func (c condition) holds(p point) bool {
	left, right := c.left.value(p), c.right.value(p)
	return c.allows(left, left, right, right)
}

// possible reports whether c may hold with each variable somewhere in its range.
// The answer is exact when every range is a single value.
func (c condition) possible(ranges func(place int) Range) bool {
	leftLo, leftHi := c.left.bounds(ranges)
	rightLo, rightHi := c.right.bounds(ranges)
	return c.allows(leftLo, leftHi, rightLo, rightHi)
}

func (c condition) allows(leftLo, leftHi, rightLo, rightHi float64) bool {
	switch c.op {
	case "==":
		return leftLo <= rightHi && rightLo <= leftHi
	case "!=":
		return leftLo != rightHi || leftHi != rightLo
	case "<":
		return leftLo < rightHi
	case "<=":
		return leftLo <= rightHi
	case ">":
		return leftHi > rightLo
	}
	return leftHi >= rightLo
}

// Most learned conditions have on their left an axis or a product of two, perhaps reduced by
// a modulus, and on their right a bound or another axis, perhaps scaled or shifted. These methods take one apart.

// factors returns the axes on the left. times is nil unless they are a product.
func (c condition) factors() (axis, times *node) {
	if axis = c.left; axis.kind == '%' {
		axis = axis.left
	}
	if axis.kind == '-' {
		return axis.left, nil
	}
	if axis.kind == '*' {
		return axis.left, axis.right
	}
	return axis, nil
}

// modulus returns 0 if there is none.
func (c condition) modulus() int {
	if c.left.kind == '%' && c.left.right.kind == number {
		return c.left.right.n
	}
	return 0
}

func (c condition) bound() (n int, ok bool) { return c.right.n, c.right.kind == number }

// countsFromOne reports whether n is the remainder of one less than an axis, as in (k-1)%128.
func (n *node) countsFromOne() bool { return n.kind == '%' && n.left.kind == '-' }

// divides reports whether it is about the remainder of one axis by another.
func (c condition) divides() bool { return c.left.kind == '%' && c.left.right.kind != number }

// isRare reports whether it is one of those that rareConditionsAt returns.
func (c condition) isRare() bool {
	axis, times := c.factors()
	return axis.name == "" || times != nil && times.name == "" || c.divides() && c.right.n > 0 || axis.kind == ratioAxis && c.right.name != ""
}

// isException reports whether it leaves out one size of an axis.
func (c condition) isException() bool {
	return c.op == "!=" && c.left.name != "" && c.right.kind == number
}

// excludesOne reports whether it only asks that an axis be over 1.
func (c condition) excludesOne() bool {
	return c.op == ">=" && c.left.kind == fixedAxis && c.right.kind == number && c.right.n == 2
}

// splitsTile reports whether it is a bound on a remainder.
func (c condition) splitsTile() bool { return c.modulus() > 0 && c.op != "==" && c.op != "!=" }

func (c condition) isUpperBound() bool {
	return c.op == "<=" && c.left.kind != '%' && c.right.kind == number
}
