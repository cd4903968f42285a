package deltarule_test

import (
	"context"
	"fmt"
	"math"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/tensor"
)

// A test hands the target to opdiff.Check. Here it answers one call.
func ExampleTarget() {
	caps := op.Capabilities{Domain: "seqs==1,hv==1,dk==1,dv==1"}
	target := deltarule.Target(caps, func(in *deltarule.Inputs) (out, finalState []float32) {
		s := in.InitialState[0]
		for t := range in.Tokens {
			s *= float32(math.Exp(float64(in.G[t])))
			s += in.Beta[t] * (in.Value[t] - s*in.Key[t]) * in.Key[t]
			out = append(out, in.Scale*s*in.Query[t])
		}
		return out, []float32{s}
	})

	kernel, _, _ := target.Open(context.Background())
	reply, err := kernel.Run(context.Background(), op.Call{Attrs: map[string]string{"scale": "2"}, Tensors: map[string]tensor.Tensor{
		"query":              tensor.Of(tensor.F32, []int{1, 1, 1}, []int{1}),
		"key":                tensor.Of(tensor.F32, []int{1, 1, 1}, []int{1}),
		"value":              tensor.Of(tensor.F32, []int{1, 1, 1}, []int{5}),
		"beta":               tensor.Of(tensor.F32, []int{1, 1}, []int{1}),
		"g":                  tensor.Of(tensor.F32, []int{1, 1}, []int{0}),
		"actual_seq_lengths": tensor.Of(tensor.I32, []int{1}, []int{1}),
		"initial_state":      tensor.Of(tensor.F32, []int{1, 1, 1, 1}, []int{3}),
	}})
	fmt.Println(tensor.Values[float32](reply.Tensors["out"]), err)
	// Output: [10] <nil>
}
