package properties

import (
	"maps"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/tensor"
)

// Evidence is what one reply says of a hint.
type Evidence int

// The kinds of evidence.
const (
	SaysNothing Evidence = iota
	BearsOut
	Doubts // it would be a surprise if the hint were true, but can happen
	Contradicts
)

// faintest is the least of a limit that rounding uses, in all but a few cases. A small mistake in a formula varies far more.
const faintest = 0.005

// Test holds a hint against a reply that it was not made from. failed is that reply's verdict.
func (h Hint) Test(operator *op.Operator, arithmetic oracle.Arithmetic, e Exhibit, failed bool) Evidence {
	call, reply := e.Call, e.Reply
	switch i := slices.IndexFunc(operator.Mistakes, func(m op.Mistake) bool { return m.Name == h.Name && m.Meaning == h.Meaning }); {
	case Inconclusive(e.Want) != "":
		return SaysNothing
	case i >= 0:
		var applies bool
		if call, reply, applies = operator.Mistakes[i].Undo(call, reply); !applies {
			return SaysNothing
		}
	case h.factors != nil:
		if !e.scaledBy(h.factors) {
			return Contradicts
		}
		return evidenceOf(failed)
	case !failed && h.coarser != "" && arithmetic.Precision.For(e.Want.Outputs[0].DType).Roundoff() < h.coarser.Roundoff():
		return Doubts // rounding hardly ever comes out right
	case !failed:
		return SaysNothing
	case h.Name == Unwritten:
		if _, _, ok := e.filled(); !ok {
			return Contradicts
		}
		return BearsOut
	default:
		arithmetic = oracle.Arithmetic{Precision: h.coarser}
	}
	want, err := operator.Oracle(call, arithmetic)
	if err != nil {
		return SaysNothing
	}
	switch want, verdict, err := Settle(want, reply, Limits{}); {
	case err != nil:
		return SaysNothing
	case want.Unjudgeable != "":
		return evidenceOf(failed && isClose(verdict))
	case verdict.Violation != nil:
		return Contradicts
	case h.coarser != "" && slices.Max(slices.AppendSeq([]float64{0}, maps.Values(verdict.Usage))) < faintest:
		return Doubts
	default:
		return evidenceOf(failed && verdict.Unjudged == "")
	}
}

// Dwarfs reports whether the rounding that a Coarser hint names would cause a far larger relative error than the reply has.
func (h Hint) Dwarfs(e Exhibit) bool {
	metrics := Judge(e.Want, e.Reply, Limits{}).Metrics
	return !slices.ContainsFunc(metrics, func(m Metrics) bool { return m.NRMSE >= h.coarser.Roundoff()/32 })
}

// Leans reports whether the first wrong output is too large rather than too small: in magnitude, and in value.
func (e Exhibit) Leans() (outwards, upwards bool) {
	for _, output := range e.Want.Outputs {
		got := e.Reply.Tensors[output.Name]
		if m := measure(&output, got); violation(&output, got, m, m.readings(Limits{})) != nil {
			return m.overlap > m.want, floats.Sum(tensor.Values[float64](got)) > floats.Sum(output.Values)
		}
	}
	return false, false
}

func evidenceOf(explainsAFailure bool) Evidence {
	if explainsAFailure {
		return BearsOut
	}
	return SaysNothing
}
