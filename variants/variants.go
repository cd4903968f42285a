// Package variants is the catalogue of built-in kernels: sound ones, which no
// check may fail, and faulty ones, which a check must catch.
package variants

import (
	"github.com/opdiff/opdiff/op"
	addop "github.com/opdiff/opdiff/op/add"
	deltaruleop "github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/variants/add"
	"github.com/opdiff/opdiff/variants/aicore"
	"github.com/opdiff/opdiff/variants/ascend"
	"github.com/opdiff/opdiff/variants/deltarule"
)

// A Variant is a built-in kernel.
type Variant struct {
	Name, Op string
	Sound    bool
	Summary  string // one line: what it is, or what goes wrong
	Target   op.Target

	// Build is set if the kernel runs on the model of the AI core. Target has that model's defaults.
	Build *ascend.Build
}

// All returns every variant.
func All() []Variant {
	var all, faulty []Variant
	for _, v := range plain() {
		if v.Sound {
			all = append(all, v)
		} else {
			faulty = append(faulty, v)
		}
	}
	for _, build := range ascend.Builds() {
		all = append(all, Variant{build.Name, deltaruleop.Name, build.Sound(), build.Summary, build.Target(aicore.Config{}), &build})
	}
	return append(all, faulty...)
}

// Find returns the variant with this name.
func Find(name string) (Variant, bool) {
	for _, v := range All() {
		if v.Name == name {
			return v, true
		}
	}
	return Variant{}, false
}

// plain returns the variants that run as ordinary Go.
func plain() []Variant {
	var all []Variant
	for _, e := range deltarule.Catalogue() {
		all = append(all, Variant{Name: e.Name, Op: deltaruleop.Name, Sound: e.Sound, Summary: e.Summary, Target: e.Target})
	}
	return append(all,
		blockedAdd("elementwise addition in f32, f16 or bf16",
			add.Blocked{Name: "add"}),
		blockedAdd("elements after the last full block of 128 are not stored",
			add.Blocked{Name: "add-dropped-tail", Fault: add.DroppedTail}))
}

func blockedAdd(summary string, k add.Blocked) Variant {
	return Variant{Name: k.Name, Op: addop.Name, Sound: k.Fault == 0, Summary: summary, Target: k.Target()}
}
