// Package matmul takes in dumps of matrix multiplication.
package matmul

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/opdiff/opdiff/dumps"
	"github.com/opdiff/opdiff/internal/array"
	"github.com/opdiff/opdiff/op"
	"github.com/opdiff/opdiff/op/matmul"
	"github.com/opdiff/opdiff/shapes"
	"github.com/opdiff/opdiff/tensor"
)

var settings = []string{"m", "n", "k", "trans_a", "trans_b", "format_a", "format_b", "mx"}

// Dumps returns what the operator needs to take dumps.
func Dumps() *op.Dumps {
	return &op.Dumps{
		Inputs:  [][]string{{"a", "x", "x1", "input"}, {"b", "x2", "w", "weight"}, {"bias"}, {"group_sizes"}, {"a_scale"}, {"b_scale"}},
		Outputs: [][]string{{"out", "o", "output", "c", "y"}}, Required: 2, Settings: settings,
		Conventions: map[string]map[string]string{"linear": {"trans_b": "1"}},
		Arrange:     arrange, Describe: describe, Cuts: cuts,
	}
}

func arrange(d *op.Dump) error {
	attrs, typed, operands := map[string]string{}, "a", tensor.DType("")
	for _, key := range settings {
		if d.Settings[key] != "" {
			attrs[key] = d.Settings[key]
		}
	}
	if attrs["mx"] != "" {
		typed, operands = "out", tensor.U8
	}
	attrs["dtype"], d.Call.Attrs = string(dumps.Activation(d, typed)), attrs
	if isPlain(attrs) {
		if err := findSizes(d, attrs); err != nil {
			return err
		}
	}
	err := dumps.Conform(d, typed, map[string]tensor.DType{"a": operands, "b": operands, "bias": "", "group_sizes": tensor.I32, "a_scale": tensor.U8, "b_scale": tensor.U8})
	if d.Exact != nil {
		d.Exact.Attrs = maps.Clone(attrs)
		d.Exact.Attrs["dtype"] = string(tensor.F32)
	}
	return err
}

// isPlain reports whether the operands' shapes are their sizes. Otherwise the dump must give those.
func isPlain(attrs map[string]string) bool {
	return attrs["mx"] == "" && attrs["format_a"] != "nz" && attrs["format_b"] != "nz"
}

// groupBatch makes a batched product a grouped one, with groups of equal size.
func groupBatch(d *op.Dump) {
	a, b := d.Tensors["a"], d.Tensors["b"]
	batch := len(b.Shape) - 2
	if _, grouped := d.Tensors["group_sizes"]; grouped || batch < 1 || len(a.Shape) != len(b.Shape) || !slices.Equal(a.Shape[:batch], b.Shape[:batch]) || a.Len() == 0 {
		return
	}
	d.Tensors["b"] = array.Merge(b, 0, batch)
	groups := d.Tensors["b"].Shape[0]
	d.Tensors["group_sizes"] = tensor.Of(tensor.I32, []int{groups}, slices.Repeat([]int{a.Shape[batch]}, groups))
	if bias := d.Tensors["bias"]; len(bias.Shape) == 1 {
		d.Tensors["bias"] = array.Tile(array.Merge(bias, 0, 0), 0, groups)
	}
	d.Assume("its batch of %d products is a grouped one", groups)
}

func findSizes(d *op.Dump, attrs map[string]string) error {
	if attrs["trans_a"] != "1" {
		groupBatch(d)
	}
	for _, name := range []string{"a", "out"} {
		if t := d.Tensors[name]; len(t.Shape) > 0 && attrs["trans_a"] != "1" {
			d.Tensors[name] = array.Merge(t, 0, len(t.Shape)-1)
		}
	}
	a, b := d.Tensors["a"].Shape, d.Tensors["b"].Shape
	if len(a) != 2 || len(b) < 2 {
		return fmt.Errorf("its operands have the shapes %v and %v, want two matrices", a, b)
	}
	m, k, rows, n := a[0], a[1], b[len(b)-2], b[len(b)-1]
	if attrs["trans_a"] == "1" {
		m, k = k, m
	}
	switch {
	case attrs["trans_b"] != "":
	case rows != k && n == k:
		attrs["trans_b"] = "1"
	case rows == n && n > 1:
		return fmt.Errorf("%s is square, so its orientation cannot be told; add --set trans_b=0 for [K, N], or --set trans_b=1 for [N, K]", d.Given["b"])
	}
	if attrs["trans_b"] == "1" {
		n = rows
	}
	if attrs["trans_a"] == "" && m == k && m > 1 {
		d.Assume("the square %s is [M, K]; otherwise add --set trans_a=1", d.Given["a"])
	}
	for key, size := range map[string]int{"m": m, "n": n, "k": k} {
		attrs[key] = cmp.Or(attrs[key], strconv.Itoa(size))
	}
	return nil
}

func describe(call op.Call) (shapes.Case, error) {
	in, err := matmul.Parse(call)
	if err != nil {
		return shapes.Case{}, err
	}
	when := func(holds bool, setting string) string { return map[bool]string{true: setting}[holds] }
	return shapes.Case{
		Shape: shapes.Shape{Axes: map[string]int{"m": in.M, "n": in.N, "k": in.K, "groups": len(in.Groups())}}, DType: in.DType,
		Options: shapes.Compact(map[string]string{
			"trans_a": when(in.TransA(), "on"), "trans_b": when(in.TransB(), "on"), "format_a": when(in.A.NZ, "nz"), "format_b": when(in.B.NZ, "nz"),
			"mx": string(in.A.MX), "bias": when(in.Bias != nil, "present"), "group_sizes": when(in.GroupSizes != nil, "present"),
		}),
	}, nil
}

// cuts leaves NZ and MX operands whole.
func cuts(call op.Call) []op.Cut {
	if !isPlain(call.Attrs) {
		return nil
	}
	in, _ := matmul.Parse(call) // it is valid
	dim := func(second bool) int { return map[bool]int{true: 1}[second] }
	grouped := dim(in.GroupSizes != nil)
	resized := func(part op.Call, key string, size int) op.Call {
		part.Attrs = maps.Clone(part.Attrs)
		part.Attrs[key] = strconv.Itoa(size)
		return part
	}
	rows := func(part op.Call, from, to int) op.Call {
		part = resized(dumps.Slice(part, dim(in.TransA()), from, to, "a"), "m", to-from)
		if in.GroupSizes != nil {
			var sizes []int
			for _, g := range in.Groups() {
				sizes = append(sizes, max(min(g.End, to)-max(g.Start, from), 0))
			}
			part.Tensors["group_sizes"] = tensor.Of(tensor.I32, []int{len(sizes)}, sizes)
		}
		return part
	}
	return []op.Cut{
		{Size: len(in.Groups()), Keep: func(from, to int) op.Call {
			return dumps.Slice(rows(call, in.Groups()[from].Start, in.Groups()[to-1].End), 0, from, to, "b", "bias", "group_sizes")
		}},
		{Size: in.M, Keep: func(from, to int) op.Call { return rows(call, from, to) }},
		{Size: in.N, Keep: func(from, to int) op.Call {
			return resized(dumps.Slice(dumps.Slice(call, grouped+dim(!in.TransB()), from, to, "b"), grouped, from, to, "bias"), "n", to-from)
		}},
		{Size: in.K, Keep: func(from, to int) op.Call {
			return resized(dumps.Slice(dumps.Slice(call, dim(!in.TransA()), from, to, "a"), grouped+dim(in.TransB()), from, to, "b"), "k", to-from)
		}},
	}
}
