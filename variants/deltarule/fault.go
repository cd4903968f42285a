package deltarule

// A Fault is one wrong decision, of a kind that real kernels have made.
// The zero Fault is none.
type Fault int

// The faults. Each comment gives the smallest call that shows it.
const (
	// ZeroOutput never stores out. Any call.
	ZeroOutput Fault = iota + 1
	// DroppedTail leaves a partial chunk that follows full ones out of the
	// final state. One token more than a chunk; [Chunked] only.
	DroppedTail
	// StalePadding does not zero the lanes that pad q and k to 96. Dk from 81 to 95.
	StalePadding
	// StateTransposed guesses the initial state's layout from its shape, and so
	// reads a square one as [Dk, Dv]. Dk = Dv = 2.
	StateTransposed
	// HeadsTiled gives value head h the key head h mod Hqk. Hqk = 2 and Hv = 4.
	HeadsTiled
	// ScaleIgnored does not apply the scale. Any scale but 1.
	ScaleIgnored
	// GateOverflow factors the decay between two tokens as exp(Gi)·exp(−Gj).
	// A sum of g below −88.73 within a chunk; [Chunked] only.
	GateOverflow
	// ColumnTail stores out in whole vectors of 8 only. Dv = 1.
	ColumnTail
)
