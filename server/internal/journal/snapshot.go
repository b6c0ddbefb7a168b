package journal

import (
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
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

// hasten makes a snapshot due.
func (s *snapshots) hasten() { s.growth.Store(math.MaxInt64 / 2) }

func (s *snapshots) wait() {
	s.writing.Lock()
	defer s.writing.Unlock()
}

// withSnapshot passes on a snapshot whose checksum is right. If that is wrong, or use
// cannot decode it, the error is a harmless fault: the journal reaches back to the one before.
func withSnapshot(path string, use func(*archive) error) error {
	snapshot, err := openArchive(path)
	if err == nil {
		defer snapshot.close()
		err = blame(path, use(snapshot))
	}
	if wrong, ok := errors.AsType[wrongContent](err); ok {
		return &durable.Fault{Path: path, What: wrong.what, Fix: "none is needed, since the server does without it", Harmless: true}
	}
	return err
}

var errNoSnapshot = errors.New("there is no whole snapshot")

// eachSnapshot tries the snapshots, newest first, and notes those whose content is wrong. One that cannot be read
// ends the search: it may be whole, and whatever keeps it from being read will soon harm other files.
func (f folder) eachSnapshot(passed *[]*durable.Fault, use func(*archive) error) error {
	all := series{f.snapshots()}
	for _, sequence := range all.list() {
		err := withSnapshot(all.path(sequence), use)
		fault, _ := errors.AsType[*durable.Fault](err)
		if fault == nil || !fault.Harmless {
			return err
		}
		*passed = append(*passed, fault)
	}
	return errNoSnapshot
}

// setAside keeps a damaged snapshot from counting as one of the two that are kept.
func (j *Journal) setAside(fault *durable.Fault) error {
	aside, err := durable.SetAside(fault.Path)
	if err == nil {
		j.Log.Error("set a damaged snapshot aside", "cause", fault.Seen(), "kept", aside)
	}
	return err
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
	if err := load(); errors.Is(err, ErrReload) {
		return err
	} else if err != nil {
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
	var passed []*durable.Fault
	f := folder(j.Dir)
	err := f.eachSnapshot(&passed, func(snapshot *archive) error {
		j.snapshots.size.Store(snapshot.size)
		return snapshot.state(func(state io.Reader) error { return j.restore(snapshot.header, state) })
	})
	if errors.Is(err, errNoSnapshot) {
		if err := j.checkWithoutSnapshots(passed); err != nil {
			return err
		}
		err = j.restore(header{}, nil)
	}
	for _, fault := range passed {
		if err == nil {
			err = j.setAside(fault)
		}
	}
	return err
}

// checkWithoutSnapshots refuses a lone journal that needs one of the snapshots that could not be loaded.
// They then stay where they are, since the fault may be this program's.
func (j *Journal) checkWithoutSnapshots(passed []*durable.Fault) error {
	m := j.currentMode()
	if len(passed) == 0 || m.Salvage || m.Cluster.Replicated() {
		return nil
	}
	records, found, err := recordsIn(folder(j.Dir).store(m.Generation))
	if err != nil || len(records) > 0 && records[0].sequence == 1 && found.trimmed == 0 {
		return err
	}
	var causes []string
	for _, fault := range passed {
		causes = append(causes, fault.Seen())
	}
	return damaged(j.Dir, errors.New(strings.Join(causes, ", and ")))
}

func (j *Journal) restore(h header, state io.Reader) error {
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
		var oldest uint64
		if err == nil {
			oldest, err = j.dropOutdated()
		}
		if err == nil && oldest > 0 && j.leading.Load() {
			err = j.stream.trim(oldest)
		}
		if err != nil {
			j.Log.Warn("cannot shorten the journal", "error", err)
		}
	}()
}

func (j *Journal) snapshotNow() error {
	j.snapshots.writing.Lock()
	defer j.snapshots.writing.Unlock()
	if err := j.beginSnapshot()(); err != nil {
		return err
	}
	if _, err := j.dropOutdated(); err != nil {
		j.Log.Warn("cannot drop old snapshots", "error", err)
	}
	return nil
}

// dropOutdated keeps two snapshots and the tail since the older, whose sequence it returns, or else 0.
// If that one is not whole it drops nothing, and the next snapshot makes up for that.
func (j *Journal) dropOutdated() (oldest uint64, err error) {
	all := j.snapshots.list()
	if len(all) < keptSnapshots {
		return 0, nil
	}
	oldest = all[keptSnapshots-1]
	if err := withSnapshot(j.snapshots.path(oldest), func(*archive) error { return nil }); err != nil {
		return 0, err
	}
	return oldest, errors.Join(
		j.snapshots.drop(func(last uint64) bool { return last < oldest }),
		j.tail.drop(func(first uint64) bool { return first <= oldest }))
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
		return nil
	}
}
