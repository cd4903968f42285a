package simd

// A tile is rows of TileWidth float64 columns. Its routines fuse multiply-adds where
// the processor can, so their last bit differs between processors, though never between runs.

// Sweep adds write[i]·columns[j] to each element of a tile. It returns the new
// tile's products with two vectors over its rows in read and next.
func Sweep(tile, write, query, key, columns, read, next []float64) {
	rows := len(tile) / TileWidth
	write, query, key = write[:rows], query[:rows], key[:rows]
	columns, read, next = columns[:TileWidth], read[:TileWidth], next[:TileWidth]
	if rows == 0 || !sweepFast(&tile[0], &write[0], &query[0], &key[0], &columns[0], &read[0], &next[0], rows) {
		sweep(tile, write, query, key, columns, read, next)
	}
}

// quantum is added and taken away to make anything under 1e-146 zero. Neither a
// value nor its square is then subnormal, which many processors are slow at.
const quantum = 1e-130

// Decay multiplies each row of a tile by its factor. It returns the new tile's
// product with key in next, and each column's squared norm in energy.
func Decay(tile, factors, key, next, energy []float64) {
	rows := len(tile) / TileWidth
	factors, key, next, energy = factors[:rows], key[:rows], next[:TileWidth], energy[:TileWidth]
	if rows == 0 || !decayFast(&tile[0], &factors[0], &key[0], &next[0], &energy[0], rows, quantum) {
		decay(tile, factors, key, next, energy)
	}
}

func sweep(tile, write, query, key, columns, read, next []float64) {
	for j := 0; j < len(columns); j += 2 {
		c0, c1 := columns[j], columns[j+1]
		var r0, r1, n0, n1 float64
		for i, w := range write {
			pair := tile[i*len(columns)+j:][:2]
			s0, s1 := pair[0]+w*c0, pair[1]+w*c1
			pair[0], pair[1] = s0, s1
			r0, r1, n0, n1 = r0+s0*query[i], r1+s1*query[i], n0+s0*key[i], n1+s1*key[i]
		}
		read[j], read[j+1], next[j], next[j+1] = r0, r1, n0, n1
	}
}

func decay(tile, factors, key, next, energy []float64) {
	clear(next)
	clear(energy)
	for i, factor := range factors {
		row := tile[i*len(next):][:len(next)]
		for j, s := range row {
			s = float64(s*factor+quantum) - quantum
			row[j], next[j], energy[j] = s, next[j]+s*key[i], energy[j]+s*s
		}
	}
}
