package softmax_test

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/softmax"
	"github.com/opdiff/opdiff/tensor"
)

// A test hands the target to opdiff.Check. Here it answers one call.
func ExampleTarget() {
	target := softmax.Target(op.Capabilities{}, func(in *softmax.Inputs) (out []float32) {
		for row := range slices.Chunk(in.X, in.Cols) {
			largest, sum := slices.Max(row), 0.0
			for _, x := range row {
				sum += math.Exp(float64(x - largest))
			}
			for _, x := range row {
				out = append(out, float32(math.Exp(float64(x-largest))/sum))
			}
		}
		return out
	})

	kernel, _, _ := target.Open(context.Background())
	reply, err := kernel.Run(context.Background(), op.Call{Tensors: map[string]tensor.Tensor{
		"x": tensor.Of(tensor.F32, []int{2, 2}, []int{7, 7, 0, 1000}),
	}})
	fmt.Println(tensor.Values[float32](reply.Tensors["out"]), err)
	// Output: [0.5 0.5 0 1] <nil>
}
