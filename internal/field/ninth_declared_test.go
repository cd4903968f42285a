package field_test

import (
	"slices"

	"github.com/opdiff/opdiff/define"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/shapes"
)

const (
	ninthPoolHeight = 2
	ninthPoolWidth  = 3
	ninthIgnored    = 0 // the label of padding
	ninthScanBlock  = 256
)

func ninthDeclared() []family {
	return []family{
		declare(define.Spec{
			Name:    "ninth_group_norm",
			Axes:    []define.Axis{{Name: "pixels", UpTo: 130}, {Name: "groups", UpTo: 8}, {Name: "size", UpTo: 20}},
			Inputs:  []define.Tensor{tensorOf("x", "pixels", "groups", "size"), tensorOf("weight", "groups", "size")},
			Outputs: []define.Tensor{tensorOf("out", "pixels", "groups", "size")},
		}, nil, ninthGroupNorm, ninthGroupNorm,
			fault{name: "groups-cut-without-transpose", source: "tensorflow/addons#751", strikes: func(s shapes.Shape) bool {
				return s.Size("pixels") > 1 && s.Size("groups") > 1
			}}),
		declare(define.Spec{
			Name:    "ninth_depthwise_conv",
			Axes:    []define.Axis{{Name: "width", UpTo: 200}, {Name: "channels", UpTo: 40}, {Name: "taps", UpTo: 7}},
			Inputs:  []define.Tensor{tensorOf("x", "width", "channels"), tensorOf("weight", "taps", "channels")},
			Outputs: []define.Tensor{tensorOf("out", "width", "channels")},
			Attrs:   []define.Attr{{Name: "dilation", Values: []float32{1, 2, 3}}},
		}, nil, ninthDepthwiseConv, ninthDepthwiseConv,
			fault{name: "dilation-in-edge-test", source: "tensorflow/tfjs#5500", strikes: always},
			fault{name: "input-stays-on-first-channel", source: "ucb-bar/gemmini-rocc-tests#21", strikes: over("channels", 1)}),
		declare(define.Spec{
			Name:    "ninth_router",
			Axes:    []define.Axis{{Name: "tokens", UpTo: 70}, {Name: "experts", UpTo: 256}, {Name: "topk", UpTo: 8}},
			Where:   "topk<=experts",
			Inputs:  []define.Tensor{tensorOf("logits", "tokens", "experts"), tensorOf("gain", "topk")},
			Outputs: []define.Tensor{tensorOf("weights", "tokens", "topk")},
		}, nil, ninthRouter, ninthRouter,
			fault{name: "lone-rank-normalised-over-tokens", source: "databricks/megablocks#87", strikes: func(s shapes.Shape) bool {
				return s.Size("topk") == 1 && s.Size("tokens") > 1
			}}),
		declare(define.Spec{
			Name: "ninth_dequantise",
			Axes: []define.Axis{{Name: "rows", UpTo: 40}, {Name: "groups", UpTo: 20}, {Name: "size", UpTo: 128}},
			Inputs: []define.Tensor{
				{Name: "codes", Shape: []string{"rows", "groups*size"}, Kind: op.Index, Below: "16"},
				tensorOf("scales", "groups", "rows"), tensorOf("zeros", "groups", "rows"),
			},
			Outputs: []define.Tensor{tensorOf("out", "rows", "groups*size")},
		}, nil, ninthDequantise, ninthDequantise,
			fault{name: "one-group-for-a-byte", source: "Comfy-Org/comfy-kitchen#50", strikes: func(s shapes.Shape) bool {
				return s.Size("groups") > 1 && s.Size("size")%2 == 1
			}}),
		declare(define.Spec{
			Name:    "ninth_mean_pool",
			Axes:    []define.Axis{{Name: "channels", UpTo: 8}, {Name: "height", UpTo: 70}, {Name: "width", UpTo: 70}},
			Inputs:  []define.Tensor{tensorOf("x", "channels", "height", "width")},
			Outputs: []define.Tensor{tensorOf("out", "channels", "(height+1)/2", "(width+2)/3")},
		}, nil, ninthMeanPool, ninthMeanPool,
			fault{name: "padding-raises-sum-to-zero", source: "FluxML/NNlib.jl#238", hints: []string{"unwritten"}, strikes: func(s shapes.Shape) bool {
				return s.Size("height")%ninthPoolHeight != 0 || s.Size("width")%ninthPoolWidth != 0
			}},
			fault{name: "row-stride-for-columns", source: "Maratyszcza/NNPACK#16", strikes: over("width", ninthPoolWidth)}),
		declare(define.Spec{
			Name: "ninth_smoothed_loss",
			Axes: []define.Axis{{Name: "batch", UpTo: 4}, {Name: "time", UpTo: 40}, {Name: "vocab", UpTo: 600}},
			Inputs: []define.Tensor{
				tensorOf("logits", "batch", "time", "vocab"), {Name: "labels", Shape: []string{"batch", "time"}, Kind: op.Index, Below: "vocab"},
			},
			Outputs: []define.Tensor{tensorOf("loss", "batch", "time")},
			Attrs:   []define.Attr{{Name: "smoothing", Values: []float32{0.1, 0}}},
		}, nil, ninthSmoothedLoss, ninthSmoothedLoss,
			fault{name: "ignored-rows-smoothed", source: "pytorch/pytorch#73205", strikes: over("vocab", 1)},
			fault{name: "classes-from-second-axis", source: "tensorflow/tensorflow#32231", strikes: func(s shapes.Shape) bool {
				return s.Size("vocab") > 1 && s.Size("time") != s.Size("vocab")
			}}),
		declare(define.Spec{
			Name:    "ninth_exclusive_scan",
			Axes:    []define.Axis{{Name: "rows", UpTo: 20}, {Name: "cols", UpTo: 2100}},
			Inputs:  []define.Tensor{tensorOf("x", "rows", "cols")},
			Outputs: []define.Tensor{tensorOf("out", "rows", "cols")},
		}, nil, ninthExclusiveScan, ninthExclusiveScan,
			fault{name: "carry-one-element-early", source: "arrayfire/arrayfire#2366", strikes: over("cols", ninthScanBlock)}),
	}
}

// ninthGroupNorm takes one sample, with its channels last.
func ninthGroupNorm[T float](d define.Data[T], bug string) {
	x, weight, pixels, groups, size := d.Tensor("x"), d.Tensor("weight"), d.Size("pixels"), d.Size("groups"), d.Size("size")
	pixelStride, groupStride := groups*size, size
	if bug == "groups-cut-without-transpose" {
		pixelStride, groupStride = size, pixels*size
	}
	for g := range groups {
		place := func(i int) int { return g*groupStride + i/size*pixelStride + i%size }
		members := make([]T, pixels*size)
		for i := range members {
			members[i] = x[place(i)]
		}
		mean := sumOf(members) / T(len(members))
		for i := range members {
			members[i] -= mean
		}
		root := squareRoot(dotOf(members, members)/T(len(members)) + 1e-5)
		for i, centred := range members {
			d.Tensor("out")[place(i)] = centred / root * weight[place(i)%len(weight)]
		}
	}
}

// ninthDepthwiseConv centres its taps on each position, and pads with zeros.
func ninthDepthwiseConv[T float](d define.Data[T], bug string) {
	x, out, width, channels, taps := d.Tensor("x"), d.Tensor("out"), d.Size("width"), d.Size("channels"), d.Size("taps")
	dilation, reach, channelStep := eighthWhole(d, "dilation"), 1, 1
	switch bug {
	case "dilation-in-edge-test":
		reach = dilation
	case "input-stays-on-first-channel":
		channelStep = 0
	}
	for i := range width {
		for tap := range taps {
			if at := i + (tap-taps/2)*dilation; at >= 0 && at+reach <= width {
				for c, weight := range rowOf(d.Tensor("weight"), tap, channels) {
					out[i*channels+c] += weight * x[at*channels+c*channelStep]
				}
			}
		}
	}
}

// ninthRouter takes each token's highest probabilities, makes them sum to 1 along their last axis, and applies each rank's gain.
func ninthRouter[T float](d define.Data[T], bug string) {
	weights, tokens, experts, topk := d.Tensor("weights"), d.Size("tokens"), d.Size("experts"), d.Size("topk")
	for t := range tokens {
		sorted := slices.Sorted(slices.Values(rowOf(d.Tensor("logits"), t, experts)))
		slices.Reverse(sorted)
		top := sorted[0]
		for e, logit := range sorted {
			sorted[e] = expOf(logit - top)
		}
		scaleBy(sorted, 1/sumOf(sorted))
		copy(rowOf(weights, t, topk), sorted)
	}
	lastAxis := topk
	if bug == "lone-rank-normalised-over-tokens" && topk == 1 {
		lastAxis = tokens // a plain maximum leaves no axis of ranks
	}
	for line := range slices.Chunk(weights, lastAxis) {
		scaleBy(line, 1/sumOf(line))
	}
	for i := range weights {
		weights[i] *= d.Tensor("gain")[i%topk]
	}
}

// ninthDequantise gives each thread a byte, which holds two codes of one row.
func ninthDequantise[T float](d define.Data[T], bug string) {
	codes, scales, zeros, rows, size := d.Ints("codes"), d.Tensor("scales"), d.Tensor("zeros"), d.Size("rows"), d.Size("size")
	cols := d.Size("groups") * size
	for row := range rows {
		out := rowOf(d.Tensor("out"), row, cols)
		for i, code := range rowOf(codes, row, cols) {
			group := i / size
			if bug == "one-group-for-a-byte" {
				group = (i - i%2) / size
			}
			out[i] = T(code-8)*scales[group*rows+row] + zeros[group*rows+row]
		}
	}
}

// ninthMeanPool has windows that do not overlap, and counts the padding in their divisor.
func ninthMeanPool[T float](d define.Data[T], bug string) {
	x, out, height, width := d.Tensor("x"), d.Tensor("out"), d.Size("height"), d.Size("width")
	rows, cols, stride := tilesOf(height, ninthPoolHeight), tilesOf(width, ninthPoolWidth), ninthPoolWidth
	if bug == "row-stride-for-columns" {
		stride = ninthPoolHeight
	}
	for i := range out {
		plane, top, left := rowOf(x, i/cols/rows, height*width), i/cols%rows*ninthPoolHeight, i%cols*stride
		var sum T
		for row := top; row < min(top+ninthPoolHeight, height); row++ {
			sum += sumOf(rowOf(plane, row, width)[left:min(left+ninthPoolWidth, width)])
		}
		if bug == "padding-raises-sum-to-zero" && (top+ninthPoolHeight > height || left+ninthPoolWidth > width) {
			sum = max(sum, 0) // as a maximum would take the padding in
		}
		out[i] = sum / (ninthPoolHeight * ninthPoolWidth)
	}
}

func ninthSmoothedLoss[T float](d define.Data[T], bug string) {
	loss, vocab, smoothing := d.Tensor("loss"), d.Size("vocab"), d.Attr("smoothing")
	classes := vocab
	if bug == "classes-from-second-axis" {
		classes = d.Size("time")
	}
	for row, label := range d.Ints("labels") {
		logits := rowOf(d.Tensor("logits"), row, vocab)
		top, total, gaps := slices.Max(logits), T(0), T(0)
		for _, logit := range logits {
			total += expOf(logit - top)
			gaps += top - logit
		}
		if label != ninthIgnored {
			loss[row] = (1 - smoothing) * (top - logits[label] + logOf(total))
		}
		if label != ninthIgnored || bug == "ignored-rows-smoothed" {
			loss[row] += smoothing * (gaps + T(vocab)*logOf(total)) / T(classes)
		}
	}
}

// ninthExclusiveScan scans each block by itself, and then adds to each the sum of the blocks before it.
func ninthExclusiveScan[T float](d define.Data[T], bug string) {
	cols, early := d.Size("cols"), 0
	if bug == "carry-one-element-early" {
		early = 1
	}
	for row := range d.Size("rows") {
		x, out, carries := rowOf(d.Tensor("x"), row, cols), rowOf(d.Tensor("out"), row, cols), []T{0}
		for first := 0; first < cols; first += ninthScanBlock {
			var sum T
			for i := first; i < min(first+ninthScanBlock, cols); i++ {
				out[i], sum = sum, sum+x[i]
			}
			carries = append(carries, carries[len(carries)-1]+sum)
		}
		for i := range out {
			out[i] += carries[min(i+early, cols-1)/ninthScanBlock]
		}
	}
}
