package judge

import (
	"fmt"
	"math"

	"github.com/opdiff/opdiff/corpus"
	"github.com/opdiff/opdiff/properties"
)

// few is how many wrong elements, or indices, may be a matter of chance.
const few = 4

func (j Judge) damages(o Outcome) []properties.Damage {
	if !o.HasWrongOutput() {
		return nil
	}
	return o.Exhibit().Damages(j.Limits)
}

func symptomOf(o Outcome, d properties.Damage) corpus.Symptom {
	finite := func(x float64) float64 {
		if math.IsNaN(x) || math.IsInf(x, 0) {
			return 0
		}
		return float64(float32(min(x, math.MaxFloat32)))
	}
	s := corpus.Symptom{
		Wrong: d.WrongIndices, Of: d.Shape, NRMSE: finite(d.NRMSE), Error: finite(d.Largest),
		NonFinite: d.NonFinite > 0, Zero: d.Zero > few && 2*d.Zero > d.Wrong,
	}
	if len(o.Values) == 0 && o.Tensors == "" && o.Relation == "" {
		s.PlainCases, s.PlainNRMSE, s.PlainError = 1, s.NRMSE, s.Error
	}
	return s
}

// Symptoms returns how far a failure of values goes, and nil for any other.
func (j Judge) Symptoms(o Outcome) (symptoms corpus.Symptoms) {
	for _, d := range j.damages(o) {
		symptoms = symptoms.With(corpus.Symptoms{d.Output: symptomOf(o, d)})
	}
	return symptoms
}

// Worse says how o goes beyond some symptoms, if it does.
func (j Judge) Worse(o Outcome, known corpus.Symptoms) string {
	// The same bug is somewhat worse in some cases than in any that was seen.
	const wider, larger, enoughPlain = 2, 10, 32
	for _, d := range j.damages(o) {
		now := symptomOf(o, d)
		seen, spoiled := known[d.Output]
		switch {
		case now.NonFinite && !seen.NonFinite:
			return fmt.Sprintf("%s has NaN or Inf in %d elements", d.Output, d.NonFinite)
		case now.Zero && !seen.Zero:
			return fmt.Sprintf("%s has zeros in %d elements", d.Output, d.Zero)
		case !spoiled:
			return d.Output + " is wrong too"
		}
		for dim, wrong := range now.Wrong[:min(len(now.Wrong), len(seen.Wrong), len(seen.Of))] {
			// An error that stayed within a few rows of many must do so still. One that took a share may keep it.
			if wrong > few && float64(wrong) > wider*float64(seen.Wrong[dim])*max(1, float64(now.Of[dim])/float64(seen.Of[dim])) {
				return fmt.Sprintf("%s has wrong values at %d of the %d indices of its dimension %d", d.Output, wrong, now.Of[dim], dim)
			}
		}
		if now.PlainCases > 0 && seen.PlainCases >= enoughPlain {
			seen.NRMSE, seen.Error = seen.PlainNRMSE, seen.PlainError
		}
		// Some bugs add an error of a fixed size, and others one in proportion to the values.
		if !seen.NonFinite && !d.IllConditioned && now.NRMSE > larger*seen.NRMSE && now.Error > larger*seen.Error {
			return fmt.Sprintf("%s has an NRMSE of %.2g", d.Output, d.NRMSE)
		}
	}
	return ""
}
