package simd

import (
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

func expectTilesMatchTheirTwins(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(n int) []float64 {
		values := make([]float64, n)
		for i := range values {
			values[i] = random.NormFloat64()
		}
		return values
	}
	for _, rows := range []int{1, 2, 7, 128} {
		w, tile := TileWidth, draw(rows*TileWidth)
		a, b, c, columns := draw(rows), draw(rows), draw(rows), draw(w)
		twin, got, want := slices.Clone(tile), draw(4*w), draw(4*w)
		Sweep(tile, a, b, c, columns, got, got[w:])
		sweep(twin, a, b, c, columns, want[:w], want[w:2*w])
		a[0] = 1e-150
		Decay(tile, a, b, got[2*w:], got[3*w:])
		decay(twin, a, b, want[2*w:3*w], want[3*w:])
		if !floats.EqualApprox(tile, twin, 1e-12) || !floats.EqualApprox(got, want, 1e-12) || floats.Norm(tile[:w], 1) != 0 {
			t.Errorf("%d rows: got %v, want %v", rows, got, want)
		}
	}
}

func TestTilesMatchTheirTwins(t *testing.T) { expectTilesMatchTheirTwins(t) }
