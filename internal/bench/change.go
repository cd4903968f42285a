package bench

import (
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat/distuv"
)

// A Change is how much longer a build takes than the baseline, as a share of the baseline's time.
type Change struct {
	Median, Low, High float64 // with its 95% interval
	WithinNoise       bool
}

// change pairs the runs of each round, which cancels a drift. A median's interval assumes no distribution.
func change(baseline, times []time.Duration, floor float64) *Change {
	shares := make([]float64, len(times))
	for i := range shares {
		shares[i] = float64(times[i])/float64(baseline[i]) - 1
	}
	slices.Sort(shares)
	n, outside := len(shares), 0
	for signs := (distuv.Binomial{N: float64(n), P: 0.5}); signs.CDF(float64(outside+1)) <= 0.025; {
		outside++
	}
	c := &Change{Median: (shares[n/2] + shares[(n-1)/2]) / 2, Low: shares[outside], High: shares[n-1-outside]}
	c.WithinNoise = c.Low <= 0 && c.High >= 0 || math.Abs(c.Median) <= floor
	return c
}

// Median returns the median time of a cell that has times.
func (c Cell) Median() time.Duration {
	times := slices.Sorted(slices.Values(c.Times))
	return (times[len(times)/2] + times[(len(times)-1)/2]) / 2
}
