// Package shapes describes test cases as plain data, and knows how to draw
// them at the edges of a domain and how to shrink them. It knows no operator:
// each one's axes, value regimes and tensor recipes are in a subpackage.
package shapes

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// The axes that packed sequences give a shape.
const (
	Len    = "len"    // a sequence's length
	Seqs   = "seqs"   // the number of sequences
	Tokens = "tokens" // the sum of their lengths
)

const lensKey = "seq_lens"

// A Shape is the sizes of one call. In JSON it is one flat object, such as
// {"seq_lens": [65, 1], "dk": 64}.
type Shape struct {
	Lens []int // lengths of the packed sequences; nil if the operator has none
	Axes map[string]int
}

// Tokens returns the sum of the sequence lengths.
func (s Shape) Tokens() int {
	total := 0
	for _, n := range s.Lens {
		total += n
	}
	return total
}

// Size returns the value of an axis. For [Len] that is the longest sequence's.
func (s Shape) Size(axis string) int {
	switch {
	case s.Lens == nil:
	case axis == Len:
		return slices.Max(s.Lens)
	case axis == Seqs:
		return len(s.Lens)
	case axis == Tokens:
		return s.Tokens()
	}
	return s.Axes[axis]
}

func (s Shape) clone() Shape {
	return Shape{Lens: slices.Clone(s.Lens), Axes: maps.Clone(s.Axes)}
}

// Covers reports whether s is at least as large as other in every way.
func (s Shape) Covers(other Shape) bool {
	for _, axis := range append([]string{Len, Seqs, Tokens}, slices.Collect(maps.Keys(s.Axes))...) {
		if s.Size(axis) < other.Size(axis) {
			return false
		}
	}
	return true
}

// below reports whether s is a step down from other: smaller in some way and
// larger in none, except that sequences may have merged into a longer one.
func (s Shape) below(other Shape) bool {
	smaller := false
	for _, axis := range append([]string{Seqs, Tokens}, slices.Collect(maps.Keys(s.Axes))...) {
		if s.Size(axis) > other.Size(axis) {
			return false
		}
		smaller = smaller || s.Size(axis) < other.Size(axis)
	}
	return smaller
}

// MarshalJSON implements json.Marshaler.
func (s Shape) MarshalJSON() ([]byte, error) {
	fields := map[string]any{}
	for axis, size := range s.Axes {
		fields[axis] = size
	}
	if s.Lens != nil {
		fields[lensKey] = s.Lens
	}
	return json.Marshal(fields)
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Shape) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil {
		return errors.New("shape must be an object of sizes")
	}
	*s = Shape{Axes: map[string]int{}}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		raw := fields[name]
		if name == lensKey {
			if bytes.Contains(raw, []byte("null")) || json.Unmarshal(raw, &s.Lens) != nil || len(s.Lens) == 0 {
				return fmt.Errorf("shape: %s must be a list of one or more whole numbers", lensKey)
			}
			continue
		}
		var size int
		if json.Unmarshal(raw, &size) != nil {
			return fmt.Errorf("shape: %q must be a whole number", name)
		}
		s.Axes[name] = size
	}
	return nil
}
