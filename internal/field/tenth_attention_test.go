package field_test

import (
	"slices"

	"github.com/opdiff/opdiff/define"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/shapes"
)

const (
	tenthKeyTile   = 32 // or the whole page, if that is shorter
	tenthQueryTile = 32
	tenthFragment  = 16 // channels
)

func tenthAttention() []family {
	return []family{
		declare(define.Spec{
			Name:    "tenth_paged_decode",
			Axes:    []define.Axis{{Name: "heads", UpTo: 8}, {Name: "pages", UpTo: 6}, {Name: "page", UpTo: 130}, {Name: "d", UpTo: 96}},
			Inputs:  []define.Tensor{tensorOf("q", "heads", "d"), tensorOf("k", "pages", "page", "d"), tensorOf("v", "pages", "page", "d")},
			Outputs: []define.Tensor{tensorOf("out", "heads", "d")},
		}, nil, tenthPagedDecode, tenthPagedDecode,
			fault{name: "tiles-per-page-rounded-down", source: "tile-ai/TileOPs#1787", strikes: func(s shapes.Shape) bool {
				return s.Size("page") > tenthKeyTile && s.Size("page")%tenthKeyTile != 0
			}},
			fault{name: "whole-fragments-of-head", source: "flashinfer-ai/flashinfer#4299", hints: []string{"unwritten"}, strikes: func(s shapes.Shape) bool {
				return s.Size("d")%tenthFragment != 0
			}}),
		declare(define.Spec{
			Name: "tenth_draft_attention",
			Axes: []define.Axis{{Name: "len", UpTo: 150, Ragged: true}, {Name: "seqs", UpTo: 6}, {Name: "queries", UpTo: 8}, {Name: "d", UpTo: 64}},
			Inputs: []define.Tensor{
				tensorOf("q", "seqs", "queries", "d"), tensorOf("k", "sum(len)", "d"), tensorOf("v", "sum(len)", "d"), {Name: "offsets", Kind: op.Offsets, Of: "len"},
			},
			Outputs: []define.Tensor{tensorOf("out", "seqs", "queries", "d")},
		}, nil, tenthDraftAttention, tenthDraftAttention,
			fault{name: "diagonal-of-longest", source: "ROCm/rocm-libraries#10999", strikes: func(s shapes.Shape) bool {
				return s.Size("queries") > 1 && slices.ContainsFunc(s.Lens, func(length int) bool { return length > 1 && length < slices.Max(s.Lens) })
			}}),
		declare(define.Spec{
			Name: "tenth_band_attention",
			Axes: []define.Axis{{Name: "tokens", UpTo: 130}, {Name: "behind", UpTo: 70}, {Name: "ahead", UpTo: 70}, {Name: "d", UpTo: 32}},
			Inputs: []define.Tensor{
				tensorOf("q", "tokens", "d"), tensorOf("k", "tokens", "d"), tensorOf("v", "tokens", "d"), tensorOf("earlier", "behind"), tensorOf("later", "ahead"),
			},
			Outputs: []define.Tensor{tensorOf("out", "tokens", "d")},
		}, nil, tenthBandAttention, tenthBandAttention,
			fault{name: "key-loop-ends-at-diagonal", source: "tile-ai/TileOPs#1616", strikes: over("tokens", tenthQueryTile)},
			fault{name: "left-reach-for-both-sides", source: "ModelTC/LightLLM#1311", strikes: func(s shapes.Shape) bool {
				return min(s.Size("behind"), s.Size("tokens")-1) != min(s.Size("ahead"), s.Size("tokens")-1)
			}}),
		declare(define.Spec{
			Name:    "tenth_sliced_rope",
			Axes:    []define.Axis{{Name: "tokens", UpTo: 70}, {Name: "heads", UpTo: 8}, {Name: "pairs", UpTo: 32}, {Name: "rest", UpTo: 64}},
			Inputs:  []define.Tensor{tensorOf("fused", "tokens", "heads+2", "2*pairs+rest"), tensorOf("table", "tokens", "2*pairs")},
			Outputs: []define.Tensor{tensorOf("out", "tokens", "heads", "2*pairs+rest")},
		}, nil, tenthSlicedRope, tenthSlicedRope,
			fault{name: "unturned-channels-by-output-index", source: "ggml-org/llama.cpp#14580", strikes: over("tokens", 1)}),
	}
}

// tenthPagedDecode gives all heads the same full pages.
func tenthPagedDecode[T float](d define.Data[T], bug string) {
	page, dim := d.Size("page"), d.Size("d")
	loaded, channels := page, dim
	switch bug {
	case "tiles-per-page-rounded-down":
		loaded -= page % min(page, tenthKeyTile)
	case "whole-fragments-of-head":
		channels -= dim % tenthFragment
	}
	var k, v []T
	for p := range d.Size("pages") {
		k, v = append(k, rowOf(d.Tensor("k"), p, page*dim)[:loaded*dim]...), append(v, rowOf(d.Tensor("v"), p, page*dim)[:loaded*dim]...)
	}
	for h := range d.Size("heads") {
		q, result := make([]T, dim), make([]T, dim)
		copy(q[:channels], rowOf(d.Tensor("q"), h, dim))
		fourthAttend(result, q, k, v, make([]T, len(k)/dim))
		copy(rowOf(d.Tensor("out"), h, dim), result[:channels])
	}
}

// tenthDraftAttention lines each sequence's last query up with its last key. Every query sees the first key.
func tenthDraftAttention[T float](d define.Data[T], bug string) {
	queries, dim, first := d.Size("queries"), d.Size("d"), 0
	for seq, length := range d.Lengths("len") {
		diagonal := length - queries
		if bug == "diagonal-of-longest" {
			diagonal = d.Size("len") - queries
		}
		for i := range queries {
			row, seen := seq*queries+i, min(length, max(1, diagonal+i+1))
			fourthAttend(rowOf(d.Tensor("out"), row, dim), rowOf(d.Tensor("q"), row, dim), d.Tensor("k")[first*dim:], d.Tensor("v")[first*dim:], make([]T, seen))
		}
		first += length
	}
}

// tenthBandAttention has a bias for each distance within the band, on either side.
func tenthBandAttention[T float](d define.Data[T], bug string) {
	earlier, later, tokens, dim := d.Tensor("earlier"), d.Tensor("later"), d.Size("tokens"), d.Size("d")
	ahead := len(later)
	if bug == "left-reach-for-both-sides" {
		ahead = len(earlier)
	}
	for i := range tokens {
		first, end := max(0, i-len(earlier)), min(tokens, i+ahead+1)
		if bug == "key-loop-ends-at-diagonal" {
			end = min(end, (i/tenthQueryTile+1)*tenthQueryTile)
		}
		scores := make([]T, end-first)
		for j := first; j < i; j++ {
			scores[j-first] = earlier[i-j-1]
		}
		copy(scores[i-first+1:], later)
		fourthAttend(rowOf(d.Tensor("out"), i, dim), rowOf(d.Tensor("q"), i, dim), d.Tensor("k")[first*dim:], d.Tensor("v")[first*dim:], scores)
	}
}

// tenthSlicedRope takes the queries from a projection that also holds a key and a value, and turns their leading channels.
func tenthSlicedRope[T float](d define.Data[T], bug string) {
	fused, heads, pairs := d.Tensor("fused"), d.Size("heads"), d.Size("pairs")
	width := 2*pairs + d.Size("rest")
	for row := range d.Size("tokens") * heads {
		x, out, turn := rowOf(fused, row/heads*(heads+2)+row%heads, width), rowOf(d.Tensor("out"), row, width), rowOf(d.Tensor("table"), row/heads, 2*pairs)
		for i := range pairs {
			out[i], out[pairs+i] = x[i]*turn[i]-x[pairs+i]*turn[pairs+i], x[pairs+i]*turn[i]+x[i]*turn[pairs+i]
		}
		if bug == "unturned-channels-by-output-index" {
			x = rowOf(fused, row, width)
		}
		copy(out[2*pairs:], x[2*pairs:])
	}
}
