package field_test

import (
	"math"
	"slices"

	"github.com/opdiff/opdiff/define"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

const (
	eighthStride       = 2
	eighthTunedExperts = 128 // with eighthTunedRanks, the sizes at which the router has a kernel of its own
	eighthTunedRanks   = 8
	eighthQuantBlock   = 64
	eighthBlockRows    = 8 // of a block of threads
	eighthBlockCols    = 32
)

func eighthDeclared() []family {
	unwritten := []string{"unwritten"}
	return []family{
		eighthResidual(),
		declare(define.Spec{
			Name:    "eighth_layer_norm",
			Axes:    []define.Axis{{Name: "rows", UpTo: 40}, {Name: "cols", UpTo: 2100}},
			Inputs:  []define.Tensor{tensorOf("x", "rows", "cols"), tensorOf("weight", "cols"), tensorOf("bias", "cols")},
			Outputs: []define.Tensor{tensorOf("out", "rows", "cols")},
		}, nil, eighthLayerNorm, eighthLayerNorm,
			fault{name: "mean-taken-from-masked-lanes", source: "linkedin/Liger-Kernel#519", strikes: func(s shapes.Shape) bool {
				return powerOfTwo(s.Size("cols")) != s.Size("cols")
			}}),
		declare(define.Spec{
			Name: "eighth_conv",
			Axes: []define.Axis{
				{Name: "batch", UpTo: 4}, {Name: "channels", UpTo: 20}, {Name: "filters", UpTo: 20}, {Name: "width", UpTo: 150}, {Name: "taps", UpTo: 7},
			},
			Where:   "taps<=width",
			Inputs:  []define.Tensor{tensorOf("x", "batch", "channels", "width"), tensorOf("weight", "filters", "channels", "taps")},
			Outputs: []define.Tensor{tensorOf("out", "batch", "filters", "(width-taps)/2+1")},
		}, nil, eighthConv, eighthConv,
			fault{name: "one-tap-shortcut-without-stride", source: "pytorch/pytorch#54080", strikes: func(s shapes.Shape) bool {
				return s.Size("taps") == 1 && (s.Size("width") > eighthStride || s.Size("width") > 1 && s.Size("channels") > 1)
			}},
			fault{name: "batch-and-channel-strides-exchanged", source: "NVIDIA/NeMo-Speech.cpp#33", strikes: over("channels", 1)},
			fault{name: "batch-from-fourth-axis", source: "ggml-org/ggml#993", hints: unwritten, strikes: over("batch", 1)}),
		declare(define.Spec{
			Name:    "eighth_router",
			Axes:    []define.Axis{{Name: "tokens", UpTo: 40}, {Name: "experts", UpTo: 256}, {Name: "topk", UpTo: 8}},
			Where:   "topk<=experts",
			Inputs:  []define.Tensor{tensorOf("logits", "tokens", "experts"), tensorOf("bias", "experts"), tensorOf("gain", "topk")},
			Outputs: []define.Tensor{tensorOf("weights", "tokens", "topk")},
			Attrs:   []define.Attr{{Name: "renormalise", Values: []float32{1, 0}}},
		}, nil, eighthRouter, eighthRouter,
			fault{name: "tuned-kernel-keeps-bias", source: "MetaX-MACA/vLLM-metax#270", strikes: func(s shapes.Shape) bool {
				return s.Size("experts") == eighthTunedExperts && s.Size("topk") == eighthTunedRanks
			}},
			fault{name: "softmax-only-if-renormalised", source: "sgl-project/sglang#35160", strikes: always}),
		declare(define.Spec{
			Name:    "eighth_quantise",
			Axes:    []define.Axis{{Name: "rows", UpTo: 70}, {Name: "cols", UpTo: 520}},
			Inputs:  []define.Tensor{tensorOf("x", "rows", "cols")},
			Outputs: []define.Tensor{{Name: "codes", Shape: []string{"rows", "cols"}, Kind: op.Rounded}, tensorOf("scales", "(rows*cols+63)/64")},
		}, nil, eighthQuantise, eighthQuantise,
			fault{name: "last-block-unpadded", source: "bitsandbytes-foundation/bitsandbytes#1884", strikes: func(s shapes.Shape) bool {
				return s.Size("rows")*s.Size("cols")%eighthQuantBlock != 0
			}}),
		declare(define.Spec{
			Name:    "eighth_dequantise",
			Axes:    []define.Axis{{Name: "rows", UpTo: 70}, {Name: "blocks", UpTo: 40}, {Name: "size", UpTo: 32}},
			Inputs:  []define.Tensor{tensorOf("codes", "rows", "blocks", "size"), tensorOf("scales", "rows", "blocks"), tensorOf("zeros", "rows", "blocks")},
			Outputs: []define.Tensor{tensorOf("out", "rows", "blocks", "size")},
		}, nil, eighthDequantise, eighthDequantise,
			fault{name: "zero-points-indexed-as-scales", source: "microsoft/onnxruntime#26506", strikes: func(s shapes.Shape) bool {
				return s.Size("rows") > 1 && s.Size("blocks")%2 == 1
			}}),
		declare(define.Spec{
			Name:    "eighth_upsample",
			Axes:    []define.Axis{{Name: "channels", UpTo: 40}, {Name: "width", UpTo: 300}},
			Inputs:  []define.Tensor{tensorOf("x", "channels", "width")},
			Outputs: []define.Tensor{tensorOf("out", "channels", "3*width/2")},
		}, nil, eighthUpsample, eighthUpsample,
			fault{name: "samples-centred-on-input", source: "ml-explore/mlx#3908", strikes: func(s shapes.Shape) bool {
				return s.Size("width") > 1 && s.Size("width")%2 == 1
			}}),
		declare(define.Spec{
			Name:    "eighth_max_pool",
			Axes:    []define.Axis{{Name: "channels", UpTo: 4}, {Name: "height", UpTo: 70}, {Name: "width", UpTo: 70}},
			Inputs:  []define.Tensor{tensorOf("x", "channels", "2*height", "2*width")},
			Outputs: []define.Tensor{tensorOf("out", "channels", "height", "width")},
		}, nil, eighthMaxPool, eighthMaxPool,
			fault{name: "launch-sizes-exchanged", source: "pytorch/pytorch#36820", hints: unwritten, strikes: func(s shapes.Shape) bool {
				rows, cols := eighthLaunched(s.Size("width"), s.Size("height"))
				return rows < s.Size("height") || cols < s.Size("width")
			}}),
	}
}

// eighthResidual is the one family here that takes two activation types.
func eighthResidual() family {
	spec := define.Spec{
		Name:      "eighth_rms_norm",
		Axes:      []define.Axis{{Name: "rows", UpTo: 40}, {Name: "cols", UpTo: 1100}},
		Inputs:    []define.Tensor{tensorOf("x", "rows", "cols"), tensorOf("weight", "cols")},
		Outputs:   []define.Tensor{tensorOf("out", "rows", "cols"), tensorOf("residual", "rows", "cols")},
		Reference: func(d define.Data[float64]) { eighthRMSNorm(d, "") },
	}
	return family{spec.MustOperator(), func(bug string) op.Target {
		return spec.Target(op.Capabilities{DTypes: []tensor.DType{tensor.BF16, tensor.F32}}, func(d define.Data[float32]) { eighthRMSNorm(d, bug) })
	}, []fault{
		{name: "widening-aliases-residual", source: "GeeeekExplorer/nano-vllm#170", strikes: always},
	}}
}

// eighthRMSNorm passes its input on as the residual, and works in place on a widened copy.
func eighthRMSNorm[T float](d define.Data[T], bug string) {
	cols := d.Size("cols")
	copy(d.Tensor("residual"), d.Tensor("x"))
	for row := range d.Size("rows") {
		wide := rowOf(d.Tensor("residual"), row, cols)
		if d.DType != tensor.F32 || bug != "widening-aliases-residual" {
			wide = slices.Clone(wide)
		}
		scaleBy(wide, 1/squareRoot(dotOf(wide, wide)/T(cols)+1e-6))
		for i, weight := range d.Tensor("weight") {
			wide[i] *= weight
		}
		copy(rowOf(d.Tensor("out"), row, cols), wide)
	}
}

// eighthLayerNorm loads a row as one block, padded with zeros.
func eighthLayerNorm[T float](d define.Data[T], bug string) {
	weight, bias, cols := d.Tensor("weight"), d.Tensor("bias"), d.Size("cols")
	centred := cols
	if bug == "mean-taken-from-masked-lanes" {
		centred = powerOfTwo(cols)
	}
	for row := range d.Size("rows") {
		block, out := eighthPadRows(rowOf(d.Tensor("x"), row, cols), cols, powerOfTwo(cols)), rowOf(d.Tensor("out"), row, cols)
		mean := sumOf(block) / T(cols)
		for i := range centred {
			block[i] -= mean
		}
		root := squareRoot(dotOf(block, block)/T(cols) + 1e-5)
		for i := range out {
			out[i] = block[i]/root*weight[i] + bias[i]
		}
	}
}

// eighthConv unfolds each input into [channels·taps, outputs], and multiplies the weights by that.
func eighthConv[T float](d define.Data[T], bug string) {
	x, batch, channels, width, taps := d.Tensor("x"), d.Size("batch"), d.Size("channels"), d.Size("width"), d.Size("taps")
	filters, outputs, batchStride, channelStride := d.Size("filters"), (width-taps)/eighthStride+1, channels*width, width
	switch bug {
	case "batch-and-channel-strides-exchanged":
		batchStride, channelStride = channelStride, batchStride
	case "batch-from-fourth-axis":
		batch = []int{width, channels, batch, 1}[3] // where a 2-D convolution has it
	}
	for b := range batch {
		unfolded := make([]T, channels*taps*outputs)
		for i := range unfolded {
			c, tap := i/outputs/taps, i/outputs%taps
			unfolded[i] = x[(b*batchStride+c*channelStride+i%outputs*eighthStride+tap)%len(x)] // x's own start stands for the memory after it
		}
		if bug == "one-tap-shortcut-without-stride" && taps == 1 {
			unfolded = x[b*batchStride:]
		}
		for f := range filters {
			for line, weight := range rowOf(d.Tensor("weight"), f, channels*taps) {
				addScaled(rowOf(d.Tensor("out"), b*filters+f, outputs), weight, rowOf(unfolded, line, outputs))
			}
		}
	}
}

// eighthRouter ranks the experts by logit plus bias, in float32. It weighs the best by a softmax of the
// logits alone, over the chosen if it renormalises and otherwise over all, and by their rank's gain.
func eighthRouter[T float](d define.Data[T], bug string) {
	experts, topk, renormalise := d.Size("experts"), d.Size("topk"), eighthWhole(d, "renormalise") == 1
	for t := range d.Size("tokens") {
		logits, keys, chosen := rowOf(d.Tensor("logits"), t, experts), make([]float32, experts), make([]T, topk)
		for e, bias := range d.Tensor("bias") {
			keys[e] = float32(logits[e]) + float32(bias)
			if bug == "tuned-kernel-keeps-bias" && experts == eighthTunedExperts && topk == eighthTunedRanks {
				logits[e] += bias
			}
		}
		for rank := range chosen {
			best := max(0, slices.Index(keys, slices.Max(keys)))
			chosen[rank], keys[best] = logits[best], float32(math.Inf(-1))
		}
		if renormalise {
			logits = chosen
		}
		top, total := slices.Max(logits), T(0)
		for _, logit := range logits {
			total += expOf(logit - top)
		}
		for rank, weight := range chosen {
			if renormalise || bug != "softmax-only-if-renormalised" {
				weight = expOf(weight-top) / total
			}
			d.Tensor("weights")[t*topk+rank] = d.Tensor("gain")[rank] * weight
		}
	}
}

// eighthQuantise cuts the flattened matrix into blocks, with codes from -7 to 7.
func eighthQuantise[T float](d define.Data[T], bug string) {
	x, scales := d.Tensor("x"), d.Tensor("scales")
	padded := eighthPadRows(x, len(x), len(scales)*eighthQuantBlock)
	for i := len(x); bug == "last-block-unpadded" && i < len(padded); i++ {
		padded[i] = T(i % eighthQuantBlock) // left by an earlier kernel
	}
	for i := range scales {
		block := rowOf(padded, i, eighthQuantBlock)
		scales[i] = max(slices.Max(block), -slices.Min(block), 1e-10) / 7
	}
	for i, value := range x {
		d.Tensor("codes")[i] = T(math.RoundToEven(float64(value / scales[i/eighthQuantBlock])))
	}
}

// eighthDequantise keeps the zero points in pairs, and starts a new pair for each row.
func eighthDequantise[T float](d define.Data[T], bug string) {
	blocks, size := d.Size("blocks"), d.Size("size")
	pitch := blocks + blocks%2
	zeros := eighthPadRows(d.Tensor("zeros"), blocks, pitch)
	if bug == "zero-points-indexed-as-scales" {
		pitch = blocks
	}
	for block, scale := range d.Tensor("scales") {
		out, zero := rowOf(d.Tensor("out"), block, size), zeros[block/blocks*pitch+block%blocks]
		for i, code := range rowOf(d.Tensor("codes"), block, size) {
			out[i] = (code - zero) * scale
		}
	}
}

// eighthUpsample interpolates linearly to one and a half times the width. Its positions are in sixths of a pixel.
func eighthUpsample[T float](d define.Data[T], bug string) {
	const pixel, step = 6, 4
	width := d.Size("width")
	outputs, last, first := 3*width/2, (width-1)*pixel, (step-pixel)/2
	if bug == "samples-centred-on-input" {
		first = (last - (outputs-1)*step) / 2
	}
	for c := range d.Size("channels") {
		x, out := rowOf(d.Tensor("x"), c, width), rowOf(d.Tensor("out"), c, outputs)
		for i := range out {
			at := max(0, min(first+i*step, last))
			share := T(at%pixel) / pixel
			out[i] = (1-share)*x[at/pixel] + share*x[min(at/pixel+1, width-1)]
		}
	}
}

// eighthLaunched returns the rows and columns that whole blocks of threads cover.
func eighthLaunched(height, width int) (rows, cols int) {
	return tilesOf(height, eighthBlockRows) * eighthBlockRows, tilesOf(width, eighthBlockCols) * eighthBlockCols
}

func eighthMaxPool[T float](d define.Data[T], bug string) {
	x, height, width := d.Tensor("x"), d.Size("height"), d.Size("width")
	rows, cols := eighthLaunched(height, width)
	if bug == "launch-sizes-exchanged" {
		rows, cols = eighthLaunched(width, height)
	}
	for c := range d.Size("channels") {
		for row := c * height; row < c*height+min(rows, height); row++ {
			upper, lower, out := rowOf(x, 2*row, 2*width), rowOf(x, 2*row+1, 2*width), rowOf(d.Tensor("out"), row, width)
			for i := range min(cols, width) {
				out[i] = max(upper[2*i], upper[2*i+1], lower[2*i], lower[2*i+1])
			}
		}
	}
}
