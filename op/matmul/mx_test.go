package matmul

import (
	"math"
	"os"
	"strconv"
	"strings"
	"testing"
)

// The table comes from ml_dtypes, by testdata/make_formats.py.
func TestEveryCodeMatchesMLDTypes(t *testing.T) {
	table, err := os.ReadFile("testdata/formats.txt")
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		decode := Format(fields[0]).decode
		if fields[0] == "e8m0" {
			decode = decodeScale
		}
		for code, text := range fields[1:] {
			want, err := strconv.ParseFloat(text, 32)
			got := float64(decode(byte(code)))
			if checked++; err != nil || math.Float64bits(got) != math.Float64bits(want) && !(math.IsNaN(got) && math.IsNaN(want)) {
				t.Errorf("%s %#x is %v, want %s", fields[0], code, got, text)
			}
		}
	}
	if checked != 3*256+16 {
		t.Errorf("the table has %d codes", checked)
	}
}

func TestEncodeRoundsToNearestEvenAndSaturates(t *testing.T) {
	for _, f := range []Format{E4M3, E5M2, E2M1} {
		e := f.Encoding()
		expect := func(x float64, want byte) {
			if got, negated := e.Encode(x), e.Encode(-x); got != want || negated != want|e.Sign {
				t.Errorf("%s: ±%v gives %#x and %#x, want %#x", f, x, got, negated, want)
			}
		}
		for code := range e.Largest {
			low, high := float64(f.decode(code)), float64(f.decode(code+1))
			expect(low, code)
			expect(0.51*low+0.49*high, code)
			expect((low+high)/2, code+code&1)
			expect(0.49*low+0.51*high, code+1)
		}
		for _, factor := range []float64{1, 1.2, 1e30} {
			expect(factor*float64(f.decode(e.Largest)), e.Largest)
		}
	}
}
