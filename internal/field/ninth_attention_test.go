package field_test

import (
	"github.com/opdiff/opdiff/define"
	"github.com/opdiff/opdiff/shapes"
)

const (
	ninthKeyTile    = 64
	ninthHeadTile   = 32
	ninthSplitKeys  = 128 // more are split, and a second kernel stores the rows
	ninthStoredRows = 8   // by each program of that kernel
)

func ninthAttention() []family {
	return []family{
		declare(define.Spec{
			Name:    "ninth_biased_decode",
			Axes:    []define.Axis{{Name: "heads", UpTo: 72}, {Name: "keys", UpTo: 300}, {Name: "d", UpTo: 64}},
			Inputs:  []define.Tensor{tensorOf("q", "heads", "d"), tensorOf("k", "keys", "d"), tensorOf("v", "keys", "d"), tensorOf("bias", "heads", "keys")},
			Outputs: []define.Tensor{tensorOf("out", "heads", "d")},
		}, nil, ninthBiasedDecode, ninthBiasedDecode,
			fault{name: "bias-advanced-by-all-tiles", source: "tenstorrent/tt-metal#38004", strikes: func(s shapes.Shape) bool {
				return s.Size("heads") > ninthHeadTile && s.Size("keys") > ninthKeyTile
			}},
			fault{name: "boundary-pass-skipped", source: "flashinfer-ai/flashinfer#3716", strikes: func(s shapes.Shape) bool {
				return s.Size("keys")%ninthKeyTile != 0
			}}),
		declare(define.Spec{
			Name: "ninth_grouped_attention",
			Axes: []define.Axis{
				{Name: "queries", UpTo: 20}, {Name: "keys", UpTo: 300}, {Name: "heads", UpTo: 4}, {Name: "group", UpTo: 4}, {Name: "d", UpTo: 64},
			},
			Inputs:  []define.Tensor{tensorOf("q", "queries", "heads*group", "d"), tensorOf("k", "heads", "keys", "d"), tensorOf("v", "heads", "keys", "d")},
			Outputs: []define.Tensor{tensorOf("out", "queries", "heads*group", "d")},
		}, nil, ninthGroupedAttention, ninthGroupedAttention,
			fault{name: "key-heads-tiled", source: "ekzhang/jax-js#180", strikes: func(s shapes.Shape) bool {
				return s.Size("heads") > 1 && s.Size("group") > 1
			}},
			fault{name: "combined-rows-a-token-apart", source: "flagos-ai/FlagGems#5235", hints: []string{"unwritten"}, strikes: func(s shapes.Shape) bool {
				return s.Size("keys") > ninthSplitKeys && s.Size("heads")*s.Size("group") > 1
			}}),
		declare(define.Spec{
			Name:    "ninth_rope",
			Axes:    []define.Axis{{Name: "tokens", UpTo: 70}, {Name: "heads", UpTo: 8}, {Name: "pairs", UpTo: 64}},
			Inputs:  []define.Tensor{tensorOf("x", "tokens", "heads", "2*pairs"), tensorOf("table", "tokens+5", "2*pairs")},
			Outputs: []define.Tensor{tensorOf("out", "tokens", "heads", "2*pairs")},
			Attrs:   []define.Attr{{Name: "offset", Values: []float32{0, 1, 5}}},
		}, nil, ninthRope, ninthRope,
			fault{name: "position-offset-unread", source: "flashinfer-ai/flashinfer#847", strikes: always}),
	}
}

// ninthBiasedDecode gives all heads the same keys, which it pads to whole tiles with zeros.
func ninthBiasedDecode[T float](d define.Data[T], bug string) {
	bias, heads, keys, dim := d.Tensor("bias"), d.Size("heads"), d.Size("keys"), d.Size("d")
	lanes, advance := keys, ninthKeyTile
	switch bug {
	case "bias-advanced-by-all-tiles":
		advance *= tilesOf(heads, ninthHeadTile)
	case "boundary-pass-skipped":
		lanes = tilesOf(keys, ninthKeyTile) * ninthKeyTile
	}
	k, v := eighthPadRows(d.Tensor("k"), keys*dim, lanes*dim), eighthPadRows(d.Tensor("v"), keys*dim, lanes*dim)
	for h := range heads {
		scores := make([]T, lanes)
		for i := range keys {
			scores[i] = bias[(h*keys+i/ninthKeyTile*advance+i%ninthKeyTile)%len(bias)] // its own start stands for the memory after it
		}
		fourthAttend(rowOf(d.Tensor("out"), h, dim), rowOf(d.Tensor("q"), h, dim), k, v, scores)
	}
}

func ninthGroupedAttention[T float](d define.Data[T], bug string) {
	keys, heads, group, dim := d.Size("keys"), d.Size("heads"), d.Size("group"), d.Size("d")
	rows, pitch := d.Size("queries")*heads*group, 1
	if bug == "combined-rows-a-token-apart" && keys > ninthSplitKeys {
		pitch = heads * group
	}
	for row := range rows {
		h, result := row/group%heads, make([]T, dim)
		if bug == "key-heads-tiled" {
			h = row % heads
		}
		fourthAttend(result, rowOf(d.Tensor("q"), row, dim), rowOf(d.Tensor("k"), h, keys*dim), rowOf(d.Tensor("v"), h, keys*dim), make([]T, keys))
		if to := row - row%ninthStoredRows + row%ninthStoredRows*pitch; to < rows {
			copy(rowOf(d.Tensor("out"), to, dim), result)
		}
	}
}

// ninthRope turns neighbouring channels. A row of the table holds a cosine and a sine for each pair.
func ninthRope[T float](d define.Data[T], bug string) {
	heads, width, offset := d.Size("heads"), 2*d.Size("pairs"), eighthWhole(d, "offset")
	if bug == "position-offset-unread" {
		offset = 0
	}
	for row := range d.Size("tokens") * heads {
		x, out, turn := rowOf(d.Tensor("x"), row, width), rowOf(d.Tensor("out"), row, width), rowOf(d.Tensor("table"), offset+row/heads, width)
		for i := 0; i < width; i += 2 {
			out[i], out[i+1] = x[i]*turn[i]-x[i+1]*turn[i+1], x[i+1]*turn[i]+x[i]*turn[i+1]
		}
	}
}
