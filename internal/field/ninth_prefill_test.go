package field_test

import (
	"slices"

	"github.com/opdiff/opdiff/internal/operators"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/deltarule"
	"github.com/opdiff/opdiff/shapes"
)

const (
	ninthChunk   = 64
	ninthFractal = 16 // tokens; a shorter chunk updates the state on the vector unit
	ninthCores   = 20
)

func ninthPrefill() family {
	caps := op.Capabilities{Features: []string{deltarule.L2Norm}}
	return family{operators.Named(deltarule.Name), func(bug string) op.Target {
		return deltarule.Target(caps, func(in *deltarule.Inputs) (out, state []float32) { return ninthScan(in, bug), in.InitialState })
	}, []fault{
		{name: "short-tail-keeps-state-whole", source: "flashserve/flash-linear-attention-npu#407", strikes: func(s shapes.Shape) bool {
			return slices.ContainsFunc(s.Lens, func(length int) bool { return length%ninthChunk > 0 && length%ninthChunk < ninthFractal })
		}},
		{name: "gate-pitch-from-last-task", source: "fla-org/flash-linear-attention#1055", strikes: func(s shapes.Shape) bool {
			return len(s.Lens) > 1 && s.Size("hv") > 1 && len(s.Lens)*s.Size("hv") > ninthCores
		}},
		{name: "norm-without-epsilon", source: "ohdearquant/lattice#1583", strikes: always},
		{name: "decays-broadcast-by-column", source: "tile-ai/tilelang-ascend#875", strikes: over("len", 1)},
	}}
}

// ninthScan deals a task for each sequence and head to the cores in turn, and keeps the gates as [Hv, Tokens].
func ninthScan(in *deltarule.Inputs, bug string) []float32 {
	if in.L2Norm {
		ninthUnitRows(in.Query, in.Dk, bug)
		ninthUnitRows(in.Key, in.Dk, bug)
	}
	out, gates, start := make([]float32, len(in.Value)), make([]float32, len(in.G)), 0
	for i, g := range in.G {
		gates[i%in.Hv*in.Tokens+i/in.Hv] = g
	}
	pitches := slices.Repeat([]int{in.Tokens}, ninthCores)
	for seq, length := range in.SeqLens {
		for h := range in.Hv {
			task := seq*in.Hv + h
			own := gates[h*pitches[task%ninthCores]+start:]
			for at := 0; at < length; at += ninthChunk {
				ninthScanChunk(in, bug, h, start+at, own[at:min(at+ninthChunk, length)], rowOf(in.InitialState, task, in.Dv*in.Dk), out)
			}
			if bug == "gate-pitch-from-last-task" {
				pitches[task%ninthCores] = length
			}
		}
		start += length
	}
	return out
}

func ninthUnitRows(rows []float32, width int, bug string) {
	if bug != "norm-without-epsilon" {
		fourthUnitRows(rows, width, "")
		return
	}
	for row := range slices.Chunk(rows, width) {
		if squares := dotOf(row, row); squares > 1e-12 {
			scaleBy(row, 1/squareRoot(squares))
		} else {
			clear(row)
		}
	}
}

// ninthScanChunk finds the outputs and each token's correction on a copy of the state, and then updates the state in one step.
func ninthScanChunk(in *deltarule.Inputs, bug string, h, first int, gates, state, out []float32) {
	n, running := len(gates), slices.Clone(state)
	ofKeyHead := func(x []float32, i int) []float32 { return rowOf(x, (first+i)*in.Hqk+in.KeyHead(h), in.Dk) }
	corrections, decays := make([]float32, n*in.Dv), make([]float32, n)
	for i, g := range gates {
		row, q, k := (first+i)*in.Hv+h, ofKeyHead(in.Query, i), ofKeyHead(in.Key, i)
		scaleBy(running, expOf(g))
		for j, value := range rowOf(in.Value, row, in.Dv) {
			column := rowOf(running, j, in.Dk)
			corrections[i*in.Dv+j] = in.Beta[row] * (value - dotOf(column, k))
			addScaled(column, corrections[i*in.Dv+j], k)
			out[row*in.Dv+j] = in.Scale * dotOf(column, q)
		}
		decays[i] = expOf(sumOf(gates[i+1:]))
	}
	if bug != "short-tail-keeps-state-whole" || n >= ninthFractal {
		scaleBy(state, expOf(sumOf(gates)))
	}
	byColumn := bug == "decays-broadcast-by-column"
	for at, correction := range corrections {
		i, j := at/in.Dv, at%in.Dv
		decay := decays[i]
		if byColumn {
			decay = decays[j%n]
		}
		addScaled(rowOf(state, j, in.Dk), decay*correction, ofKeyHead(in.Key, i))
	}
}
