package external_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/add"
	"github.com/opdiff/opdiff/variants/external"
)

// A program that does this on its standard streams is a kernel for opdiff check -- PROGRAM.
func ExampleServe() {
	target := add.Target(op.Capabilities{}, func(in *add.Inputs) []float32 {
		for i, y := range in.Y {
			in.X[i] += y
		}
		return in.X
	})
	var out strings.Builder
	err := external.Serve(context.Background(), target, strings.NewReader(""), &out)
	fmt.Println(strings.Contains(out.String(), `"op":"add"`), err)
	// Output: true <nil>
}
