package journal

import (
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/kerf-hpc/kerf/internal/durable"
)

const (
	// keptSnapshots is two, so that a damaged snapshot loses nothing: the log reaches back to the older.
	keptSnapshots = 2
	// recordCost is what a record adds to the log beside its payload, in bytes of disk and of replay time.
	recordCost = 128
)

// snapshots is the folder of snapshots, each named by the last sequence in it.
type snapshots struct {
	series
	size    atomic.Int64 // of the newest
	growth  atomic.Int64 // of the log since then
	writing sync.Mutex
}

func (s *snapshots) grew(payload int) { s.growth.Add(int64(payload) + recordCost) }

func (s *snapshots) wait() {
	s.writing.Lock()
	defer s.writing.Unlock()
}

// newestSnapshot opens the newest one that is whole. It returns nil if there is none.
func (j *Journal) newestSnapshot() (*archive, error) {
	for _, sequence := range j.snapshots.list() {
		path := j.snapshots.path(sequence)
		snapshot, err := openArchive(path)
		if err == nil || errors.Is(err, durable.ErrNewer) {
			return snapshot, err
		}
		// Set aside, so that it does not count as one of the two that are kept.
		j.Log.Warn("passing over a snapshot", "cause", err)
		_ = os.Rename(path, filepath.Join(j.snapshots.dir, "damaged"))
	}
	return nil, nil
}

// load gives the machine the newest state that is on disk.
func (j *Journal) load() error {
	j.snapshots.wait()
	drafts, _ := filepath.Glob(filepath.Join(j.snapshots.dir, "*.part"))
	for _, draft := range drafts {
		os.Remove(draft)
	}
	load := j.loadSnapshot
	if exists(folder(j.Dir).incoming()) {
		load = j.loadIncoming
	}
	if err := load(); err != nil {
		return refusal{err}
	}
	j.tail.cut()
	if _, err := j.tail.read(j.applied.Load()+1, math.MaxUint64, j.apply); err != nil {
		return err
	}
	j.loaded.Store(true)
	return nil
}

func (j *Journal) loadSnapshot() error {
	snapshot, err := j.newestSnapshot()
	if err != nil {
		return err
	}
	if snapshot == nil {
		return j.restore(header{}, nil)
	}
	defer snapshot.close()
	j.snapshots.size.Store(snapshot.size)
	return snapshot.bulk(func(state io.Reader) error { return j.restore(snapshot.header, state) })
}

func (j *Journal) restore(h header, state io.Reader) error {
	if h.Sequence == 0 {
		state = nil
	}
	j.applied.Store(h.Sequence)
	j.epoch.Store(h.Epoch)
	j.snapshots.growth.Store(0)
	return j.machine.Restore(state)
}

// snapshotIfDue begins a snapshot once the log has grown by a third of the size of the last one,
// so that snapshots cost a fixed share of all writing, and a restart spends less on the log than on the snapshot.
func (j *Journal) snapshotIfDue() {
	s := &j.snapshots
	if s.growth.Load() < max(j.SnapshotBytes, s.size.Load()/3) || !s.writing.TryLock() {
		return
	}
	write := j.beginSnapshot()
	go func() {
		defer s.writing.Unlock()
		err := write()
		if kept := s.list(); err == nil && len(kept) == keptSnapshots && j.leading.Load() {
			err = j.stream.trim(kept[keptSnapshots-1])
		}
		if err != nil {
			j.Log.Warn("cannot shorten the journal", "error", err)
		}
	}()
}

func (j *Journal) snapshotNow() error {
	j.snapshots.writing.Lock()
	defer j.snapshots.writing.Unlock()
	return j.beginSnapshot()()
}

// beginSnapshot takes the machine's state, and returns what writes it.
func (j *Journal) beginSnapshot() func() error {
	s := &j.snapshots
	s.growth.Store(0)
	j.tail.cut()
	h, state := header{Sequence: j.applied.Load(), Epoch: j.epoch.Load()}, j.machine.Snapshot()
	return func() error {
		path := s.path(h.Sequence)
		if err := durable.Write(path, func(w io.Writer) error { return writeArchive(w, h, bulk(state)) }); err != nil {
			return err
		}
		if info, err := os.Stat(path); err == nil {
			s.size.Store(info.Size())
		}
		all := s.list()
		if len(all) < keptSnapshots {
			return nil
		}
		oldest := all[keptSnapshots-1]
		return errors.Join(s.drop(func(last uint64) bool { return last < oldest }), j.tail.drop(func(first uint64) bool { return first <= oldest }))
	}
}
