// Package history keeps on disk what the server need not hold in memory: jobs that are over, scripts and environments.
//
// Writes are gathered and made in the background. That loses nothing, since the journal
// holds them until a snapshot, and a snapshot waits for Flush.
package history

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/wire"
)

const (
	version = 1

	flushEvery = 2 * time.Second
	flushAt    = 4096     // pending jobs that are worth a write at once
	waitAt     = 65536    // pending jobs at which writers wait for the disk
	waitAtSize = 64 << 20 // likewise, bytes of pending blobs
)

var (
	metaBucket     = []byte("meta")
	jobsBucket     = []byte("jobs")     // id: a job or an array
	elementsBucket = []byte("elements") // id: an element of an array
	byUserBucket   = []byte("by-user")  // user, 0, id
	byEndBucket    = []byte("by-end")   // time, id
	blobsBucket    = []byte("blobs")    // digest: content
	usedBucket     = []byte("used")     // digest: the end of its last job, if that is long after its date

	versionKey = []byte("version")
)

// Store is safe for concurrent use.
type Store struct {
	db   *bbolt.DB
	log  *slog.Logger
	wake chan struct{}
	stop chan struct{}
	done sync.WaitGroup

	flushing sync.Mutex
	mu       sync.Mutex
	pending  *batch // being gathered
	writing  *batch // being written, or left by a write that failed
}

type batch struct {
	jobs  map[job.ID]*job.Job // nil for one that is erased
	blobs map[job.Digest][]byte
	size  int
}

func newBatch() *batch { return &batch{jobs: map[job.ID]*job.Job{}, blobs: map[job.Digest][]byte{}} }

func (b *batch) empty() bool { return len(b.jobs)+len(b.blobs) == 0 }

// Open opens or creates the store in one file.
func Open(path string, log *slog.Logger) (*Store, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: 5 * time.Second, FreelistType: bbolt.FreelistMapType})
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	if err := prepare(db); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), db.Close())
	}
	s := &Store{db: db, log: log, wake: make(chan struct{}, 1), stop: make(chan struct{}), pending: newBatch(), writing: newBatch()}
	s.done.Go(s.writeBehind)
	return s, nil
}

func prepare(db *bbolt.DB) error {
	found := 0
	err := db.View(func(tx *bbolt.Tx) error {
		if meta := tx.Bucket(metaBucket); meta != nil {
			return wire.Decode(meta.Get(versionKey), &found)
		}
		return nil
	})
	switch {
	case err != nil || found == version:
		return err
	case found > version:
		return durable.Newer("the job history", found, version)
	}
	return db.Update(func(tx *bbolt.Tx) error {
		for _, name := range [][]byte{metaBucket, jobsBucket, elementsBucket, byUserBucket, byEndBucket, blobsBucket, usedBucket} {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return tx.Bucket(metaBucket).Put(versionKey, wire.Encode(version))
	})
}

// Close writes what is pending.
func (s *Store) Close() error {
	close(s.stop)
	s.done.Wait()
	return errors.Join(s.Flush(), s.db.Close())
}

// Add stores jobs that are over. To add one twice does no harm.
func (s *Store) Add(jobs ...*job.Job) {
	s.gather(func(b *batch) {
		for _, j := range jobs {
			b.jobs[j.ID] = j
		}
	})
}

// Erase forgets a job, or an array with its elements.
func (s *Store) Erase(id job.ID) { s.gather(func(b *batch) { b.jobs[id] = nil }) }

// AddBlob stores a script or an environment under a dated digest.
func (s *Store) AddBlob(digest job.Digest, content []byte) {
	s.gather(func(b *batch) {
		b.blobs[digest] = content
		b.size += len(content)
	})
}

func (s *Store) gather(add func(*batch)) {
	s.mu.Lock()
	add(s.pending)
	jobs, size := len(s.pending.jobs), s.pending.size
	s.mu.Unlock()
	if jobs >= waitAt || size >= waitAtSize {
		s.flushOrLog()
	} else if jobs >= flushAt {
		select {
		case s.wake <- struct{}{}:
		default:
		}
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
	if err := s.db.Update(s.writing.store); err != nil {
		return err
	}
	s.mu.Lock()
	s.writing = newBatch()
	s.mu.Unlock()
	return nil
}

// Copy gives use the size and content of a consistent copy of the store's file.
func (s *Store) Copy(use func(size int64, content io.WriterTo) error) error {
	if err := s.Flush(); err != nil {
		return err
	}
	return s.db.View(func(tx *bbolt.Tx) error { return use(tx.Size(), tx) })
}

const keySize = 12

// key sorts as job.ID.Compare does.
func key(id job.ID) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(make([]byte, 0, keySize), id.Seq), uint32(id.Index-job.WholeArray))
}

func userPrefix(user string) []byte { return append([]byte(user), 0) }

func timeKey(unix int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(unix)) }

func bucketOf(tx *bbolt.Tx, id job.ID) *bbolt.Bucket {
	if id.IsSubjob() {
		return tx.Bucket(elementsBucket)
	}
	return tx.Bucket(jobsBucket)
}
