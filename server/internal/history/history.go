// Package history keeps on disk what the server need not hold in memory: jobs that are over, scripts and environments.
//
// Writes are gathered and made in the background. That loses nothing, since the journal
// holds them until a snapshot, and a snapshot waits for Cover.
//
// Damage fails only what needs the damaged part. A file with damaged pages is rebuilt from what can be read,
// so that it takes writes again. What may have been lost is noted in it, and is an error until a Repair.
package history

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"github.com/kerf-hpc/kerf/internal/job"
)

const (
	flushEvery = 2 * time.Second
	flushAt    = 4096     // pending jobs that are worth a write at once
	waitAt     = 65536    // pending jobs at which writers wait for the disk
	waitAtSize = 64 << 20 // likewise, bytes of pending blobs
)

// Store is safe for concurrent use.
type Store struct {
	path string
	log  *slog.Logger
	wake chan struct{}
	stop chan struct{}
	done sync.WaitGroup

	file      atomic.Pointer[file]
	label     atomic.Pointer[label]
	highest   atomic.Uint64 // no job in the file has a higher number; 0 until Expect
	suspect   atomic.Bool   // a read has met a damaged page
	metDamage atomic.Bool
	complaint atomic.Pointer[string]
	copying   sync.Mutex

	flushing    sync.Mutex // held for every write, and to change file or label
	mendedAt    time.Time
	mendFailure error

	mu      sync.Mutex
	pending *batch // being gathered
	writing *batch // being written, or left by a write that failed
}

type batch struct {
	jobs  map[job.ID]*job.Job // nil for one that is erased
	blobs map[job.Digest][]byte
	size  int
}

func newBatch() *batch { return &batch{jobs: map[job.ID]*job.Job{}, blobs: map[job.Digest][]byte{}} }

func (b *batch) addBlob(digest job.Digest, content []byte) {
	b.blobs[digest] = content
	b.size += len(content)
}

func (b *batch) empty() bool { return len(b.jobs)+len(b.blobs) == 0 }

// Open opens or creates the store in one file.
func Open(path string, log *slog.Logger) (*Store, error) {
	s := &Store{path: path, log: log, wake: make(chan struct{}, 1), stop: make(chan struct{}), pending: newBatch(), writing: newBatch()}
	if err := s.open(); err != nil {
		return nil, err
	}
	s.done.Go(s.writeBehind)
	return s, nil
}

// Close writes what is pending.
func (s *Store) Close() error {
	close(s.stop)
	s.done.Wait()
	return errors.Join(s.Flush(), s.file.Load().close())
}

// Add stores jobs that are over. To add one twice does no harm.
func (s *Store) Add(jobs ...*job.Job) {
	s.gather(func(b *batch) {
		for _, j := range jobs {
			b.jobs[j.ID] = j
			s.highest.Store(max(j.ID.Seq, s.highest.Load()))
		}
	})
}

// Erase forgets a job, or an array with its elements.
func (s *Store) Erase(id job.ID) { s.gather(func(b *batch) { b.jobs[id] = nil }) }

// AddBlob stores a script or an environment under a dated digest.
func (s *Store) AddBlob(digest job.Digest, content []byte) {
	s.gather(func(b *batch) { b.addBlob(digest, content) })
}

func (s *Store) gather(add func(*batch)) {
	s.mu.Lock()
	add(s.pending)
	jobs, size := len(s.pending.jobs), s.pending.size
	s.mu.Unlock()
	if jobs >= waitAt || size >= waitAtSize {
		s.flushOrLog()
	} else if jobs >= flushAt {
		s.wakeWriter()
	}
}

func (s *Store) wakeWriter() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Store) writeBehind() {
	ticker := time.NewTicker(flushEvery)
	defer ticker.Stop()
	for {
		select {
		case <-s.stop:
			return
		case <-s.wake:
		case <-ticker.C:
		}
		s.flushOrLog()
	}
}

func (s *Store) flushOrLog() {
	if err := s.Flush(); err != nil {
		s.log.Error("cannot write the job history; it stays in memory and in the journal", "err", err)
	}
}

// Flush returns once all that was added is on disk.
func (s *Store) Flush() error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	return s.flush()
}

func (s *Store) flush() error { return s.mending(s.flushAsItIs) }

// mending makes a write, on a rebuilt file if this one proves to be damaged.
func (s *Store) mending(write func() error) error {
	if err := s.mend(); err != nil {
		return err
	}
	err := write()
	if !errors.Is(err, errPages) {
		return err
	}
	if err := s.mend(); err != nil {
		return err
	}
	return write()
}

func (s *Store) flushAsItIs() error {
	if err := s.write(); err != nil {
		return err
	}
	s.mu.Lock()
	s.writing, s.pending = s.pending, s.writing
	s.mu.Unlock()
	return s.write()
}

func (s *Store) write() error {
	if s.writing.empty() {
		return nil
	}
	if err := s.update(s.writing.store); err != nil {
		return err
	}
	s.mu.Lock()
	s.writing = newBatch()
	s.mu.Unlock()
	return nil
}

// update writes to the file as it is. The caller holds flushing.
func (s *Store) update(change func(*bbolt.Tx) error) error {
	if err := s.file.Load().update(*s.label.Load(), change); err != nil {
		return fmt.Errorf("cannot write %s: %w", s.path, err)
	}
	return nil
}

// change writes to the file, in its turn.
func (s *Store) change(change func(*bbolt.Tx) error) error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	return s.mending(func() error { return s.update(change) })
}
