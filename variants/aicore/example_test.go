package aicore_test

import (
	"context"
	"fmt"
	"slices"

	"github.com/opdiff/opdiff/tensor"
	"github.com/opdiff/opdiff/variants/aicore"
)

func Example() {
	device := aicore.NewDevice(aicore.Config{Sanitize: true})
	x := device.Upload("x", tensor.Of(tensor.F32, []int{64}, slices.Repeat([]int{21}, 64)))
	out := device.Alloc("out", tensor.F32, 64)
	profile, err := device.Launch(context.Background(), 1, func(c *aicore.Core) {
		row := c.Alloc(aicore.UB, "row", tensor.F32, 256)
		c.Phase("double")
		c.Copy(row, x, 64)
		c.Fence(aicore.MTE2, aicore.V)
		c.Muls(row, row, 2, aicore.Count(64))
		c.Copy(out, row, 64) // without waiting for the Vector pipe
	})
	fmt.Println(tensor.Values[int](device.Download(out, 64))[0], err)
	fmt.Println(profile.Reports[0])
	// Output:
	// 42 <nil>
	// missing fence in phase double: a read of bytes 0 to 255 of row on pipe MTE3 does not wait for pipe V's write
}
