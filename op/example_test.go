package op_test

import (
	"context"
	"fmt"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/tensor"
)

// A test hands the target to opdiff.Check. Here it answers one call.
func ExampleInProcess() {
	target := op.InProcess(op.Capabilities{Op: "add"}, op.KernelFunc(func(_ context.Context, call op.Call) (op.Reply, error) {
		x, y := call.Tensors["x"], call.Tensors["y"]
		if x.Len() != 1 {
			return op.Reply{}, op.ErrUnsupported // opdiff skips the case
		}
		return op.Reply{Tensors: map[string]tensor.Tensor{"out": tensor.Of(x.DType, x.Shape, []float64{x.At(0) + y.At(0)})}}, nil
	}))

	kernel, _, _ := target.Open(context.Background())
	reply, err := kernel.Run(context.Background(), op.Call{Tensors: map[string]tensor.Tensor{
		"x": tensor.Of(tensor.F32, []int{1}, []int{1}),
		"y": tensor.Of(tensor.F32, []int{1}, []int{2}),
	}})
	fmt.Println(tensor.Values[float32](reply.Tensors["out"]), err)
	// Output: [3] <nil>
}
