package field_test

import (
	"slices"

	"github.com/opdiff/opdiff/define"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/shapes"
)

const (
	tenthWarpColumns  = 256  // that one warp normalises
	tenthBlockColumns = 2048 // that one block holds, in as many rows as fit
	tenthNormRows     = 8    // in a block
	tenthLeastHalf    = 0x1p-14
	tenthFilterRoom   = 32 // taps
	tenthSlice        = 32 // codes for a subgroup
	tenthChannelSlice = 16
)

func tenthDeclared() []family {
	return []family{
		declare(define.Spec{
			Name:    "tenth_layer_norm",
			Axes:    []define.Axis{{Name: "rows", UpTo: 20}, {Name: "cols", UpTo: 2100}},
			Inputs:  []define.Tensor{tensorOf("x", "rows", "cols"), tensorOf("weight", "cols")},
			Outputs: []define.Tensor{tensorOf("out", "rows", "cols")},
		}, nil, tenthLayerNorm, tenthLayerNorm,
			fault{name: "mean-published-by-first-thread", source: "PaddlePaddle/Paddle#44125", strikes: func(s shapes.Shape) bool {
				return s.Size("rows") > 1 && s.Size("cols") > tenthWarpColumns && s.Size("cols") <= tenthBlockColumns/2
			}}),
		declare(define.Spec{
			Name:    "tenth_grouped_rms_norm",
			Axes:    []define.Axis{{Name: "tokens", UpTo: 20}, {Name: "groups", UpTo: 32}, {Name: "cols", UpTo: 130}},
			Inputs:  []define.Tensor{tensorOf("x", "tokens", "groups", "cols"), tensorOf("weight", "groups", "cols")},
			Outputs: []define.Tensor{tensorOf("out", "tokens", "groups", "cols")},
		}, nil, tenthGroupedRMSNorm, tenthGroupedRMSNorm,
			fault{name: "weights-wrap-between-blocks", source: "ggml-org/llama.cpp#27798", strikes: func(s shapes.Shape) bool {
				return s.Size("tokens") > 1 && s.Size("groups")%tenthNormRows != 0
			}}),
		declare(define.Spec{
			Name:    "tenth_group_norm",
			Axes:    []define.Axis{{Name: "groups", UpTo: 3}, {Name: "size", UpTo: 32}, {Name: "pixels", UpTo: 2100}},
			Inputs:  []define.Tensor{tensorOf("x", "groups", "size", "pixels"), tensorOf("weight", "groups", "size")},
			Outputs: []define.Tensor{tensorOf("out", "groups", "size", "pixels")},
		}, nil, tenthGroupNorm, tenthGroupNorm,
			fault{name: "reciprocal-of-count-flushed", source: "tracel-ai/burn#5382", strikes: func(s shapes.Shape) bool {
				return s.Size("size")*s.Size("pixels") > 1/tenthLeastHalf
			}}),
		declare(define.Spec{
			Name:    "tenth_dilated_conv",
			Axes:    []define.Axis{{Name: "height", UpTo: 40}, {Name: "width", UpTo: 40}, {Name: "tall", UpTo: 5}, {Name: "wide", UpTo: 5}},
			Inputs:  []define.Tensor{tensorOf("x", "height+3*tall", "width+3*wide"), tensorOf("weight", "tall", "wide")},
			Outputs: []define.Tensor{tensorOf("out", "height", "width")},
			Attrs:   []define.Attr{{Name: "dilation", Values: []float32{1, 2, 3}}},
		}, nil, tenthDilatedConv, tenthDilatedConv,
			fault{name: "row-gap-from-extent", source: "Tencent/ncnn#75", strikes: over("tall", 1)}),
		declare(define.Spec{
			Name:    "tenth_grouped_conv",
			Axes:    []define.Axis{{Name: "groups", UpTo: 16}, {Name: "width", UpTo: 100}, {Name: "taps", UpTo: 128}},
			Inputs:  []define.Tensor{tensorOf("x", "groups", "width+taps-1"), tensorOf("weight", "groups", "taps")},
			Outputs: []define.Tensor{tensorOf("out", "groups", "width")},
		}, nil, tenthGroupedConv, tenthGroupedConv,
			fault{name: "packed-filters-overlap", source: "modular/modular#6129", strikes: func(s shapes.Shape) bool {
				return s.Size("groups") > 1 && s.Size("taps") > tenthFilterRoom
			}}),
		declare(define.Spec{
			Name:    "tenth_expert_queue",
			Axes:    []define.Axis{{Name: "tokens", UpTo: 130}, {Name: "experts", UpTo: 64}, {Name: "topk", UpTo: 8}},
			Where:   "topk<=experts",
			Inputs:  []define.Tensor{{Name: "picks", Shape: []string{"topk", "tokens"}, Kind: op.Index, Below: "experts"}, tensorOf("cost", "experts")},
			Outputs: []define.Tensor{tensorOf("wait", "topk", "tokens")},
		}, nil, tenthExpertQueue, tenthExpertQueue,
			fault{name: "counts-of-previous-rank-only", source: "lucidrains/st-moe-pytorch#13", strikes: over("topk", 2)}),
		declare(define.Spec{
			Name: "tenth_int4_linear",
			Axes: []define.Axis{{Name: "rows", UpTo: 8}, {Name: "cols", UpTo: 20}, {Name: "groups", UpTo: 8}, {Name: "slices", UpTo: 8}},
			Inputs: []define.Tensor{
				tensorOf("x", "rows", "32*groups*slices"), {Name: "codes", Shape: []string{"cols", "32*groups*slices"}, Kind: op.Index, Below: "16"},
				tensorOf("scales", "cols", "groups"),
			},
			Outputs: []define.Tensor{tensorOf("out", "rows", "cols")},
		}, nil, tenthInt4Linear, tenthInt4Linear,
			fault{name: "group-step-truncated", source: "intel/torch-xpu-ops#5001", strikes: func(s shapes.Shape) bool {
				return s.Size("rows") == 1 && s.Size("groups") > 1 && s.Size("slices") > 1
			}}),
		declare(define.Spec{
			Name:    "tenth_quantiser_step",
			Axes:    []define.Axis{{Name: "groups", UpTo: 70}, {Name: "size", UpTo: 128}},
			Inputs:  []define.Tensor{tensorOf("x", "groups", "size")},
			Outputs: []define.Tensor{tensorOf("step", "groups")},
		}, nil, tenthQuantiserStep, tenthQuantiserStep,
			fault{name: "range-leaves-zero-out", source: "keras-team/keras#23636", strikes: always}),
		declare(define.Spec{
			Name:    "tenth_mean_pool",
			Axes:    []define.Axis{{Name: "windows", UpTo: 40}, {Name: "window", UpTo: 9}, {Name: "channels", UpTo: 96}},
			Inputs:  []define.Tensor{tensorOf("x", "windows", "window", "channels")},
			Outputs: []define.Tensor{tensorOf("out", "windows", "channels")},
		}, nil, tenthMeanPool, tenthMeanPool,
			fault{name: "partial-slice-undivided", source: "openvinotoolkit/openvino#8527", strikes: func(s shapes.Shape) bool {
				return s.Size("window") > 1 && s.Size("channels")%tenthChannelSlice != 0
			}}),
		declare(define.Spec{
			Name:    "tenth_smoothed_loss",
			Axes:    []define.Axis{{Name: "rows", UpTo: 40}, {Name: "vocab", UpTo: 600}},
			Inputs:  []define.Tensor{tensorOf("logits", "rows", "vocab"), {Name: "labels", Shape: []string{"rows"}, Kind: op.Index, Below: "vocab"}},
			Outputs: []define.Tensor{tensorOf("loss", "rows")},
			Attrs:   []define.Attr{{Name: "smoothing", Values: []float32{0, 0.1, 0.25}}},
		}, nil, tenthSmoothedLoss, tenthSmoothedLoss,
			fault{name: "others-share-label-mass", source: "paiml/aprender#2199", strikes: over("vocab", 1)}),
	}
}

// tenthStandardise stores x about a mean, divided by its deviation. Each square counts for share of the variance.
func tenthStandardise[T float](out, x []T, mean, share T) {
	for i := range out {
		out[i] = x[i] - mean
	}
	scaleBy(out, 1/squareRoot(dotOf(out, out)*share+1e-5))
}

// tenthLayerNorm passes a row's mean through shared memory, which starts as zeros, if several warps hold the row.
func tenthLayerNorm[T float](d define.Data[T], bug string) {
	cols := d.Size("cols")
	blockRows := max(1, tenthBlockColumns/powerOfTwo(cols))
	for row := range d.Size("rows") {
		x, out := rowOf(d.Tensor("x"), row, cols), rowOf(d.Tensor("out"), row, cols)
		mean := sumOf(x) / T(cols)
		if bug == "mean-published-by-first-thread" && cols > tenthWarpColumns && row%blockRows != 0 {
			mean = 0
		}
		tenthStandardise(out, x, mean, 1/T(cols))
		for i, weight := range d.Tensor("weight") {
			out[i] *= weight
		}
	}
}

// tenthGroupedRMSNorm keeps x right after the weights in memory.
func tenthGroupedRMSNorm[T float](d define.Data[T], bug string) {
	memory, groups, cols := slices.Concat(d.Tensor("weight"), d.Tensor("x")), d.Size("groups"), d.Size("cols")
	for row := range d.Size("tokens") * groups {
		out, group := rowOf(d.Tensor("out"), row, cols), row%groups
		if inBlock := row % tenthNormRows; bug == "weights-wrap-between-blocks" {
			group = (row-inBlock)%groups + inBlock
		}
		tenthStandardise(out, rowOf(d.Tensor("x"), row, cols), 0, 1/T(cols))
		for i, weight := range rowOf(memory, group, cols) {
			out[i] *= weight
		}
	}
}

func tenthGroupNorm[T float](d define.Data[T], bug string) {
	out, pixels := d.Tensor("out"), d.Size("pixels")
	count := d.Size("size") * pixels
	share := 1 / T(count)
	if bug == "reciprocal-of-count-flushed" && share < tenthLeastHalf {
		share = 0
	}
	for g := range d.Size("groups") {
		x := rowOf(d.Tensor("x"), g, count)
		tenthStandardise(rowOf(out, g, count), x, sumOf(x)*share, share)
	}
	for channel, weight := range d.Tensor("weight") {
		scaleBy(rowOf(out, channel, pixels), weight)
	}
}

// tenthDilatedConv walks from tap to tap, and jumps a gap at the end of each row of taps.
func tenthDilatedConv[T float](d define.Data[T], bug string) {
	x, out, width, wide, dilation := d.Tensor("x"), d.Tensor("out"), d.Size("width"), d.Size("wide"), eighthWhole(d, "dilation")
	pitch, walked := width+3*wide, wide*dilation
	if bug == "row-gap-from-extent" {
		walked = (wide-1)*dilation + 1
	}
	for i := range out {
		at := i/width*pitch + i%width
		for taps := range slices.Chunk(d.Tensor("weight"), wide) {
			for _, weight := range taps {
				out[i] += weight * x[at]
				at += dilation
			}
			at += pitch*dilation - walked
		}
	}
}

// tenthGroupedConv packs all filters into a scratch buffer before it runs any.
func tenthGroupedConv[T float](d define.Data[T], bug string) {
	groups, width, taps := d.Size("groups"), d.Size("width"), d.Size("taps")
	pitch := tilesOf(taps, tenthFilterRoom) * tenthFilterRoom
	packed := make([]T, groups*pitch)
	if bug == "packed-filters-overlap" {
		pitch = tenthFilterRoom
	}
	for g := range groups {
		copy(packed[g*pitch:], rowOf(d.Tensor("weight"), g, taps))
	}
	for g := range groups {
		x, out := rowOf(d.Tensor("x"), g, width+taps-1), rowOf(d.Tensor("out"), g, width)
		for i := range out {
			out[i] = dotOf(packed[g*pitch:][:taps], x[i:])
		}
	}
}

// tenthExpertQueue queues the picks at their experts rank by rank, and gives each its place times the expert's cost.
func tenthExpertQueue[T float](d define.Data[T], bug string) {
	cost, tokens, before := d.Tensor("cost"), d.Size("tokens"), make([]int, d.Size("experts"))
	for rank := range d.Size("topk") {
		wait, own := rowOf(d.Tensor("wait"), rank, tokens), make([]int, len(before))
		for t, expert := range rowOf(d.Ints("picks"), rank, tokens) {
			own[expert]++
			wait[t] = T(before[expert]+own[expert]) * cost[expert]
		}
		if bug == "counts-of-previous-rank-only" {
			clear(before)
		}
		for expert, count := range own {
			before[expert] += count
		}
	}
}

// tenthInt4Linear has a route for one row, on which each subgroup finds the scale of its own slice.
func tenthInt4Linear[T float](d define.Data[T], bug string) {
	out, cols, groups, size := d.Tensor("out"), d.Size("cols"), d.Size("groups"), d.Size("slices")*tenthSlice
	truncated := bug == "group-step-truncated" && d.Size("rows") == 1
	for i := range out {
		x, scales := rowOf(d.Tensor("x"), i/cols, groups*size), rowOf(d.Tensor("scales"), i%cols, groups)
		for k, code := range rowOf(d.Ints("codes"), i%cols, groups*size) {
			group := k / size
			if truncated {
				group = k / tenthSlice * (tenthSlice / size)
			}
			out[i] += x[k] * T(code-8) * scales[group]
		}
	}
}

// tenthQuantiserStep finds the step of a 4-bit code whose range holds a group, and zero.
func tenthQuantiserStep[T float](d define.Data[T], bug string) {
	step := d.Tensor("step")
	for g := range step {
		x := rowOf(d.Tensor("x"), g, d.Size("size"))
		low, high := slices.Min(x), slices.Max(x)
		if bug != "range-leaves-zero-out" {
			low, high = min(low, 0), max(high, 0)
		}
		step[g] = (high - low) / 15
	}
}

// tenthMeanPool has one epilogue for whole slices of channels, and another for the rest.
func tenthMeanPool[T float](d define.Data[T], bug string) {
	window, channels := d.Size("window"), d.Size("channels")
	whole := channels - channels%tenthChannelSlice
	for w := range d.Size("windows") {
		out := rowOf(d.Tensor("out"), w, channels)
		for i := range window {
			addScaled(out, 1, rowOf(d.Tensor("x"), w*window+i, channels))
		}
		scaleBy(out[:whole], 1/T(window))
		if bug != "partial-slice-undivided" {
			scaleBy(out[whole:], 1/T(window))
		}
	}
}

func tenthSmoothedLoss[T float](d define.Data[T], bug string) {
	loss, vocab, smoothing := d.Tensor("loss"), d.Size("vocab"), d.Attr("smoothing")
	other := smoothing / T(vocab)
	own := 1 - smoothing + other
	if bug == "others-share-label-mass" && smoothing > 0 {
		other = (1 - smoothing) / T(vocab)
	}
	for row, label := range d.Ints("labels") {
		logits := rowOf(d.Tensor("logits"), row, vocab)
		top, total := slices.Max(logits), T(0)
		for _, logit := range logits {
			total += expOf(logit - top)
		}
		logTotal := logOf(total)
		for class, logit := range logits {
			mass := other
			if class == label {
				mass = own
			}
			loss[row] += mass * (top - logit + logTotal)
		}
	}
}
