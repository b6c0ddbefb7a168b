package shepherd

import (
	"sync"
	"time"

	"github.com/kerf-hpc/kerf/internal/stream"
)

const (
	parcelSize = 512 << 10
	maxBacklog = (stream.Window + 2) * parcelSize // a window on its way, and more being gathered
	pieceCost  = 64                               // bounds a backlog of tiny pieces
)

// backlog is a task's output that its caller has not acknowledged. When it is full, the task waits.
type backlog struct {
	mu        sync.Mutex
	changed   chan struct{} // closed and replaced at every change
	parcels   []parcel
	first     int64 // the number of parcels[0]
	full      int64 // the parcels before this take no further piece
	size      int
	complete  bool // the exit status has been added
	discarded bool
	asked     time.Time // when a Read last came or was answered
}

type parcel struct {
	pieces []stream.Piece
	size   int
}

func newBacklog() *backlog { return &backlog{changed: make(chan struct{}), asked: time.Now()} }

// end returns the number after the last parcel's.
func (b *backlog) end() int64 { return b.first + int64(len(b.parcels)) }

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
	if b.full == b.end() {
		b.parcels = append(b.parcels, parcel{})
	}
	last, size := &b.parcels[len(b.parcels)-1], len(piece.Data)+pieceCost
	last.pieces, last.size = append(last.pieces, piece), last.size+size
	if b.size, b.complete = b.size+size, piece.Exited; last.size >= parcelSize {
		b.full = b.end()
	}
	b.announce()
}

// discard drops all further output, so that a task without a caller is not held up.
func (b *backlog) discard() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.discarded = true
	b.announce()
}

func (b *backlog) read(wanted stream.Read) stream.Answer {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ; b.first < min(wanted.Done, b.full); b.first++ {
		b.size -= b.parcels[0].size
		b.parcels[0], b.parcels = parcel{}, b.parcels[1:]
	}
	b.asked = time.Now()
	b.announce()
	for deadline := b.asked.Add(stream.Patience); wanted.Parcel >= b.end() && !b.complete && time.Now().Before(deadline); {
		b.await(deadline)
	}
	if wanted.Parcel < b.first { // a late copy of a call that has been answered
		return stream.Answer{}
	}
	if b.asked = time.Now(); wanted.Parcel >= b.end() {
		return stream.Answer{}
	}
	b.full = max(b.full, wanted.Parcel+1)
	return stream.Answer{Pieces: b.parcels[wanted.Parcel-b.first].pieces, Full: b.full}
}

// awaitDelivery returns once the caller has acknowledged the exit status, or has been silent for that long.
func (b *backlog) awaitDelivery(silence time.Duration) { b.awaitDeliverySince(time.Time{}, silence) }

// awaitDeliverySince counts only the silence after a moment, and reports whether everything was delivered.
func (b *backlog) awaitDeliverySince(moment time.Time, silence time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.complete || len(b.parcels) > 0 {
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
