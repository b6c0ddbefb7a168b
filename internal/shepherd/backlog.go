package shepherd

import (
	"slices"
	"sync"
	"time"

	"github.com/kerf-hpc/kerf/internal/stream"
)

const (
	maxAnswer  = 1 << 20
	maxBacklog = 2 * maxAnswer // one answer on its way, and the next being gathered
	pieceCost  = 64            // bounds a backlog of tiny pieces
)

// backlog is a task's output that its caller has not acknowledged. When it is full, the task waits.
type backlog struct {
	mu        sync.Mutex
	changed   chan struct{} // closed and replaced at every change
	pieces    []stream.Piece
	first     int64 // the number of pieces[0]
	size      int
	complete  bool // the exit status has been added
	discarded bool
	asked     time.Time // when a Read last came or was answered
}

func newBacklog() *backlog { return &backlog{changed: make(chan struct{}), asked: time.Now()} }

func (b *backlog) announce() {
	close(b.changed)
	b.changed = make(chan struct{})
}

// await waits, with the lock held, for a change or for the deadline.
func (b *backlog) await(deadline time.Time) {
	changed := b.changed
	b.mu.Unlock()
	defer b.mu.Lock()
	select {
	case <-changed:
	case <-time.After(time.Until(deadline)):
	}
}

func (b *backlog) awaitRoom() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.size >= maxBacklog && !b.discarded {
		b.await(time.Now().Add(forever))
	}
}

func (b *backlog) add(piece stream.Piece) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.complete || b.discarded && !piece.Exited {
		return
	}
	b.pieces, b.complete = append(b.pieces, piece), piece.Exited
	b.size += len(piece.Data) + pieceCost
	b.announce()
}

// discard drops all further output, so that a task without a caller is not held up.
func (b *backlog) discard() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.discarded = true
	b.announce()
}

func (b *backlog) read(next int64) []stream.Piece {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ; b.first < next && len(b.pieces) > 0; b.first++ {
		b.size -= len(b.pieces[0].Data) + pieceCost
		b.pieces[0], b.pieces = stream.Piece{}, b.pieces[1:]
	}
	b.asked = time.Now()
	b.announce()
	for deadline := b.asked.Add(stream.Patience); len(b.pieces) == 0 && !b.complete && time.Now().Before(deadline); {
		b.await(deadline)
	}
	if next != b.first {
		return nil // a late copy of a call that has been answered
	}
	count := 0
	for size := 0; count < len(b.pieces) && size < maxAnswer; count++ {
		size += len(b.pieces[count].Data) + pieceCost
	}
	b.asked = time.Now()
	return slices.Clone(b.pieces[:count])
}

// awaitDelivery returns once the caller has acknowledged the exit status, or has been silent for that long.
func (b *backlog) awaitDelivery(silence time.Duration) { b.awaitDeliverySince(time.Time{}, silence) }

// awaitDeliverySince counts only the silence after a moment, and reports whether everything was delivered.
func (b *backlog) awaitDeliverySince(moment time.Time, silence time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.complete || len(b.pieces) > 0 {
		deadline := b.asked.Add(silence)
		if moment.After(b.asked) {
			deadline = moment.Add(silence)
		}
		if time.Now().After(deadline) {
			return false
		}
		b.await(deadline)
	}
	return true
}
