package tensor

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// The fast paths must give the bits of the plain loops, or a recipe would depend on the processor.
func TestFastConversionsAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, dtype := range []DType{F16, BF16, F32} {
		for round := range 20000 {
			values := make([]float64, 1+round%13)
			for i := range values {
				// Ties and their neighbours, from zero through the subnormals to overflow.
				exponent := []int{random.IntN(48) - 28, random.IntN(300) - 160, 0}[random.IntN(3)]
				tie := math.Float64bits(math.Ldexp(float64(random.IntN(8192)-4096)/2048, exponent))
				values[i] = math.Float64frombits(tie + []uint64{0, 1, 1 << 28, 1 << 29, ^uint64(0)}[random.IntN(5)])
			}
			got, want := Of(dtype, []int{len(values)}, values), New(dtype, len(values))
			if write(dtype, want.Data, values); !bytes.Equal(got.Data, want.Data) {
				t.Fatalf("%v as %s is %x, want %x", values, dtype, got.Data, want.Data)
			}
			same := func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }
			if read(dtype, values, want.Data); !slices.EqualFunc(Values[float64](got), values, same) || !same(got.At(0), values[0]) {
				t.Fatalf("%x as %s reads as %v, want %v", got.Data, dtype, Values[float64](got), values)
			}
			if again := Of(dtype, got.Shape, Values[float32](got)); !bytes.Equal(again.Data, got.Data) {
				t.Fatalf("%x as %s comes back from float32 as %x", got.Data, dtype, again.Data)
			}
		}
	}
}
