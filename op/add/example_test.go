package add_test

import (
	"context"
	"fmt"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/add"
	"github.com/opdiff/opdiff/tensor"
)

// A test hands the target to opdiff.Check. Here it answers one call.
func ExampleTarget() {
	target := add.Target(op.Capabilities{}, func(in *add.Inputs) []float32 {
		for i, y := range in.Y {
			in.X[i] += y
		}
		return in.X
	})

	kernel, _, _ := target.Open(context.Background())
	reply, err := kernel.Run(context.Background(), op.Call{Tensors: map[string]tensor.Tensor{
		"x": tensor.Of(tensor.F32, []int{2}, []int{1, 2}),
		"y": tensor.Of(tensor.F32, []int{2}, []int{10, 20}),
	}})
	fmt.Println(tensor.Values[float32](reply.Tensors["out"]), err)
	// Output: [11 22] <nil>
}
