//go:build !(amd64 || arm64) || purego

package simd

// TileWidth lets a tile of 128 rows fit in the L1 cache.
var TileWidth = 16

func sweepFast(_, _, _, _, _, _, _ *float64, _ int) (ok bool)      { return false }
func decayFast(_, _, _, _, _ *float64, _ int, _ float64) (ok bool) { return false }
