package deltarule

// windowTokens is the longest chunk that the bounds allow for.
const windowTokens = 128

// A window combines the last windowTokens non-negative values. It never
// subtracts one, so a huge value leaves no residue behind.
type window struct {
	largest bool // it combines by taking the larger, not the sum
	// slots holds this lap's values up to next. From there on, slot i holds
	// the previous lap's values from i to its end, combined.
	slots  [windowTokens + 1]float64
	next   int
	recent float64 // this lap's values, combined
	lapped bool
}

func (w *window) combine(a, b float64) float64 {
	if w.largest {
		return larger(a, b)
	}
	return a + b
}

func (w *window) reset() { w.next, w.recent, w.lapped = 0, 0, false }

func (w *window) push(x float64) {
	if w.next == windowTokens {
		for i := windowTokens - 1; i >= 0; i-- {
			w.slots[i] = w.combine(w.slots[i], w.slots[i+1])
		}
		w.next, w.recent, w.lapped = 0, 0, true
	}
	w.slots[w.next] = x
	w.next++
	w.recent = w.combine(w.recent, x)
}

func (w *window) value() float64 {
	if !w.lapped {
		return w.recent
	}
	return w.combine(w.recent, w.slots[w.next])
}
