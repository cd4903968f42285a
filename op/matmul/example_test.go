package matmul_test

import (
	"context"
	"fmt"
	"slices"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/matmul"
	"github.com/opdiff/opdiff/tensor"
)

// A test hands the target to opdiff.Check. Here it answers one call.
func ExampleTarget() {
	target := matmul.Target(op.Capabilities{Features: []string{matmul.TransB}}, func(in *matmul.Inputs) (out []float32) {
		for row := range slices.Chunk(in.A.Elements(0), in.K) {
			for column := range slices.Chunk(in.B.Elements(0), in.K) {
				var sum float32
				for k, a := range row {
					sum += a * column[k]
				}
				out = append(out, sum)
			}
		}
		return out
	})

	kernel, _, _ := target.Open(context.Background())
	reply, err := kernel.Run(context.Background(), op.Call{Attrs: map[string]string{"m": "1", "n": "2", "k": "2", "dtype": "f32"}, Tensors: map[string]tensor.Tensor{
		"a": tensor.Of(tensor.F32, []int{1, 2}, []int{1, 10}),
		"b": tensor.Of(tensor.F32, []int{2, 2}, []int{1, 2, 3, 4}),
	}})
	fmt.Println(tensor.Values[float32](reply.Tensors["out"]), err)
	// Output: [31 42] <nil>
}
