package deltarule

import (
	"fmt"
	"maps"
	"slices"

	"github.com/opdiff/opdiff/op"
	rule "github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

// loudness multiplies the values that must not matter, so that a small leak of them shows.
const loudness = 64

// Relations returns the operator's relations.
func Relations() []op.Relation {
	return []op.Relation{
		{Name: "same-sizes", Meaning: "a call must not depend on an earlier one of the same sizes", Steps: sameSizes},
		{Name: "split", Meaning: "two calls that carry the state must give what one does", Steps: parsed(split)},
		{Name: "causality", Meaning: "later tokens must not affect earlier ones", Steps: parsed(causality)},
		{Name: "isolation", Meaning: "sequences and heads must not affect each other", Steps: parsed(isolation)},
		{Name: "padding", Meaning: "padding dk with zeros must change nothing", Steps: parsed(padding)},
		{Name: "neutral-inputs", Meaning: "an absent input must equal its neutral value", Steps: parsed(neutralInputs)},
		{Name: "zero-beta", Meaning: "with beta = 0, the values must not matter", Steps: parsed(zeroBeta)},
	}
}

// parsed makes a relation of forward calls, whichever way its case is called.
func parsed(steps func(shapes.Case, *rule.Inputs) []op.Step) func(shapes.Case, op.Call) []op.Step {
	return func(c shapes.Case, call op.Call) []op.Step {
		in, _ := rule.Parse(call) // the operator built it
		in.GradOut, in.GradFinalState = nil, nil
		return steps(c.Without(op.Backward).Without(gradOut).Without(gradFinal), in)
	}
}

func step(c shapes.Case, in *rule.Inputs) []op.Step {
	return []op.Step{{Case: c, Call: func(op.Reply) op.Call { return in.Call() }}}
}

// sameSizes follows a call at once with other values, and a token moved to another sequence.
func sameSizes(c shapes.Case, _ op.Call) []op.Step {
	other := c
	other.Seed, other.Shape.Lens = shapes.Mix(c.Seed)%1e9, slices.Clone(c.Shape.Lens)
	if lens := other.Shape.Lens; len(lens) > 1 && slices.Max(lens) > 1 {
		longest := slices.Index(lens, slices.Max(lens))
		lens[longest]--
		lens[(longest+1)%len(lens)]++
	}
	return []op.Step{{Case: c}, {Case: other}}
}

// split cuts each sequence in the middle, or before its last token as decoding does.
func split(c shapes.Case, in *rule.Inputs) []op.Step {
	cut := func(length int) int { return (length + 1) / 2 }
	if c.Seed%2 == 1 {
		cut = func(length int) int { return max(length-1, min(length, 1)) }
	}
	head, _ := portion(in, func(length int) (from, to int, keep bool) { return 0, cut(length), true })
	tail, kept := portion(in, func(length int) (from, to int, keep bool) { return cut(length), length, cut(length) < length })
	if len(kept) == 0 {
		return nil
	}
	first, second := c, c.Without("initial_state")
	first.Shape.Lens, second.Shape.Lens = head.SeqLens, tail.SeqLens
	return append(step(first, head), op.Step{Case: second, Call: func(previous op.Reply) op.Call {
		states, size := tensor.Values[float32](previous.Tensors["final_state"]), in.Hv*in.Dv*in.Dk
		tail.InitialState = nil
		for _, seq := range kept {
			tail.InitialState = append(tail.InitialState, states[seq*size:][:size]...)
		}
		return tail.Call()
	}})
}

// portion returns a run of each sequence's tokens, and the sequences that it kept. The state stays whole.
func portion(in *rule.Inputs, run func(length int) (from, to int, keep bool)) (part *rule.Inputs, kept []int) {
	part = new(*in)
	part.SeqLens, part.Tokens = nil, 0
	whole := [][]float32{in.Query, in.Key, in.Value, in.Beta, in.G, in.GK}
	parts := []*[]float32{&part.Query, &part.Key, &part.Value, &part.Beta, &part.G, &part.GK}
	for _, values := range parts {
		*values = nil
	}
	start := 0
	for seq, length := range in.SeqLens {
		if from, to, keep := run(length); keep {
			kept, part.SeqLens, part.Tokens = append(kept, seq), append(part.SeqLens, to-from), part.Tokens+to-from
			for i, values := range whole {
				width := len(values) / in.Tokens
				*parts[i] = append(*parts[i], values[(start+from)*width:(start+to)*width]...)
			}
		}
		start += length
	}
	return part, kept
}

// amplify makes some rows of v loud. Under hard values that could overflow, or
// make a sound solver pivot, which mixes tokens at the level of rounding.
func amplify(c shapes.Case, in *rule.Inputs, loud func(seq, token, head int) bool) []op.Step {
	if c.Values != nil {
		return nil
	}
	row, louder := 0, 0
	for seq, length := range in.SeqLens {
		for i := range length * in.Hv {
			if loud(seq, i/in.Hv, i%in.Hv) {
				louder++
				for j := range in.Dv {
					in.Value[row*in.Dv+j] *= loudness
				}
			}
			row++
		}
	}
	if louder == 0 || louder == row {
		return nil
	}
	return step(c, in)
}

func causality(c shapes.Case, in *rule.Inputs) []op.Step {
	return amplify(c, in, func(seq, token, _ int) bool { return token >= (in.SeqLens[seq]+1)/2 })
}

func isolation(c shapes.Case, in *rule.Inputs) []op.Step {
	return amplify(c, in, func(seq, _, head int) bool { return (seq+head+int(c.Seed%2))%2 == 0 })
}

func zeroBeta(c shapes.Case, in *rule.Inputs) []op.Step {
	if in.InitialState == nil || c.Values != nil {
		return nil
	}
	in.Beta = make([]float32, in.Tokens*in.Hv)
	for i := range in.Value {
		in.Value[i] *= loudness
	}
	c = c.Without("beta")
	c.Values = map[string]string{"beta": "zero"}
	return step(c, in)
}

func padding(c shapes.Case, in *rule.Inputs) []op.Step {
	bucket := (in.Dk/32 + 1) * 32
	if in.Dk < 96 {
		bucket = (in.Dk/16 + 1) * 16
	}
	for _, values := range []*[]float32{&in.Query, &in.Key, &in.GK, &in.InitialState} {
		var padded []float32
		for row := range slices.Chunk(*values, in.Dk) {
			padded = append(append(padded, row...), make([]float32, bucket-in.Dk)...)
		}
		*values = padded
	}
	in.Dk, c.Shape.Axes = bucket, maps.Clone(c.Shape.Axes)
	c.Shape.Axes["dk"] = bucket
	// The scale stays, and so is no longer the default.
	options := map[string]string{"scale": fmt.Sprint(in.Scale)}
	maps.Copy(options, c.Options)
	c.Options = options
	return step(c, in)
}

func neutralInputs(c shapes.Case, in *rule.Inputs) []op.Step {
	if in.G != nil && in.Beta != nil && in.InitialState != nil {
		return nil
	}
	spell := func(values *[]float32, neutral float32, n int) {
		if *values == nil {
			*values = slices.Repeat([]float32{neutral}, n)
		}
	}
	spell(&in.G, 0, in.Tokens*in.Hv)
	spell(&in.Beta, 1, in.Tokens*in.Hv)
	spell(&in.InitialState, 0, len(in.SeqLens)*in.Hv*in.Dv*in.Dk)
	c.Options = maps.Clone(c.Options)
	maps.DeleteFunc(c.Options, func(_, choice string) bool { return choice == "absent" })
	return step(c, in)
}
