package ascend

// A Bug is one fault and its story. The build "cube-" + Name has it alone.
type Bug struct {
	Name, Summary string
	// Before is a build that has it, and After the first that does not, or cube if upstream had none.
	Before, After string
	Mechanism     string
	Evidence      string // what is recorded upstream, and what is inferred or calibrated
	// Missed says why the tests of the day let it through. It is empty for a bug that is not historical.
	Missed string

	fault fault
}

// Bugs returns the historical bugs, and one that is not.
func Bugs() []Bug {
	const readOnly = "The code is recorded. Its effect is inferred."
	return []Bug{{
		Name: "beta-cast", Summary: "beta is widened to f32 in place", Before: "d0906c3e", After: "88d8b965", fault: betaCast,
		Evidence: "The code and its fix are recorded. The read-ahead is calibrated.",
		Mechanism: "A chunk's beta, for all heads, is copied as f16 to the start of the V buffer, and one Cast widens it into " +
			"the same buffer. The results take twice the room, and overwrite the sources that the unit has not read yet. Once " +
			"len·hv exceeds its read-ahead (and is a multiple of 16), the late tokens of every head get halves of f32 results as their beta.",
		Missed: "Values were compared at 2 heads only. At 8 heads, a chunk is exactly 512 elements, and those tests asked only " +
			"for finite values or set beta to 0. The timing tests had 16 heads, and never looked at the output.",
	}, {
		Name: "copy-pad", Summary: "DataCopyPad moves nothing", Before: "725cf45d", After: "69300ffc", fault: copyPad,
		Evidence: "The stub and the zeros are recorded. What a short chunk does is inferred.",
		Mechanism: "The loader of q and k zeroes its staging area, fills it with DataCopyPad, and widens it. On the 310P that " +
			"instruction is a stub, so q and k are zeros. A full chunk then writes zeros, and only decays the state. A shorter " +
			"one reads q from GM for the state's part of its output, and so is zero only if the state is.",
		Missed: "Zeros are finite and have the right shape. The test of padded widths compared the kernel with itself, and " +
			"zeros equal zeros. The two tests with a reference do fail on this build.",
	}, {
		Name: "l0c-fence", Summary: "L0C is read without waiting for the Cube", Before: "88d8b965", After: "048d0427", fault: l0cFence,
		Evidence: "The crash and its fix are recorded. The rate is calibrated.",
		Mechanism: "After Mmad the kernel makes MTE1 wait for the Cube, and copies L0C to UB. That copy runs on the Vector pipe, " +
			"which the event does not hold back, and the barrier after it comes too late. Now and then it meets the Cube's " +
			"write, and the core raises an exception. The model's rate is amplified: about 1.2e-4 a copy would give the recorded crashes.",
		Missed: "The accuracy tests make a few dozen such copies. Only the large timing tests crashed, in about one run of " +
			"three, and a rerun usually passed.",
	}, {
		Name: "store-overrun", Summary: "output rows are stored in whole blocks", Before: "048d0427", After: "cube", fault: storeOverrun,
		Evidence: readOnly,
		Mechanism: "DMA moves blocks of 16 halves, so when Dv is no multiple of 16 each output row is rounded up. The padding " +
			"lands on the next head, or on the next token's first head, which was stored earlier and stays zeroed. The last " +
			"row runs past the tensor.",
		Missed: "Every test had a Dv that is a multiple of 32.",
	}, {
		Name: "scratch-overrun", Summary: "the blocked inverse overruns its scratch", Before: "048d0427", After: "cube", fault: scratchOverrun,
		Evidence: readOnly,
		Mechanism: "The inverse's last merge cuts five pieces of 1,024 floats from the V buffer, which in the 64 bucket holds " +
			"four. The fifth lies on the first 16 rows of the matrix being inverted. So with Dk ≤ 64, tokens 1 to 15 of each " +
			"full chunk are mixed by the wrong coefficients.",
		Missed: "The tests' gates damp the error to an NRMSE near 0.03. One test did fail, at 0.0269 against 0.02, and its " +
			"limit was later raised to 0.05. That this bug was the cause is inferred: notes of the time blame the beta Cast.",
	}, {
		Name: "stale-inverse", Summary: "the blocked inverse reads stale UB", Before: "048d0427", After: "cube", fault: staleInverse,
		Evidence: readOnly,
		Mechanism: "Dk over 128 falls back on the Vector path, which fills only the lower triangle of its matrix. The blocked " +
			"inverse's guard looks at the V step and not at Dk, so it runs all the same, and multiplies two blocks of the " +
			"upper triangle that hold whatever was in UB. That takes a full chunk, Dk from 129 to 176, and Dv over 80.",
		Missed: "No test had Dk over 128.",
	}, {
		Name: "pad-lanes", Summary: "the 96 bucket's pad lanes are not zeroed (not historical)", Before: "cube-pad-lanes", After: "cube", fault: padLanes,
		Evidence: "Upstream never had this bug.",
		Mechanism: "Rows of q and k are padded to their bucket, and products run over the whole width. In the 96 bucket the " +
			"loader skips zeroing its staging area, so for Dk from 81 to 95 stale UB joins every sum.",
	}}
}
