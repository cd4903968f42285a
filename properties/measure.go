package properties

import (
	"math"

	"github.com/opdiff/opdiff/oracle"
	"github.com/opdiff/opdiff/tensor"
)

// Metrics compares one whole output with the oracle's, in the numbers that
// other test suites use. They are NaN where the output holds one.
type Metrics struct {
	Output     string
	Cosine     float64
	NRMSE      float64 // rms(got − want) / rms(want)
	AbsMax     float64
	WantAbsMax float64

	// IllConditioned says that rounding alone can make these numbers look bad.
	IllConditioned bool
}

// A spot is the element that is worst by some measure.
type spot struct {
	index int
	score float64 // in the oracle's error units
}

// A measurement is what one pass over an output learns. Squared norms are
// kept as sums, by hand: gonum's norms and maxima pass over NaN.
//
// The excess of an element is its error less what storing it in 16 bits explains.
type measurement struct {
	got, want, diff, excess float64 // squared norms
	overlap                 float64 // got·want
	lean                    float64 // excess·want, signed
	store                   float64 // the squared norm of what storing explains
	absMax, wantAbsMax      float64

	size, noise, drift float64 // squared norms over the rows' bounds
	noiseSquared       float64 // the sum of noise⁴, which tells how many rows carry the weight

	worstRow, worstElement spot
	badRows                int
	nonFinite              int
	firstNonFinite         int
}

// measure compares got with want. The zero Tensor stands for all zeros.
func measure(want *oracle.Output, got tensor.Tensor) *measurement {
	m := &measurement{}
	row := make([]float64, want.RowLen())
	for r, bound := range want.Rows {
		if got.Data != nil {
			tensor.Read(got, r*len(row), row)
		}
		m.addRow(want, r, row)
		m.size += bound.Size * bound.Size
		m.noise += bound.Noise * bound.Noise
		m.drift += bound.Drift * bound.Drift
		m.noiseSquared += bound.Noise * bound.Noise * bound.Noise * bound.Noise
	}
	return m
}

func (m *measurement) addRow(want *oracle.Output, r int, got []float64) {
	wanted, shares, unit := want.Row(r), want.RowShares(r), want.Rows[r].Unit()
	var squared float64
	var largest, element spot
	for i, x := range got {
		y, index := wanted[i], r*len(got)+i
		m.got += x * x
		m.want += y * y
		m.diff += (x - y) * (x - y)
		m.overlap += x * y
		m.absMax, m.wantAbsMax = max(m.absMax, math.Abs(x)), max(m.wantAbsMax, math.Abs(y))
		if x-x != 0 {
			if m.nonFinite++; m.nonFinite == 1 {
				m.firstNonFinite = index
			}
			continue
		}
		store := want.DType.HalfULP(y)
		m.store += store * store
		excess := math.Abs(x-y) - store
		if excess <= 0 {
			continue
		}
		squared += excess * excess
		m.lean += math.Copysign(excess, x-y) * y
		if excess > largest.score {
			largest = spot{index, excess}
		}
		if allowed := unit * float64(shares[i]); excess > element.score*allowed {
			element = spot{index, excess / allowed}
		}
	}
	m.excess += squared
	score := math.Sqrt(squared) / unit
	if score > m.worstRow.score {
		m.worstRow = spot{largest.index, score}
	}
	if element.score > m.worstElement.score {
		m.worstElement = element
	}
	if score > rowLimit || element.score > elementLimit {
		m.badRows++
	}
}

func (m *measurement) metrics(output string) Metrics {
	metrics := Metrics{Output: output, AbsMax: m.absMax, WantAbsMax: m.wantAbsMax, IllConditioned: !m.wellConditioned()}
	switch {
	case m.diff == 0:
		metrics.Cosine = 1
		return metrics
	case m.got != 0 && m.want != 0:
		metrics.Cosine = m.overlap / (math.Sqrt(m.got) * math.Sqrt(m.want))
	}
	metrics.NRMSE = math.Sqrt(m.diff / m.want)
	return metrics
}

// magnitude returns how many times the oracle's norm the output's is.
func (m *measurement) magnitude() float64 { return math.Sqrt(m.got / m.want) }
