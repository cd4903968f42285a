package shapes

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Choices lists, for each option or kind of value, the settings that it can have.
type Choices map[string][]string

// Validate reports the first of a case's settings that is not among the choices.
// what is "option" or "values", for the message.
func (c Choices) Validate(what string, settings map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		choices, known := c[name]
		if !known {
			return fmt.Errorf("unknown %s %q; this operator has %s", what, name, listOrNone(slices.Sorted(maps.Keys(c))))
		}
		if !slices.Contains(choices, settings[name]) {
			return fmt.Errorf("%s %s cannot be %q; use %s, or leave it out", what, name, settings[name], listOrNone(choices))
		}
	}
	return nil
}

func listOrNone(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(names, ", ")
}

// Compact returns settings without those that are empty; nil if none is left.
func Compact(settings map[string]string) map[string]string {
	settings = maps.Clone(settings)
	maps.DeleteFunc(settings, func(_, setting string) bool { return setting == "" })
	if len(settings) == 0 {
		return nil
	}
	return settings
}
