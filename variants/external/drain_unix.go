//go:build linux || darwin

package external

import (
	"os"
	"sync"
	"syscall"
)

// A pipe can be enlarged to 1 MiB. What follows twice that was written
// during the catching up, by a process that may never pause.
const maxCatchUpBytes = 2 << 20

// A drain passes all that comes down a pipe to a sink, in order, so that the
// writer never blocks.
type drain struct {
	pipe *os.File // non-blocking, as os.Pipe makes it
	raw  syscall.RawConn
	done chan struct{}

	mu     sync.Mutex // held from a read until the sink has its bytes
	buffer []byte
	sink   func([]byte)
}

func startDrain(pipe *os.File, sink func([]byte)) *drain {
	raw, _ := pipe.SyscallConn() // fails only for a nil file
	d := &drain{pipe: pipe, raw: raw, done: make(chan struct{}), buffer: make([]byte, readBytes), sink: sink}
	go d.run()
	return d
}

func (d *drain) run() {
	defer close(d.done)
	var n int
	tryRead := func(fd uintptr) (ready bool) {
		d.mu.Lock()
		defer d.mu.Unlock()
		var err error
		n, err = d.read(fd)
		return err != syscall.EAGAIN
	}
	for d.raw.Read(tryRead) == nil && n > 0 {
	}
}

func (d *drain) read(fd uintptr) (int, error) {
	for {
		n, err := syscall.Read(int(fd), d.buffer)
		if n > 0 {
			d.sink(d.buffer[:n])
		}
		if err != syscall.EINTR {
			return n, err
		}
	}
}

// catchUp returns once the sink has all that was written before the call.
// It never waits for a writer.
func (d *drain) catchUp() {
	_ = d.raw.Control(func(fd uintptr) { // fails only after stop, which has caught up
		d.mu.Lock()
		defer d.mu.Unlock()
		for range maxCatchUpBytes / readBytes {
			if n, _ := d.read(fd); n < readBytes {
				return
			}
		}
	})
}

// stop does not wait for the end of the stream, which a stray descendant can put off for ever.
func (d *drain) stop() {
	d.catchUp()
	d.pipe.Close()
	<-d.done
}
