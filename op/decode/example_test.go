package decode_test

import (
	"context"
	"fmt"
	"math"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/decode"
	"github.com/opdiff/opdiff/tensor"
)

// A test hands the target to opdiff.Check. Here it answers one call.
func ExampleTarget() {
	caps := op.Capabilities{Domain: "len==1,hv==1,dk==1,dv==1"}
	target := decode.Target(caps, func(in *decode.Inputs) (out, pool []float32) {
		for t, slot := range in.Indices {
			s := in.State[slot]
			s *= float32(math.Exp(float64(in.G[t])))
			s += in.Beta[t] * (in.Value[t] - s*in.Key[t]) * in.Key[t]
			in.State[slot], out = s, append(out, in.Scale*s*in.Query[t])
		}
		return out, in.State
	})

	kernel, _, _ := target.Open(context.Background())
	reply, err := kernel.Run(context.Background(), op.Call{Attrs: map[string]string{"scale": "1"}, Tensors: map[string]tensor.Tensor{
		"query":              tensor.Of(tensor.F32, []int{1, 1, 1}, []int{1}),
		"key":                tensor.Of(tensor.F32, []int{1, 1, 1}, []int{1}),
		"value":              tensor.Of(tensor.F32, []int{1, 1, 1}, []int{5}),
		"beta":               tensor.Of(tensor.F32, []int{1, 1}, []int{1}),
		"g":                  tensor.Of(tensor.F32, []int{1, 1}, []int{0}),
		"actual_seq_lengths": tensor.Of(tensor.I32, []int{1}, []int{1}),
		"state":              tensor.Of(tensor.F32, []int{2, 1, 1, 1}, []int{3, 4}),
		"ssm_state_indices":  tensor.Of(tensor.I32, []int{1}, []int{1}),
	}})
	fmt.Println(tensor.Values[float32](reply.Tensors["final_state"]), err)
	// Output: [3 5] <nil>
}
