package opdiff_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/opdiff/opdiff"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/add"
)

// printer stands for the *testing.T of a test.
type printer struct{ testing.TB }

func (printer) Helper()                  {}
func (printer) Name() string             { return "TestKernel" }
func (printer) Context() context.Context { return context.Background() }
func (printer) Error(report ...any) {
	for line := range strings.Lines(fmt.Sprint(report...)) {
		if strings.HasPrefix(line, "  case") || strings.HasPrefix(line, "  rule") {
			fmt.Println(strings.TrimSpace(line))
		}
	}
}

func ExampleCheck() {
	var t testing.TB = printer{}
	kernel := func(in *add.Inputs) []float32 {
		for i := range min(len(in.X), 96) { // the bug
			in.X[i] += in.Y[i]
		}
		return in.X
	}
	opdiff.Check(t, add.Target(op.Capabilities{}, kernel), opdiff.Where("n<=1000"), opdiff.Dir(""))
	// Output:
	// case     n=97, f32
	// rule     fails when n >= 97
}
