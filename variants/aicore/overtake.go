package aicore

import "math"

// storesInFlight is how many runs of bytes MTE3 can have yet to read from UB.
const storesInFlight = 8

// stores makes MTE3 as slow as the events allow. A store takes effect at once, which
// is right for a fenced kernel; bytes that are overwritten too early are stored again.
type stores struct {
	latest     [storesInFlight]store // a ring
	issued     int
	start, end int // of all their sources, which settles most writes at once
	overtaken  []transfer
}

type transfer struct{ dst, src []byte }

type store struct {
	transfer
	addr int // of src, in UB
	time uint32
}

// noteStore takes one access of MTE3, which reads UB and then writes GM.
func (c *Core) noteStore(data []byte, addr int, write bool) {
	s := &c.stores
	next := &s.latest[s.issued%storesInFlight]
	if !write {
		*next = store{transfer{src: data}, addr, c.now[MTE3]}
		return
	}
	next.dst = data
	s.issued++
	s.start, s.end = math.MaxInt, 0
	for i := range min(s.issued, storesInFlight) {
		s.start, s.end = min(s.start, s.latest[i].addr), max(s.end, s.latest[i].addr+len(s.latest[i].src))
	}
}

// overtakeStores finds the stores that have yet to read a range of UB that pipe is about to write.
func (c *Core) overtakeStores(pipe Pipe, start, end int) {
	s := &c.stores
	for i := s.issued - 1; i >= max(s.issued-storesInFlight, 0); i-- {
		earlier := &s.latest[i%storesInFlight]
		if c.follows(pipe, MTE3, earlier.time) {
			return
		}
		if from, to := max(start-earlier.addr, 0), min(end-earlier.addr, len(earlier.src), len(earlier.dst)); from < to {
			s.overtaken = append(s.overtaken, transfer{earlier.dst[from:to], earlier.src[from:to]})
		}
	}
}

// land stores the overtaken bytes again. It runs at the next access, by when they have been written.
func (s *stores) land() {
	for _, t := range s.overtaken {
		copy(t.dst, t.src)
	}
	s.overtaken = s.overtaken[:0]
}
