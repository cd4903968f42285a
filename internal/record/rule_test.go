package record

import "testing"

func TestConditionsInWords(t *testing.T) {
	got := ConditionsInWords([]string{"len%64!=0", "dk!=pow2(dk)", "dv==pow2(dv)", "hv<pow2(hqk)"}, map[string]string{"gates": "tiny"})
	want := "when len % 64 != 0, dk is not a power of two, dv is a power of two and hv < pow2(hqk), with gates=tiny"
	if got != want {
		t.Errorf("got %q", got)
	}
	if got := ConditionsInWords([]string{"m%64+n%32>=1", "k>=2"}, nil); got != "when (m % 64 != 0 or n % 32 != 0) and k >= 2" {
		t.Errorf("got %q", got)
	}
}
