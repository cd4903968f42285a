package record

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/opdiff/opdiff/internal/base/words"
	"github.com/opdiff/opdiff/internal/layout"
	"github.com/opdiff/opdiff/shapes"
)

// RuleInWords is empty if the finding has no rule.
func (f *Finding) RuleInWords() string {
	if f.Evidence == nil && len(f.Rule) == 0 {
		return ""
	}
	return "fails " + ConditionsInWords(f.Rule, f.Needs)
}

var (
	operatorSigns = regexp.MustCompile(`[<>=!]=|[<>%*]`)
	eitherTail    = regexp.MustCompile(`^(\w+)%(\d+)\+(\w+)%(\d+)>=1$`)
	powerTest     = regexp.MustCompile(`^(.+)([=!]=)pow2\((.+)\)$`)
)

func conditionInWords(condition string) string {
	if m := powerTest.FindStringSubmatch(condition); m != nil && m[1] == m[3] {
		return m[1] + map[string]string{"==": " is", "!=": " is not"}[m[2]] + " a power of two"
	}
	if eitherTail.MatchString(condition) {
		return eitherTail.ReplaceAllString(condition, "($1 % $2 != 0 or $3 % $4 != 0)")
	}
	return operatorSigns.ReplaceAllString(condition, " $0 ")
}

// ConditionsInWords returns a phrase such as "when dk > 64, with gates=tiny".
func ConditionsInWords(rule []string, settings map[string]string) string {
	var conditions, needs []string
	for _, condition := range rule {
		conditions = append(conditions, conditionInWords(condition))
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if input, ok := shapes.LayoutOf(name); ok {
			conditions = append(conditions, input+" is "+layoutsInWords(settings[name]))
		} else {
			needs = append(needs, name+"="+settings[name])
		}
	}
	text := "at every shape"
	if conditions != nil {
		text = "when " + words.List(conditions, "and")
	}
	if needs != nil {
		text += ", with " + words.List(needs, "and")
	}
	return text
}

func layoutsInWords(choices string) string {
	if choices == shapes.AnyChoice {
		return "not dense"
	}
	var all []string
	for name := range strings.SplitSeq(choices, "|") {
		all = append(all, cmp.Or(layout.Words[name], name))
	}
	return words.List(all, "or")
}
