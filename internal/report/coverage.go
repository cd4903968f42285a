package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/opdiff/opdiff/internal/base/words"
	"github.com/opdiff/opdiff/internal/record"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

// addCoverage says what a search met, and what it was not allowed to send.
func (fs *Fields) addCoverage(v *record.Coverage) {
	if v == nil {
		return
	}
	var sizes, types []string
	for _, axis := range slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(v.Sizes))), func(a, b string) int {
		return slices.Index(v.Axes, a) - slices.Index(v.Axes, b)
	}) {
		sizes = append(sizes, axis+" "+words.Range(v.Sizes[axis][0], v.Sizes[axis][1]))
	}
	for _, dtype := range slices.Sorted(maps.Keys(v.DTypes)) {
		types = append(types, string(dtype))
	}
	var layouts []string
	for setting := range v.Settings {
		if _, name, ok := strings.Cut(setting, shapes.LayoutKey("")+"="); ok {
			layouts = append(layouts, name)
		}
	}
	lines := []string{fmt.Sprintf("%s; %s; %d regimes and options", strings.Join(sizes, ", "), words.List(types, "and"), len(v.Settings)-len(layouts))}
	if len(sizes) > 1 && v.Largest != "" {
		lines = append(lines, "not all at once: the largest case is "+v.Largest)
	}
	if slices.Sort(layouts); layouts != nil {
		lines = append(lines, named("the layout", slices.Compact(layouts)))
	}
	if relations := slices.Sorted(maps.Keys(v.Relations)); relations != nil {
		lines = append(lines, named("the relation", relations))
	}
	fs.AddLines("covered", Prose, lines...)

	var skipped []string
	if len(v.Undeclared) > 0 {
		skipped = append(skipped, named("the undeclared feature", v.Undeclared))
	}
	if v.Domain != "" {
		skipped = append(skipped, "cases outside the kernel's domain, "+v.Domain)
	}
	if v.Where != "" {
		skipped = append(skipped, "cases outside "+v.Where)
	}
	if v.LargestInput > 0 {
		skipped = append(skipped, fmt.Sprintf("inputs over %.0f, as precision=f16 limits the range", v.LargestInput))
	}
	fs.AddLines("skipped", Prose, append(skipped, v.LeftOut...)...)
}

// addSharpness says, for each type, how small a uniform error in any one output would have failed.
func (fs *Fields) addSharpness(sharpness map[tensor.DType]map[string]float64) {
	percent := func(x float64) string {
		rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.2g", 100*x), 64)
		return strconv.FormatFloat(rounded, 'f', -1, 64) + "%"
	}
	var lines []string
	for _, dtype := range slices.Sorted(maps.Keys(sharpness)) {
		of := sharpness[dtype]
		outputs := slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(of))), func(a, b string) int { return cmp.Compare(of[a], of[b]) })
		if len(outputs) == 0 {
			continue
		}
		best, worst := outputs[0], outputs[len(outputs)-1]
		line := fmt.Sprintf("in %s, a uniform error of %s in %s", dtype, percent(of[best]), best)
		if len(outputs) > 1 && of[best] == of[worst] {
			line = fmt.Sprintf("in %s, a uniform error of %s in %s", dtype, percent(of[best]), words.List(outputs, "or"))
		} else if len(outputs) > 1 {
			line += fmt.Sprintf(", up to %s in %s", percent(of[worst]), worst)
		}
		lines = append(lines, line)
	}
	fs.AddLines("catches", Prose, lines...)
}

func named(noun string, names []string) string {
	if len(names) > 1 {
		noun = words.Plural(noun)
	}
	return noun + " " + strings.Join(names, ", ")
}
