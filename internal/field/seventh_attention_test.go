package field_test

import (
	"math"
	"slices"

	"github.com/opdiff/opdiff/define"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/shapes"
)

const (
	seventhHeadTile    = 16
	seventhLeastWindow = 8
	seventhLowest      = -5e4 // stands in for -Inf
)

func seventhAttention() []family {
	return []family{
		declare(define.Spec{
			Name: "seventh_decode_attention",
			Axes: []define.Axis{
				{Name: "len", UpTo: 200, Ragged: true}, {Name: "seqs", UpTo: 6}, {Name: "heads", UpTo: 4}, {Name: "group", UpTo: 48}, {Name: "d", UpTo: 128},
			},
			Inputs: []define.Tensor{
				tensorOf("q", "seqs", "heads*group", "d"), tensorOf("k", "sum(len)", "heads", "d"), tensorOf("v", "sum(len)", "heads", "d"),
				{Name: "offsets", Kind: op.Offsets, Of: "len"},
			},
			Outputs: []define.Tensor{tensorOf("out", "seqs", "heads*group", "d")},
			Attrs:   []define.Attr{{Name: "window", Values: []float32{0, seventhLeastWindow, 128}}},
		}, nil, seventhDecodeAttention, seventhDecodeAttention,
			fault{name: "head-tile-crosses-group", source: "FlashML-org/FreeToken#177", strikes: func(s shapes.Shape) bool {
				return s.Size("heads") > 1 && s.Size("group") > seventhHeadTile && s.Size("group")%seventhHeadTile != 0
			}},
			fault{name: "window-from-longest", source: "microsoft/onnxruntime#27992", hints: []string{"unwritten"}, strikes: func(s shapes.Shape) bool {
				return s.Size("len") > seventhLeastWindow && slices.Min(s.Lengths("len")) < s.Size("len")
			}},
			fault{name: "one-count-for-a-pair", source: "hao-ai-lab/FastVideo#1719", strikes: func(s shapes.Shape) bool {
				for pair := range slices.Chunk(s.Lengths("len"), 2) {
					if pair[0] != pair[len(pair)-1] {
						return true
					}
				}
				return false
			}},
			fault{name: "maximum-starts-finite", source: "flashinfer-ai/flashinfer#4401", hints: []string{"unwritten"}, strikes: always}),
		declare(define.Spec{
			Name:    "seventh_rope",
			Axes:    []define.Axis{{Name: "tokens", UpTo: 70}, {Name: "heads", UpTo: 16}, {Name: "half", UpTo: 64}},
			Inputs:  []define.Tensor{tensorOf("x", "tokens", "heads", "2*half")},
			Outputs: []define.Tensor{tensorOf("out", "tokens", "heads", "2*half")},
			Attrs:   []define.Attr{{Name: "past", Values: []float32{5, 0, 300}}},
		}, nil, seventhRope, seventhRope,
			fault{name: "heads-taken-for-tokens", source: "elixir-nx/emlx#121", strikes: func(s shapes.Shape) bool {
				return s.Size("tokens") == 1 && s.Size("heads") > 1
			}}),
	}
}

// seventhDecodeAttention has one query for each sequence. A window of 0 is none.
func seventhDecodeAttention[T float](d define.Data[T], bug string) {
	lens, offsets, heads, group := d.Lengths("len"), d.Ints("offsets"), d.Size("heads"), d.Size("group")
	window := int(math.Round(float64(d.Attr("window"))))
	for seq, length := range lens {
		if bug == "one-count-for-a-pair" {
			length = lens[seq&^1]
		}
		first := 0
		if window > 0 && bug == "window-from-longest" {
			first = max(0, d.Size("len")-window)
		} else if window > 0 {
			first = max(0, length-window)
		}
		for h := range heads * group {
			keyHead := h / group
			if bug == "head-tile-crosses-group" {
				keyHead = h / min(group, seventhHeadTile) / tilesOf(group, seventhHeadTile)
			}
			var keyRows []int
			for t := first; t < length; t++ { // the cache is a ring
				keyRows = append(keyRows, (offsets[seq]+t)%offsets[len(lens)]*heads+keyHead)
			}
			seventhAttend(d, bug, seq*heads*group+h, keyRows)
		}
	}
}

func seventhAttend[T float](d define.Data[T], bug string, row int, keyRows []int) {
	k, v, dim := d.Tensor("k"), d.Tensor("v"), d.Size("d")
	q, out := rowOf(d.Tensor("q"), row, dim), rowOf(d.Tensor("out"), row, dim)
	scores, top, total, root := make([]T, len(keyRows)), T(math.Inf(-1)), T(0), squareRoot(T(dim))
	if bug == "maximum-starts-finite" {
		top = seventhLowest
	}
	for i, keyRow := range keyRows {
		scores[i] = dotOf(q, rowOf(k, keyRow, dim))
		top = max(top, scores[i])
	}
	for i, keyRow := range keyRows {
		p := expOf((scores[i] - top) / root)
		total += p
		addScaled(out, p, rowOf(v, keyRow, dim))
	}
	for i := 0; total > 0 && i < dim; i++ {
		out[i] /= total
	}
}

func seventhRope[T float](d define.Data[T], bug string) {
	tokens, heads, half := d.Size("tokens"), d.Size("heads"), d.Size("half")
	if bug == "heads-taken-for-tokens" && tokens == 1 { // the decode path takes its input as [heads, tokens, 2·half]
		tokens, heads = heads, tokens
	}
	past := math.Round(float64(d.Attr("past")))
	for row := range tokens * heads {
		x, out := rowOf(d.Tensor("x"), row, 2*half), rowOf(d.Tensor("out"), row, 2*half)
		for i := range half {
			sin, cos := math.Sincos((past + float64(row/heads)) * math.Pow(1e4, -float64(i)/float64(half)))
			out[i], out[half+i] = x[i]*T(cos)-x[half+i]*T(sin), x[half+i]*T(cos)+x[i]*T(sin)
		}
	}
}
