package field_test

import (
	"math"

	"github.com/opdiff/opdiff/define"
	"github.com/opdiff/opdiff/shapes"
)

const (
	eighthSplit  = 64 // keys
	eighthWindow = 48 // the widest
)

func eighthAttention() []family {
	return []family{
		declare(define.Spec{
			Name:    "eighth_split_attention",
			Axes:    []define.Axis{{Name: "queries", UpTo: 130}, {Name: "keys", UpTo: 300}, {Name: "d", UpTo: 64}},
			Inputs:  []define.Tensor{tensorOf("q", "queries", "d"), tensorOf("k", "keys", "d"), tensorOf("v", "keys", "d")},
			Outputs: []define.Tensor{tensorOf("out", "queries", "d")},
			Attrs:   []define.Attr{{Name: "ahead", Values: []float32{1024, 0, 16}}},
		}, nil, eighthSplitAttention, eighthSplitAttention,
			fault{name: "reach-clamped-to-keys", source: "Dao-AILab/flash-attention#895", hints: []string{"unwritten"}, strikes: func(s shapes.Shape) bool {
				return s.Size("queries") > s.Size("keys")+1
			}},
			fault{name: "split-ends-taken-as-lengths", source: "tile-ai/TileOPs#728", strikes: over("keys", 2*eighthSplit)}),
		declare(define.Spec{
			Name:    "eighth_window_attention",
			Axes:    []define.Axis{{Name: "heads", UpTo: 4}, {Name: "tokens", UpTo: 200}, {Name: "d", UpTo: 64}},
			Inputs:  []define.Tensor{tensorOf("q", "heads", "tokens", "d"), tensorOf("k", "heads", "tokens", "d"), tensorOf("v", "heads", "tokens", "d")},
			Outputs: []define.Tensor{tensorOf("out", "heads", "tokens", "d")},
			Attrs:   []define.Attr{{Name: "window", Values: []float32{eighthWindow, 16}}},
		}, nil, eighthWindowAttention, eighthWindowAttention,
			fault{name: "causality-dropped-with-window", source: "tlc-pack/libflash_attn#11", strikes: func(s shapes.Shape) bool {
				return s.Size("tokens") > 1 && s.Size("tokens") <= eighthWindow
			}}),
		declare(define.Spec{
			Name:    "eighth_partial_rope",
			Axes:    []define.Axis{{Name: "tokens", UpTo: 70}, {Name: "heads", UpTo: 8}, {Name: "pairs", UpTo: 64}, {Name: "turned", UpTo: 64}},
			Where:   "turned<=pairs",
			Inputs:  []define.Tensor{tensorOf("x", "tokens", "heads", "2*pairs"), tensorOf("table", "tokens", "2*turned")},
			Outputs: []define.Tensor{tensorOf("out", "tokens", "heads", "2*pairs")},
		}, nil, eighthRope, eighthRope,
			fault{name: "rotary-share-applied-twice", source: "vllm-project/vllm#41185", strikes: func(s shapes.Shape) bool {
				return s.Size("turned") < s.Size("pairs")
			}}),
	}
}

func eighthWhole[T float](d define.Data[T], attr string) int {
	return int(math.Round(float64(d.Attr(attr))))
}

// eighthSplitAttention lines the last query up with the last key, and lets each query look ahead of its own key. One that sees no key gives zeros.
func eighthSplitAttention[T float](d define.Data[T], bug string) {
	queries, keys, ahead := d.Size("queries"), d.Size("keys"), eighthWhole(d, "ahead")
	if bug == "reach-clamped-to-keys" {
		ahead = min(ahead, keys)
	}
	for query := range queries {
		var keyRows []int
		seen := min(keys, query+keys-queries+ahead+1)
		for first := 0; first < seen; first += eighthSplit {
			length := eighthSplit
			if bug == "split-ends-taken-as-lengths" {
				length += first
			}
			for key := first; key < min(first+length, seen); key++ {
				keyRows = append(keyRows, key)
			}
		}
		seventhAttend(d, "", query, keyRows)
	}
}

// eighthWindowAttention is causal. It needs no window if that would hold all the tokens.
func eighthWindowAttention[T float](d define.Data[T], bug string) {
	tokens, dim, window := d.Size("tokens"), d.Size("d"), eighthWhole(d, "window")
	behind, ahead := window-1, 0
	if tokens <= window {
		behind = tokens
		if bug == "causality-dropped-with-window" {
			ahead = tokens
		}
	}
	for row := range d.Size("heads") * tokens {
		t := row % tokens
		first, end := max(0, t-behind), min(tokens, t+ahead+1)
		at := (row - t + first) * dim
		fourthAttend(rowOf(d.Tensor("out"), row, dim), rowOf(d.Tensor("q"), row, dim), d.Tensor("k")[at:], d.Tensor("v")[at:], make([]T, end-first))
	}
}

// eighthRope turns the leading channels of each head. A row of the table holds a token's cosines and then its sines.
func eighthRope[T float](d define.Data[T], bug string) {
	table, heads, pairs, turned := d.Tensor("table"), d.Size("heads"), d.Size("pairs"), d.Size("turned")
	half := turned
	if bug == "rotary-share-applied-twice" {
		half = turned * turned / pairs
	}
	for row := range d.Size("tokens") * heads {
		x, out := rowOf(d.Tensor("x"), row, 2*pairs), rowOf(d.Tensor("out"), row, 2*pairs)
		copy(out, x)
		angles := rowOf(table, row/heads, 2*turned)
		for i := range half {
			cos, sin := angles[i], angles[turned+i]
			out[i], out[half+i] = x[i]*cos-x[half+i]*sin, x[half+i]*cos+x[i]*sin
		}
	}
}
