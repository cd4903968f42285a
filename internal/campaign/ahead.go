package campaign

import (
	"context"
	"runtime"
	"sync"
)

const (
	mostAhead = 8
	// largeCase is the elements from which a case takes every core itself, and is too large to hold many of.
	largeCase = 1 << 24
)

// ballast is never touched, and so takes no memory. Cases are short-lived, and
// without it the collector would run after every few of them.
var ballast = sync.OnceValue(func() []byte { return make([]byte, 64<<20) })

type prepared struct {
	*trial
	err error
}

// prepareAhead runs the generator and the oracle while the kernel is busy. It returns each case's promise, in order.
func (s *search) prepareAhead(ctx context.Context, first int, around *detour) <-chan chan prepared {
	ballast()
	promises, cores := make(chan chan prepared, mostAhead), make(chan struct{}, runtime.GOMAXPROCS(0))
	go func() {
		defer close(promises)
		for nth := first; ctx.Err() == nil && (s.Cases == 0 || nth/attemptsPerCase < s.part.share(s.Cases)); nth++ {
			promise, places := make(chan prepared, 1), 1
			if c, err := around.draw(s.part.Index+nth*s.part.Of, nth); err != nil {
				promise <- prepared{err: err}
			} else {
				if s.operator.Space.Elements(c.Shape) > largeCase {
					places = mostAhead
				}
				cores <- struct{}{}
				go func(promise chan<- prepared) {
					t, err := s.prepare(c)
					promise <- prepared{t, err}
					<-cores
				}(promise)
			}
			for range places {
				select {
				case promises <- promise:
				case <-ctx.Done():
				}
				promise = nil // it only takes up room
			}
		}
	}()
	return promises
}

// await returns the next case, which is zero at the end.
func await(ctx context.Context, promises <-chan chan prepared) prepared {
	for promise := range promises {
		if promise != nil {
			select {
			case next := <-promise:
				return next
			case <-ctx.Done():
			}
		}
	}
	return prepared{}
}
