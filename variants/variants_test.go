package variants

import (
	"slices"
	"strings"
	"testing"

	"github.com/opdiff/opdiff/op/deltarule"
)

// Scripts refer to variants by name, so a name may be added but not lost.
func TestNamesAndSoundness(t *testing.T) {
	for sound, names := range map[bool]string{
		true: `recurrent-f32 recurrent-f16 recurrent-bf16 recurrent-mixed
			chunked-f32 chunked-f16 chunked-bf16 chunked-tf32 chunked16-bf16 add`,
		false: `zero-output dropped-tail stale-padding state-transposed heads-tiled
			scale-ignored gate-overflow column-tail add-dropped-tail`,
	} {
		for name := range strings.FieldsSeq(names) {
			if v, ok := Find(name); !ok || v.Name != name || v.Sound != sound {
				t.Errorf("Find(%q) = %q, found %v, sound %v", name, v.Name, ok, v.Sound)
			}
		}
	}
	if _, ok := Find("recurrent"); ok {
		t.Error("Find accepted part of a name")
	}
}

func TestDeclarations(t *testing.T) {
	seen := map[string]bool{}
	for _, v := range All() {
		if seen[v.Name] {
			t.Errorf("%s is listed twice", v.Name)
		}
		seen[v.Name] = true
		if v.Summary == "" || strings.Contains(v.Summary, "\n") {
			t.Errorf("%s: summary %q is not one line", v.Name, v.Summary)
		}
		_, caps, err := v.Target.Open(t.Context())
		if err != nil {
			t.Fatalf("%s: %v", v.Name, err)
		}
		if err := caps.Validate(); err != nil || caps.Name != v.Name || caps.Op != v.Op {
			t.Errorf("%s of %s declares %+v: %v", v.Name, v.Op, caps, err)
		}
		if want := slices.Contains([]string{"recurrent-f16", "recurrent-bf16"}, v.Name); caps.RoundsPerToken != want {
			t.Errorf("%s: RoundsPerToken is %v", v.Name, caps.RoundsPerToken)
		}
		if strings.HasPrefix(v.Name, "chunked") && caps.Has(deltarule.GInf) {
			t.Errorf("%s declares %s", v.Name, deltarule.GInf)
		}
	}
}
