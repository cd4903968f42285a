package field_test

import (
	"math"
	"math/bits"

	"github.com/opdiff/opdiff/shapes"
)

type float interface{ float32 | float64 }

func always(shapes.Shape) bool { return true }

func over(axis string, size int) func(shapes.Shape) bool {
	return func(s shapes.Shape) bool { return s.Size(axis) > size }
}

func tilesOf(size, tile int) int { return (size + tile - 1) / tile }

func powerOfTwo(atLeast int) int { return 1 << bits.Len(uint(atLeast-1)) }

func expOf[T float](x T) T { return T(math.Exp(float64(x))) }

func logOf[T float](x T) T { return T(math.Log(float64(x))) }

func rowOf[T any](matrix []T, row, width int) []T { return matrix[row*width:][:width] }

func sumOf[T float](values []T) (sum T) {
	for _, x := range values {
		sum += x
	}
	return sum
}

func dotOf[T float](a, b []T) (sum T) {
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}

// addScaled adds factor·x to y, as far as the shorter goes.
func addScaled[T float](y []T, factor T, x []T) {
	for i := range min(len(x), len(y)) {
		y[i] += factor * x[i]
	}
}

func scaleBy[T float](y []T, factor T) {
	for i := range y {
		y[i] *= factor
	}
}

func squareRoot[T float](x T) T { return T(math.Sqrt(float64(x))) }
