package tensor_test

import (
	"fmt"

	"github.com/opdiff/opdiff/tensor"
)

func ExampleOf() {
	t := tensor.Of(tensor.BF16, []int{2}, []float64{1, 257})
	fmt.Println(t, tensor.Values[float32](t))
	// Output: bf16[2] [1 256]
}

func ExampleDecode() {
	encoded := tensor.File{Tensors: map[string]tensor.Tensor{"x": tensor.New(tensor.F16, 3, 4)}}.Encode()
	file, err := tensor.Decode(encoded)
	fmt.Println(file.Tensors["x"], err)
	// Output: f16[3 4] <nil>
}
