// Package variants is the catalogue of built-in kernels: sound ones, which no
// check may fail, and faulty ones, which a check must catch.
package variants

import (
	"github.com/opdiff/opdiff/op"
	addop "github.com/opdiff/opdiff/op/add"
	deltaruleop "github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/tensor"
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
	all := sound()
	for _, build := range ascend.Builds() {
		all = append(all, Variant{build.Name, deltaruleop.Name, build.Sound(), build.Summary, build.Target(aicore.Config{}), &build})
	}
	return append(all, faulty()...)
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

func sound() []Variant {
	f16, bf16 := []tensor.DType{tensor.F16}, []tensor.DType{tensor.BF16}
	return []Variant{
		recurrent("token by token, all in f32",
			deltarule.Recurrent{Name: "recurrent-f32"}),
		recurrent("token by token, the state rounded to f16 every token",
			deltarule.Recurrent{Name: "recurrent-f16", DTypes: f16, NarrowState: true}),
		recurrent("token by token, the state rounded to bf16 every token",
			deltarule.Recurrent{Name: "recurrent-bf16", DTypes: bf16, NarrowState: true}),
		recurrent("token by token, f16 or bf16 activations with f32 state and arithmetic",
			deltarule.Recurrent{Name: "recurrent-mixed", DTypes: []tensor.DType{tensor.F16, tensor.BF16}, StateF32: true, Precision: oracle.F32}),
		chunked("chunks of 64, all in f32",
			deltarule.Chunked{Name: "chunked-f32"}),
		chunked("chunks of 64, f16 operands and f16 states",
			deltarule.Chunked{Name: "chunked-f16", DTypes: f16}),
		chunked("chunks of 64, bf16 operands and f32 states",
			deltarule.Chunked{Name: "chunked-bf16", DTypes: bf16, StateF32: true}),
		chunked("chunks of 32, f32 activations with operands truncated to tf32",
			deltarule.Chunked{Name: "chunked-tf32", Precision: oracle.TF32, ChunkSize: 32}),
		chunked("chunks of 16, the state rounded to bf16 every chunk",
			deltarule.Chunked{Name: "chunked16-bf16", DTypes: bf16, ChunkSize: 16, NarrowState: true}),
		blockedAdd("elementwise addition in f32, f16 or bf16",
			add.Blocked{Name: "add"}),
	}
}

func faulty() []Variant {
	return []Variant{
		recurrent("the output is never stored",
			deltarule.Recurrent{Name: "zero-output", Fault: deltarule.ZeroOutput}),
		chunked("a partial chunk after full ones is left out of the final state",
			deltarule.Chunked{Name: "dropped-tail", DTypes: []tensor.DType{tensor.F16}, Fault: deltarule.DroppedTail}),
		chunked("the lanes that pad q and k to 96 are not zeroed",
			deltarule.Chunked{Name: "stale-padding", Fault: deltarule.StalePadding}),
		recurrent("a square initial state is read transposed",
			deltarule.Recurrent{Name: "state-transposed", Fault: deltarule.StateTransposed}),
		recurrent("value heads are mapped to key heads tiled rather than grouped",
			deltarule.Recurrent{Name: "heads-tiled", Fault: deltarule.HeadsTiled}),
		recurrent("the scale is not applied",
			deltarule.Recurrent{Name: "scale-ignored", Fault: deltarule.ScaleIgnored}),
		chunked("decay is factored as exp(G)*exp(-G), which overflows under strong gates",
			deltarule.Chunked{Name: "gate-overflow", Fault: deltarule.GateOverflow}),
		chunked("output columns after the last multiple of 8 are not stored",
			deltarule.Chunked{Name: "column-tail", Fault: deltarule.ColumnTail}),
		blockedAdd("elements after the last full block of 128 are not stored",
			add.Blocked{Name: "add-dropped-tail", Fault: add.DroppedTail}),
	}
}

func recurrent(summary string, k deltarule.Recurrent) Variant {
	return Variant{Name: k.Name, Op: deltaruleop.Name, Sound: k.Fault == 0, Summary: summary, Target: k.Target()}
}

func chunked(summary string, k deltarule.Chunked) Variant {
	return Variant{Name: k.Name, Op: deltaruleop.Name, Sound: k.Fault == 0, Summary: summary, Target: k.Target()}
}

func blockedAdd(summary string, k add.Blocked) Variant {
	return Variant{Name: k.Name, Op: addop.Name, Sound: k.Fault == 0, Summary: summary, Target: k.Target()}
}
