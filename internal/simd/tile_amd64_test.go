//go:build !purego

package simd

import "testing"

func TestNarrowTilesMatchTheirTwins(t *testing.T) {
	defer func(width int) { TileWidth = width }(TileWidth)
	TileWidth = 16
	expectTilesMatchTheirTwins(t)
}
