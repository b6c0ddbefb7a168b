package shepherd

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/kerf-hpc/kerf/internal/stream"
)

const (
	parcelSize = 512 << 10
	maxBacklog = (stream.Window + 2) * parcelSize // a window on its way, and more being gathered
	pieceCost  = 64                               // bounds a backlog of tiny pieces

	// allBacklogs is for all the tasks of a shepherd, whose memory is not charged to its job.
	allBacklogs            = 64 << 20
	smallBlock, largeBlock = 4 << 10, 64 << 10
)

// outputBudget counts the bytes in all backlogs. Once it is spent, each task has one small block under way at a time.
type outputBudget struct{ used atomic.Int64 }

func (o *outputBudget) spent() bool { return o.used.Load() >= allBacklogs }

// blockSize is how much a busy task's output is read at once.
func (o *outputBudget) blockSize() int {
	if o.used.Load() >= allBacklogs/2 {
		return smallBlock
	}
	return largeBlock
}

// backlog is a task's output that its caller has not acknowledged. When it is full, the task waits.
type backlog struct {
	budget    *outputBudget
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

func newBacklog(budget *outputBudget) *backlog {
	return &backlog{budget: budget, changed: make(chan struct{}), asked: time.Now()}
}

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
	for !b.discarded && (b.size >= maxBacklog || b.size > 0 && b.budget.spent()) {
		b.await(time.Now().Add(forever))
	}
}

// crowded reports whether messages have piled up beyond what the task itself may leave unread.
func (b *backlog) crowded() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size >= maxBacklog+parcelSize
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
	b.grow(size)
	b.complete = piece.Exited
	if last.size >= parcelSize {
		b.full = b.end()
	}
	b.announce()
}

func (b *backlog) grow(bytes int) {
	b.size += bytes
	b.budget.used.Add(int64(bytes))
}

// drop gives up the output of a finished task that nobody has fetched.
func (b *backlog) drop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.grow(-b.size)
	b.first, b.full, b.parcels = b.end(), b.end(), nil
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
		b.grow(-b.parcels[0].size)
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
