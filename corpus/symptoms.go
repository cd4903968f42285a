package corpus

import (
	"maps"
	"slices"
)

// Symptoms holds, for each output that a bug spoiled, the worst that it was seen to do there.
type Symptoms map[string]Symptom

// A Symptom is the largest of each measure over some failures.
type Symptom struct {
	// Wrong counts the indices of each dimension at which some element is wrong, and Of is that dimension's size.
	Wrong []int `json:"wrong"`
	Of    []int `json:"of"`

	NonFinite bool    `json:"nonfinite,omitempty"`
	Zero      bool    `json:"zero,omitempty"` // most of the wrong elements are
	NRMSE     float64 `json:"nrmse"`
	Error     float64 `json:"error"` // of one element

	// These are over the cases with plain values alone. One case of huge values would otherwise excuse any error.
	PlainCases int     `json:"plain_cases,omitempty"`
	PlainNRMSE float64 `json:"plain_nrmse,omitempty"`
	PlainError float64 `json:"plain_error,omitempty"`
}

// With returns the worse of each measure in s and other.
func (s Symptoms) With(other Symptoms) Symptoms {
	if len(other) == 0 {
		return s
	}
	both := Symptoms{}
	maps.Copy(both, s)
	for output, b := range other {
		a := both[output]
		both[output] = Symptom{
			larger(a.Wrong, b.Wrong), larger(a.Of, b.Of), a.NonFinite || b.NonFinite, a.Zero || b.Zero, max(a.NRMSE, b.NRMSE), max(a.Error, b.Error),
			a.PlainCases + b.PlainCases, max(a.PlainNRMSE, b.PlainNRMSE), max(a.PlainError, b.PlainError),
		}
	}
	return both
}

func larger(a, b []int) []int {
	both := make([]int, max(len(a), len(b)))
	copy(both, a)
	for i, n := range b {
		both[i] = max(both[i], n)
	}
	return both
}

// NonFinite reports whether any output had NaN or Inf.
func (s Symptoms) NonFinite() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s)), func(symptom Symptom) bool { return symptom.NonFinite })
}
