package tensor

import (
	"math"
	"testing"
)

// Every pair of neighbouring 16-bit values, with the tie between them and both its sides.
func TestRoundIsNearestEvenEverywhere(t *testing.T) {
	for dtype, infinity := range map[DType]uint16{F16: 0x7c00, BF16: 0x7f80} {
		value := func(bits uint16) float64 {
			return Values[float64](Tensor{dtype, []int{1}, []byte{byte(bits), byte(bits >> 8)}})[0]
		}
		for bits := range infinity - 1 {
			lo, hi, even := value(bits), value(bits+1), value(bits+bits&1)
			tie := (lo + hi) / 2
			for _, c := range [][2]float64{{lo, lo}, {math.Nextafter(tie, 0), lo}, {tie, even}, {math.Nextafter(tie, hi), hi}} {
				stored := Values[float64](Of(dtype, []int{1}, []float64{c[0]}))[0]
				if dtype.Round(c[0]) != c[1] || dtype.Round(-c[0]) != -c[1] || stored != c[1] {
					t.Fatalf("%s: %v rounds to %v and is stored as %v, want %v", dtype, c[0], dtype.Round(c[0]), stored, c[1])
				}
			}
			if got := dtype.HalfULP(lo); got != tie-lo {
				t.Fatalf("%s: HalfULP(%v) = %v, want %v", dtype, lo, got, tie-lo)
			}
		}
	}
}

func TestRoundAtTheEnds(t *testing.T) {
	for _, c := range []struct {
		dtype   DType
		x, want float64
	}{
		{F16, 65519.999, 65504},
		{F16, 65520, math.Inf(1)},
		{F16, 1e300, math.Inf(1)},
		{F16, 1e-300, 0},
		{BF16, math.MaxFloat32, math.Inf(1)},
		{BF16, math.Inf(-1), math.Inf(-1)},
		{F32, 1 + 0x1p-30, 1},
		{F64, 1 + 0x1p-30, 1 + 0x1p-30},
	} {
		if got := c.dtype.Round(c.x); got != c.want {
			t.Errorf("%s.Round(%v) = %v, want %v", c.dtype, c.x, got, c.want)
		}
	}
}

func TestNaNStaysNaN(t *testing.T) {
	for _, dtype := range []DType{F16, BF16} {
		xs := []float32{math.Float32frombits(0x7f800001), math.Float32frombits(0xffffffff)}
		dtype.RoundAll(xs)
		if !math.IsNaN(float64(xs[0])) || !math.IsNaN(float64(xs[1])) || !math.IsNaN(dtype.Round(math.NaN())) {
			t.Errorf("%s turned NaN into %v", dtype, xs)
		}
	}
}
