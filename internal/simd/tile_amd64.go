//go:build !purego

package simd

import "golang.org/x/sys/cpu"

// TileWidth is four vectors. A tile of 128 rows then fits in the L1 cache.
var TileWidth = map[bool]int{false: 16, true: 32}[cpu.X86.HasAVX512F]

func sweepFast(tile, write, query, key, columns, read, next *float64, rows int) (ok bool) {
	if TileWidth == 32 {
		sweep512(tile, write, query, key, columns, read, next, rows)
	} else if available {
		sweep256(tile, write, query, key, columns, read, next, rows)
	}
	return TileWidth == 32 || available
}

func decayFast(tile, factors, key, next, energy *float64, rows int, quantum float64) (ok bool) {
	if TileWidth == 32 {
		decay512(tile, factors, key, next, energy, rows, quantum)
	} else if available {
		decay256(tile, factors, key, next, energy, rows, quantum)
	}
	return TileWidth == 32 || available
}

//go:noescape
func sweep256(tile, write, query, key, columns, read, next *float64, rows int)

//go:noescape
func sweep512(tile, write, query, key, columns, read, next *float64, rows int)

//go:noescape
func decay256(tile, factors, key, next, energy *float64, rows int, quantum float64)

//go:noescape
func decay512(tile, factors, key, next, energy *float64, rows int, quantum float64)
