package operators

import (
	"fmt"
	"math"

	"github.com/opdiff/opdiff/dumps"
	"github.com/opdiff/opdiff/internal/array"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/softmax"
	reference "github.com/opdiff/opdiff/oracle/softmax"
	checks "github.com/opdiff/opdiff/properties/softmax"
	"github.com/opdiff/opdiff/shapes"
	cases "github.com/opdiff/opdiff/shapes/softmax"
	"github.com/opdiff/opdiff/tensor"
)

// Softmax returns softmax over each row of a matrix.
func Softmax() *op.Operator {
	workload := func(name string, rows, cols int) op.Workload {
		return op.Workload{Name: name, Group: "models", Shape: shapes.Shape{Axes: map[string]int{"rows": rows, "cols": cols}}}
	}
	o := cases.Plan().Operator(softmax.Name, cases.Build)
	o.Oracle, o.Mistakes, o.Modest = reference.Reference, checks.Mistakes(), 7e4
	o.Maps = map[string][2]string{"out": {"row", "column"}}
	o.Workloads = []op.Workload{workload("router", 4096, 128), workload("attention", 1024, 1024), workload("vocabulary", 8, 151_936)}
	o.Dumps = softmaxDumps()
	o.Locate = func(_ shapes.Shape, _ string, index []int) []op.Coordinate {
		return op.Place([]string{"row", "column"}, index...)
	}
	return o
}

func softmaxDumps() *op.Dumps {
	matrix := []string{"rows", "cols"}
	dense := dumps.Dense{
		Inputs: []dumps.Tensor{
			{Names: []string{"x", "input", "logits"}, Axes: matrix}, {Names: []string{"mask"}, Axes: matrix, DType: tensor.U8, Optional: true},
		},
		Outputs: []dumps.Tensor{{Names: []string{"out", "o", "output", "probs"}, Axes: matrix}},
		Settings: func(call op.Call, c *shapes.Case) {
			if _, ok := call.Tensors["mask"]; ok {
				c.Options = map[string]string{"mask": "scattered"}
			}
			if array.Find(call.Tensors["x"], func(x float64) bool { return math.IsInf(x, -1) }) >= 0 {
				c.Values = map[string]string{"holes": "inf"}
			}
		},
	}.Dumps()
	arrange := dense.Arrange
	dense.Arrange = func(d *op.Dump) error {
		if mask, ok := d.Tensors["mask"]; ok && array.Find(mask, func(x float64) bool { return x < 0 }) >= 0 {
			return fmt.Errorf("%s is additive, and the operator's holds 1 to keep and 0 to hide; save the logits with it added, and leave it out", d.Given["mask"])
		}
		return arrange(d)
	}
	return dense
}
