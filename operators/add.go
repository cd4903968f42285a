package operators

import (
	"pgregory.net/rapid"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/add"
	reference "github.com/opdiff/opdiff/oracle/add"
	"github.com/opdiff/opdiff/shapes"
	cases "github.com/opdiff/opdiff/shapes/add"
)

// Add returns elementwise addition.
func Add() *op.Operator {
	return &op.Operator{
		Name:   add.Name,
		Space:  cases.Space(),
		Region: cases.Region,
		Cases: func(region *shapes.Region, caps op.Capabilities, _ int) *rapid.Generator[shapes.Case] {
			return cases.Cases(region, caps)
		},
		Revealing: cases.Revealing,
		Build:     cases.Build,
		Oracle:    reference.Reference,
		Modest:    1e5,
		Maps:      map[string][2]string{"out": {"", "element"}},
		Workloads: []op.Workload{{Name: "million", Group: "default", Shape: shapes.Shape{Axes: map[string]int{"n": 1 << 20}}}},
		Locate: func(_ shapes.Shape, _ string, index []int) []op.Coordinate {
			return op.Place([]string{"element"}, index...)
		},
	}
}
