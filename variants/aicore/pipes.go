package aicore

import (
	"slices"

	"github.com/opdiff/opdiff/tensor"
)

// A Pipe runs its own instructions in order, and alongside the other pipes.
type Pipe uint8

// The pipes.
const (
	S    Pipe = iota // scalar; it also issues every other instruction
	V                // the Vector unit, and L0C to UB
	M                // the Cube
	MTE1             // L1 to L0A and L0B
	MTE2             // GM to UB and L1
	MTE3             // UB to GM
	pipes
)

func (p Pipe) String() string { return [...]string{"S", "V", "M", "MTE1", "MTE2", "MTE3"}[p] }

// A clock holds, per pipe, how far that pipe is known to have got.
type clock [pipes]uint32

func (c *clock) join(other *clock) {
	for p, time := range other {
		c[p] = max(c[p], time)
	}
}

// order tracks which instructions have finished before which, by vector clocks.
// Time runs on from core to core, so that an earlier core's accesses stand out.
type order struct {
	now     clock        // each pipe's own time
	began   clock        // now, when this core started
	known   [pipes]clock // what each pipe has waited for
	pending []event
}

type event struct {
	from, to Pipe
	id       int
	clock    clock
}

func (o *order) restart() {
	o.barrier()
	o.began, o.pending = o.now, nil
}

func (o *order) barrier() {
	for p := range pipes {
		o.known[p] = o.now
	}
	for p := range pipes {
		o.now[p]++
	}
}

// signal returns what a pipe that waits for from will know.
func (o *order) signal(from Pipe) clock {
	signalled := o.known[from]
	signalled[from] = o.now[from]
	o.now[from]++
	return signalled
}

func (o *order) receive(to Pipe, signalled *clock) { o.known[to].join(signalled) }

// follows reports whether pipe's next instruction runs after what other did at
// that time. What the scalar pipe has waited for precedes all that it issues.
func (o *order) follows(pipe, other Pipe, time uint32) bool {
	return pipe == other || time <= o.known[pipe][other] || other != S && time <= o.known[S][other]
}

// SetFlag raises an event once from has finished all that it was given.
func (c *Core) SetFlag(from, to Pipe, id int) {
	c.profile.Events++
	c.pending = append(c.pending, event{from, to, id, c.signal(from)})
}

// WaitFlag holds the pipe to back until the event is raised.
func (c *Core) WaitFlag(from, to Pipe, id int) {
	i := slices.IndexFunc(c.pending, func(e event) bool { return e.from == from && e.to == to && e.id == id })
	if i < 0 {
		c.raise("deadlock: %s waits for event %d from %s, which nothing sets", to, id, from)
	}
	c.receive(to, &c.pending[i].clock)
	c.pending = slices.Delete(c.pending, i, i+1)
}

// Fence is SetFlag and WaitFlag at once.
func (c *Core) Fence(from, to Pipe) {
	c.profile.Events++
	signalled := c.signal(from)
	c.receive(to, &signalled)
}

// Barrier makes every pipe wait for all the others. It does not order earlier instructions among themselves.
func (c *Core) Barrier() {
	c.profile.Events++
	c.barrier()
}

// A Queue hands buffers of UB from one pipe to another, with events in both
// directions. Two buffers make it double buffering.
type Queue struct {
	core               *Core
	producer, consumer Pipe
	free, filled       []queued
}

type queued struct {
	Tensor
	clock clock
}

// NewQueue allocates depth buffers of size bytes.
func (c *Core) NewQueue(name string, producer, consumer Pipe, dtype tensor.DType, depth, size int) *Queue {
	q := &Queue{core: c, producer: producer, consumer: consumer}
	for range depth {
		q.free = append(q.free, queued{Tensor: c.Alloc(UB, name, dtype, size)})
	}
	return q
}

// Alloc gives the producer a buffer, once the consumer is done with it.
func (q *Queue) Alloc() Tensor { return q.take(&q.free, q.producer, "free") }

// Enqueue passes on a buffer that the producer has filled.
func (q *Queue) Enqueue(t Tensor) { q.put(&q.filled, q.producer, t) }

// Dequeue gives the consumer the oldest buffer, once it is filled.
func (q *Queue) Dequeue() Tensor { return q.take(&q.filled, q.consumer, "filled") }

// Free returns a buffer that the consumer is done with.
func (q *Queue) Free(t Tensor) { q.put(&q.free, q.consumer, t) }

// Recycle is Free without its event, so the producer will not wait for the consumer.
func (q *Queue) Recycle(t Tensor) { q.free = append(q.free, queued{Tensor: t}) }

func (q *Queue) put(line *[]queued, from Pipe, t Tensor) {
	q.core.profile.Events++
	*line = append(*line, queued{t, q.core.signal(from)})
}

func (q *Queue) take(line *[]queued, to Pipe, state string) Tensor {
	if len(*line) == 0 {
		q.core.raise("deadlock: %s waits on a queue with no %s buffer", to, state)
	}
	first := (*line)[0]
	*line = slices.Delete(*line, 0, 1)
	q.core.receive(to, &first.clock)
	return first.Tensor
}
