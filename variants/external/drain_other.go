//go:build !linux && !darwin

package external

import (
	"os"
	"time"
)

// A stray descendant can put off the end of the stream for ever.
const lastBytesTimeout = 250 * time.Millisecond

// A drain passes all that comes down a pipe to a sink, in order, so that the
// writer never blocks.
type drain struct {
	pipe *os.File
	done chan struct{}
}

func startDrain(pipe *os.File, sink func([]byte)) *drain {
	d := &drain{pipe, make(chan struct{})}
	go func() {
		defer close(d.done)
		buffer := make([]byte, readBytes)
		for {
			n, err := pipe.Read(buffer)
			sink(buffer[:n])
			if err != nil {
				return
			}
		}
	}()
	return d
}

// catchUp does nothing: there is no portable read that does not block.
func (d *drain) catchUp() {}

func (d *drain) stop() {
	waitFor(d.done, lastBytesTimeout)
	d.pipe.Close()
	waitFor(d.done, lastBytesTimeout)
}
