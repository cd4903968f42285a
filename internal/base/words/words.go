// Package words puts numbers and lists into English.
package words

import (
	"fmt"
	"strings"
)

// Count returns "1 case" or "2 cases".
func Count(n int, noun string) string {
	if n != 1 {
		noun = Plural(noun)
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Plural returns "cases" or "indices".
func Plural(noun string) string {
	if stem, ok := strings.CutSuffix(noun, "index"); ok {
		return stem + "indices"
	}
	return noun + "s"
}

// List returns "a, b and c".
func List(items []string, conjunction string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " " + conjunction + " " + items[len(items)-1]
}

// Range returns "3-7", or "3" if that is all.
func Range(lo, hi int) string {
	if lo == hi {
		return fmt.Sprint(lo)
	}
	return fmt.Sprintf("%d-%d", lo, hi)
}
