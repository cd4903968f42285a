package define_test

import (
	"context"
	"fmt"
	"io"

	"github.com/opdiff/opdiff/cli"
	"github.com/opdiff/opdiff/define"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/variants"
)

// An operator, a kernel, and a command that checks it.
func ExampleSpec() {
	vector := []string{"n"}
	square := define.Spec{
		Name: "square", Axes: []define.Axis{{Name: "n", UpTo: 500}},
		Inputs: []define.Tensor{{Name: "x", Shape: vector}}, Outputs: []define.Tensor{{Name: "out", Shape: vector}},
		Reference: func(d define.Data[float64]) {
			for i, x := range d.Tensor("x") {
				d.Tensor("out")[i] = x * x
			}
		},
	}
	kernel := square.Target(op.Capabilities{}, func(d define.Data[float32]) {
		for i, x := range d.Tensor("x") {
			d.Tensor("out")[i] = x * x
		}
	})
	app := cli.App{
		Operators: []*op.Operator{square.MustOperator()}, Variants: []variants.Variant{{Name: "mine", Target: kernel}},
		Stdout: io.Discard, Stderr: io.Discard,
	}
	fmt.Println("exit status", app.Run(context.Background(), []string{"square", "check", "mine", "--cases", "50"}))
	// Output: exit status 0
}
