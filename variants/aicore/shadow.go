package aicore

// cellBytes is the size of what is tracked: the smallest number. Two u8 share a cell.
const cellBytes = 2

// A stamp is a pipe and its time, or 0 for no access.
type stamp uint32

// byHost marks what was written before the launch.
const byHost = stamp(pipes)

func newStamp(pipe Pipe, time uint32) stamp { return stamp(time<<3) | stamp(pipe) }
func (s stamp) pipe() Pipe                  { return Pipe(s & 7) }
func (s stamp) time() uint32                { return uint32(s >> 3) }

// A shadow remembers, for each cell of a memory, its last write and each pipe's last read.
type shadow struct {
	writes stamps
	reads  [pipes]stamps
	// lastRead is each pipe's latest read anywhere, which usually settles a write at once.
	lastRead [pipes]stamp
}

func (s *shadow) reset() {
	s.writes = s.writes[:0]
	s.forgetLaunch()
}

// forgetLaunch keeps only which cells hold a value.
func (s *shadow) forgetLaunch() {
	for i, written := range s.writes {
		if written != 0 {
			s.writes[i] = byHost
		}
	}
	for p := range pipes {
		s.reads[p], s.lastRead[p] = s.reads[p][:0], 0
	}
}

func (s *shadow) hostWrite(addr, size int) { s.writes.cells(addr, size).fill(byHost) }

type stamps []stamp

// cells returns the stamps of a range of bytes, and grows to hold them.
func (s *stamps) cells(addr, size int) stamps {
	end := (addr + size) / cellBytes
	if end > len(*s) {
		*s = append(*s, make(stamps, end-len(*s))...)
	}
	return (*s)[addr/cellBytes : end]
}

func (s stamps) fill(with stamp) {
	for i := range s {
		s[i] = with
	}
}
