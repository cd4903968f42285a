package shapes

import "testing"

func TestNormalsAreThoseOfNormal(t *testing.T) {
	for n := range 300 {
		fast, slow, row := Stream(Mix(uint64(n))), Stream(Mix(uint64(n))), make([]float64, n)
		fast.Normals(row, 0.3)
		for i, x := range row {
			if want := slow.Normal() * 0.3; x != want {
				t.Fatalf("value %d of %d is %v, want %v", i, n, x, want)
			}
		}
		if fast != slow {
			t.Fatalf("%d values leave the stream elsewhere", n)
		}
	}
}
