package operators

import (
	"github.com/opdiff/opdiff/dumps"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/add"
	reference "github.com/opdiff/opdiff/oracle/add"
	"github.com/opdiff/opdiff/shapes"
	cases "github.com/opdiff/opdiff/shapes/add"
)

// Add returns elementwise addition.
func Add() *op.Operator {
	o := cases.Plan().Operator(add.Name, cases.Build)
	o.Oracle, o.Modest = reference.Reference, 1e5
	o.Maps = map[string][2]string{"out": {"", "element"}}
	o.Workloads = []op.Workload{{Name: "million", Group: "default", Shape: shapes.Shape{Axes: map[string]int{"n": 1 << 20}}}}
	vector := []string{"n"}
	o.Dumps = dumps.Dense{
		Inputs:  []dumps.Tensor{{Names: []string{"x", "x1", "input"}, Axes: vector}, {Names: []string{"y", "x2", "other"}, Axes: vector}},
		Outputs: []dumps.Tensor{{Names: []string{"out", "o", "output", "z"}, Axes: vector}},
	}.Dumps()
	o.Locate = func(_ shapes.Shape, _ string, index []int) []op.Coordinate {
		return op.Place([]string{"element"}, index...)
	}
	return o
}
