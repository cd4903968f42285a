//go:build !purego

package simd

// TileWidth is eight vectors. A tile of 128 rows then fits in the L1 cache.
var TileWidth = 16

func sweepFast(tile, write, query, key, columns, read, next *float64, rows int) (ok bool) {
	sweepNEON(tile, write, query, key, columns, read, next, rows)
	return true
}

func decayFast(tile, factors, key, next, energy *float64, rows int, quantum float64) (ok bool) {
	decayNEON(tile, factors, key, next, energy, rows, quantum, 1)
	return true
}

//go:noescape
func sweepNEON(tile, write, query, key, columns, read, next *float64, rows int)

//go:noescape
func decayNEON(tile, factors, key, next, energy *float64, rows int, quantum, one float64)
