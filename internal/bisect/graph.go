package bisect

import (
	"math"
	"math/big"
	"math/bits"
)

// A graph is a history with merges, and the builds in it that may still be the one sought.
// The change is taken to be in a build exactly if it is in that build or an ancestor.
type graph struct {
	ancestry   []*big.Int // of each build, as bits: itself and its ancestors
	candidates *big.Int
	visited    map[int]bool
	skipped    []int
}

func newGraph(builds []Build) *graph {
	g := &graph{visited: map[int]bool{}}
	for i, build := range builds {
		own, parents := new(big.Int), build.Parents
		if parents == nil {
			parents = []int{i - 1}
		}
		if i > 0 {
			own.SetBit(own, i, 1)
			for _, parent := range parents {
				own.Or(own, g.ancestry[parent])
			}
		}
		g.ancestry = append(g.ancestry, own)
	}
	g.candidates = new(big.Int).Set(g.ancestry[len(builds)-1])
	return g
}

func size(set *big.Int) (n int) {
	for _, word := range set.Bits() {
		n += bits.OnesCount(uint(word))
	}
	return n
}

// split returns how many candidates are in a build's ancestry, and how many are not.
func (g *graph) split(build int) (within, beyond int) {
	within = size(new(big.Int).And(g.candidates, g.ancestry[build]))
	return within, size(g.candidates) - within
}

// next returns the build that tells the most, allowing that one near a skipped build is likely skipped too.
func (g *graph) next() (best int, ok bool) {
	most := 0.0
	for build := range g.ancestry {
		within, beyond := g.split(build)
		if g.visited[build] || within == 0 || beyond == 0 {
			continue
		}
		p := float64(within) / float64(within+beyond)
		information, testable := -p*math.Log(p)-(1-p)*math.Log(1-p), 1.0
		for _, skipped := range g.skipped {
			distance := math.Abs(float64(build - skipped))
			testable = min(testable, distance/(distance+0.5))
		}
		if information*testable > most+1e-12 {
			best, most, ok = build, information*testable, true
		}
	}
	return best, ok
}

func (g *graph) skip(build int) { g.visited[build], g.skipped = true, append(g.skipped, build) }

func (g *graph) mark(build int, changed bool) {
	if g.visited[build] = true; changed {
		g.candidates.And(g.candidates, g.ancestry[build])
	} else {
		g.candidates.AndNot(g.candidates, g.ancestry[build])
	}
}

func (g *graph) remaining() (builds []int) {
	for build := range g.ancestry {
		if g.candidates.Bit(build) == 1 {
			builds = append(builds, build)
		}
	}
	return builds
}
