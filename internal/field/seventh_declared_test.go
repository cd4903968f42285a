package field_test

import (
	"math"
	"slices"

	"github.com/opdiff/opdiff/define"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/shapes"
)

const (
	seventhNormTile = 32 // pixels
	seventhThreads  = 256
	seventhWarp     = 32
	seventhVector   = 8 // the elements that a thread loads at once
	seventhChosen   = 2 // experts, for each token
	seventhStride   = 2
)

func seventhDeclared() []family {
	unwritten := []string{"unwritten"}
	return []family{
		declare(define.Spec{
			Name:    "seventh_group_norm",
			Axes:    []define.Axis{{Name: "groups", UpTo: 8}, {Name: "channels", UpTo: 16}, {Name: "pixels", UpTo: 300}},
			Inputs:  []define.Tensor{tensorOf("x", "groups", "channels", "pixels"), tensorOf("weight", "groups", "channels")},
			Outputs: []define.Tensor{tensorOf("out", "groups", "channels", "pixels")},
		}, nil, seventhGroupNorm, seventhGroupNorm,
			fault{name: "moments-over-padded-tiles", source: "tenstorrent/tt-metal#51159", strikes: func(s shapes.Shape) bool {
				return s.Size("pixels")%seventhNormTile != 0
			}},
			fault{name: "weight-by-group", source: "Oneflow-Inc/oneflow#4848", hints: []string{"constant-factor"}, strikes: over("channels", 1)}),
		declare(define.Spec{
			Name:    "seventh_router",
			Axes:    []define.Axis{{Name: "tokens", UpTo: 300}, {Name: "experts", UpTo: 512}},
			Where:   "experts>=2",
			Inputs:  []define.Tensor{tensorOf("logits", "tokens", "experts")},
			Outputs: []define.Tensor{tensorOf("weights", "tokens", "2")},
		}, nil, seventhRouter, seventhRouter,
			fault{name: "one-expert-per-thread", source: "kekzl/imp#2056", strikes: over("experts", seventhThreads)},
			fault{name: "rows-of-one-block", source: "mirage-project/mirage#764", hints: unwritten, strikes: func(s shapes.Shape) bool {
				return s.Size("tokens") > seventhRowsPerBlock(s.Size("experts"))
			}}),
		declare(define.Spec{
			Name:    "seventh_expert_sum",
			Axes:    []define.Axis{{Name: "tokens", UpTo: 70}, {Name: "topk", UpTo: 10}, {Name: "d", UpTo: 300}},
			Inputs:  []define.Tensor{tensorOf("x", "tokens", "topk", "d"), tensorOf("weights", "tokens", "topk")},
			Outputs: []define.Tensor{tensorOf("out", "tokens", "d")},
			Attrs:   []define.Attr{{Name: "factor", Values: []float32{1, 1.5, 2.5}}},
		}, nil, seventhExpertSum, seventhExpertSum,
			fault{name: "bypassed-buffer-summed", source: "sgl-project/sglang#40187", hints: unwritten, strikes: func(s shapes.Shape) bool { return s.Size("topk") == 1 }}),
		declare(define.Spec{
			Name:    "seventh_quantise",
			Axes:    []define.Axis{{Name: "groups", UpTo: 70}, {Name: "size", UpTo: 1024}},
			Inputs:  []define.Tensor{tensorOf("x", "groups", "size")},
			Outputs: []define.Tensor{{Name: "codes", Shape: []string{"groups", "size"}, Kind: op.Rounded}, tensorOf("scales", "groups")},
			Attrs:   []define.Attr{{Name: "largest", Values: []float32{448, 224}}},
		}, nil, seventhQuantise, seventhQuantise,
			fault{name: "maximum-of-one-warp", source: "vllm-project/vllm-xpu-kernels#520", strikes: over("size", seventhWarp*seventhVector)},
			fault{name: "range-of-other-format", source: "sgl-project/sglang#30900", hints: []string{"constant-factor"}, strikes: always}),
		declare(define.Spec{
			Name:    "seventh_strided_conv",
			Axes:    []define.Axis{{Name: "channels", UpTo: 40}, {Name: "width", UpTo: 300}, {Name: "taps", UpTo: 9}},
			Inputs:  []define.Tensor{tensorOf("x", "channels", "width"), tensorOf("weight", "channels", "taps")},
			Outputs: []define.Tensor{tensorOf("out", "channels", "(width-taps%2)/2+1")},
		}, nil, seventhConv, seventhConv,
			fault{name: "first-output-without-stride", source: "robertknight/rten#336", strikes: func(s shapes.Shape) bool {
				return s.Size("taps") >= 4 && seventhConvWidth(s.Size("width"), s.Size("taps")) > 1
			}}),
		declare(define.Spec{
			Name:    "seventh_adaptive_pool",
			Axes:    []define.Axis{{Name: "channels", UpTo: 40}, {Name: "width", UpTo: 300}, {Name: "bins", UpTo: 40}},
			Where:   "bins<=width",
			Inputs:  []define.Tensor{tensorOf("x", "channels", "width"), tensorOf("gain", "bins")},
			Outputs: []define.Tensor{tensorOf("out", "channels", "bins")},
		}, nil, seventhPool, seventhPool,
			fault{name: "bins-as-sliding-window", source: "kulinseth/pytorch#277", strikes: func(s shapes.Shape) bool {
				return s.Size("width")%s.Size("bins") > 1 // with one left over, every true bin is also one wider than its stride
			}}),
		declare(define.Spec{
			Name:    "seventh_cross_entropy",
			Axes:    []define.Axis{{Name: "rows", UpTo: 40}, {Name: "vocab", UpTo: 2100}},
			Inputs:  []define.Tensor{tensorOf("logits", "rows", "vocab"), {Name: "labels", Shape: []string{"rows"}, Kind: op.Index, Below: "vocab"}},
			Outputs: []define.Tensor{tensorOf("loss", "rows")},
			Attrs:   []define.Attr{{Name: "scale", Values: []float32{1, 0.25}}, {Name: "cap", Values: []float32{0, 5, 30}}},
			// A sum near 1 is rounded before its logarithm is taken.
			Terms: func(d define.Data[float64]) { copy(d.Tensor("loss"), slices.Repeat([]float64{1}, d.Size("rows"))) },
		}, nil, seventhCrossEntropy, seventhCrossEntropy,
			fault{name: "padding-capped", source: "unslothai/unsloth#10616", strikes: func(s shapes.Shape) bool {
				return powerOfTwo(s.Size("vocab")) != s.Size("vocab")
			}},
			fault{name: "label-reloaded-unscaled", source: "ServiceNow/Fast-LLM#228", strikes: always}),
	}
}

func seventhGroupNorm[T float](d define.Data[T], bug string) {
	weight, channels, pixels := d.Tensor("weight"), d.Size("channels"), d.Size("pixels")
	size, counted := channels*pixels, channels*pixels
	if bug == "moments-over-padded-tiles" {
		counted = channels * tilesOf(pixels, seventhNormTile) * seventhNormTile
	}
	for group := range d.Size("groups") {
		x, out := rowOf(d.Tensor("x"), group, size), rowOf(d.Tensor("out"), group, size)
		mean := sumOf(x) / T(counted)
		for i := range out {
			out[i] = x[i] - mean
		}
		root := squareRoot((dotOf(out, out)+T(counted-size)*mean*mean)/T(counted) + 1e-5)
		for c := range channels {
			at := group*channels + c
			if bug == "weight-by-group" {
				at = group
			}
			scaleBy(rowOf(out, c, pixels), weight[at]/root)
		}
	}
}

// seventhRowsPerBlock gives each row a power of two of threads, and at most a warp.
func seventhRowsPerBlock(experts int) int {
	return seventhThreads / min(powerOfTwo(tilesOf(experts, seventhVector)), seventhWarp)
}

// seventhRouter returns the sigmoids of each token's best logits, the largest first.
func seventhRouter[T float](d define.Data[T], bug string) {
	tokens, experts, candidates := d.Size("tokens"), d.Size("experts"), d.Size("experts")
	switch bug {
	case "one-expert-per-thread":
		candidates = min(experts, seventhThreads)
	case "rows-of-one-block":
		tokens = min(tokens, seventhRowsPerBlock(experts))
	}
	for t := range tokens {
		logits := slices.Clone(rowOf(d.Tensor("logits"), t, experts)[:candidates])
		for rank := range seventhChosen {
			best := slices.Max(logits)
			logits[max(0, slices.Index(logits, best))] = T(math.Inf(-1))
			d.Tensor("weights")[t*seventhChosen+rank] = T(1 / (1 + math.Exp(-float64(best))))
		}
	}
}

// seventhExpertSum weighs the experts' outputs into a buffer and sums that. A lone expert can write straight to out.
func seventhExpertSum[T float](d define.Data[T], bug string) {
	out, topk, dim, factor := d.Tensor("out"), d.Size("topk"), d.Size("d"), d.Attr("factor")
	buffer, summed := make([]T, len(d.Tensor("x"))), topk > 1 || factor != 1
	weighed := buffer
	if !summed || bug == "bypassed-buffer-summed" && topk == 1 {
		weighed = out
	}
	for row, weight := range d.Tensor("weights") {
		addScaled(rowOf(weighed, row, dim), weight, rowOf(d.Tensor("x"), row, dim))
	}
	if summed {
		clear(out)
		for row := range d.Size("tokens") * topk {
			addScaled(rowOf(out, row/topk, dim), factor, rowOf(buffer, row, dim))
		}
	}
}

func seventhQuantise[T float](d define.Data[T], bug string) {
	size, reduced, largest := d.Size("size"), d.Size("size"), d.Attr("largest")
	switch bug {
	case "maximum-of-one-warp":
		reduced = min(size, seventhWarp*seventhVector)
	case "range-of-other-format":
		largest = 224
	}
	for group := range d.Size("groups") {
		x, codes := rowOf(d.Tensor("x"), group, size), rowOf(d.Tensor("codes"), group, size)
		scale := max(slices.Max(x[:reduced]), -slices.Min(x[:reduced]), 1e-10) / largest
		d.Tensor("scales")[group] = scale
		for i := range codes {
			codes[i] = T(math.RoundToEven(float64(max(-largest, min(x[i]/scale, largest)))))
		}
	}
}

func seventhConvWidth(width, taps int) int { return (width-taps%2)/seventhStride + 1 }

// seventhConv is depthwise, and is padded on each side with half of its taps. It adds one tap at a time to a row.
func seventhConv[T float](d define.Data[T], bug string) {
	width, taps := d.Size("width"), d.Size("taps")
	for c := range d.Size("channels") {
		x, out := rowOf(d.Tensor("x"), c, width), rowOf(d.Tensor("out"), c, seventhConvWidth(width, taps))
		for tap, weight := range rowOf(d.Tensor("weight"), c, taps) {
			shift := tap - taps/2
			first := max(0, -shift)
			if bug != "first-output-without-stride" {
				first = tilesOf(first, seventhStride)
			}
			for i := first; i < len(out) && i*seventhStride+shift < width; i++ {
				out[i] += weight * x[i*seventhStride+shift]
			}
		}
	}
}

func seventhPool[T float](d define.Data[T], bug string) {
	width, bins := d.Size("width"), d.Size("bins")
	for c := range d.Size("channels") {
		x, out := rowOf(d.Tensor("x"), c, width), rowOf(d.Tensor("out"), c, bins)
		for bin, gain := range d.Tensor("gain") {
			first, end := bin*width/bins, tilesOf((bin+1)*width, bins)
			if stride := width / bins; bug == "bins-as-sliding-window" {
				first, end = bin*stride, width-(bins-1-bin)*stride
			}
			out[bin] = gain * sumOf(x[first:end]) / T(end-first)
		}
	}
}

// seventhCrossEntropy scales its logits and then caps them softly, unless the cap is 0. It loads a row as one block, padded with -Inf.
func seventhCrossEntropy[T float](d define.Data[T], bug string) {
	vocab, scale, limit := d.Size("vocab"), d.Attr("scale"), d.Attr("cap")
	capped := func(x T) T {
		if limit == 0 {
			return x
		}
		return limit * T(math.Tanh(float64(x/limit)))
	}
	block := make([]T, vocab)
	if bug == "padding-capped" {
		block = append(block, slices.Repeat([]T{capped(T(math.Inf(-1)))}, powerOfTwo(vocab)-vocab)...)
	}
	for row, label := range d.Ints("labels") {
		logits := rowOf(d.Tensor("logits"), row, vocab)
		for i, logit := range logits {
			block[i] = capped(scale * logit)
		}
		top, total, picked := slices.Max(block), T(0), block[label]
		for _, logit := range block {
			total += expOf(logit - top)
		}
		if bug == "label-reloaded-unscaled" {
			picked = capped(logits[label])
		}
		d.Tensor("loss")[row] = logOf(total) + (top - picked)
	}
}
