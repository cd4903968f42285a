package deltarule

import (
	"slices"

	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

// Regimes returns the value regimes that need no feature, for operators that build on this recipe.
func Regimes() shapes.Choices {
	free := shapes.Choices{}
	for name, choices := range regimes {
		free[name] = slices.DeleteFunc(slices.Clone(choices), func(regime string) bool { return regimeFeatures[regime] != "" })
	}
	return free
}

// WriteState fills one of some states, of [n, Hv, Dv, Dk], with the initial state that a sequence gets under this seed and regime.
func WriteState(states tensor.Tensor, index int, regime string, seed uint64, seq int) {
	heads, rows, row := states.Shape[1], states.Shape[2], make([]float64, states.Shape[3])
	for i := range heads * rows {
		fillState(row, regime, place{seed: seed, seq: seq, head: i / rows, token: i % rows})
		tensor.Write(states, (index*heads*rows+i)*len(row), row)
	}
}
