package bench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opdiff/opdiff/op"
)

// resolve reads names of workloads or of their groups, and sizes such as "len=128 dk=64".
func resolve(operator *op.Operator, texts []string) (workloads []op.Workload, err error) {
	if len(texts) == 0 && len(operator.Workloads) > 0 {
		texts = []string{operator.Workloads[0].Group}
	}
	for _, text := range texts {
		if strings.Contains(text, "=") {
			shape, err := operator.Space.Parse(text)
			if err != nil {
				return nil, fmt.Errorf("the shape %q: %w", text, err)
			}
			workloads = append(workloads, op.Workload{Name: operator.Space.Format(shape), Shape: shape})
			continue
		}
		named := slices.DeleteFunc(slices.Clone(operator.Workloads), func(w op.Workload) bool { return w.Name != text && w.Group != text })
		if len(named) == 0 {
			var names []string
			for _, w := range operator.Workloads {
				if !slices.Contains(names, w.Group) {
					names = append(names, w.Group)
				}
				names = append(names, w.Name)
			}
			return nil, fmt.Errorf("unknown shape %q: give sizes, as in AXIS=SIZE, or one of %s", text, strings.Join(names, ", "))
		}
		workloads = append(workloads, named...)
	}
	return workloads, nil
}
