package journal

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/server/internal/broker"
)

// folder names a journal's files.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }
func (f folder) mode() string            { return f.path("journal.json") }
func (f folder) mark() string            { return f.path("journal.mark") }
func (f folder) snapshots() string       { return f.path("snapshots") }
func (f folder) tail() string            { return f.path("tail") }
func (f folder) incoming() string        { return f.path("incoming") }
func (f folder) store(generation int) string {
	return filepath.Join(f.path("journal"), strconv.Itoa(generation))
}

const modeFormat = 1

// mode says how NATS must be started on the store. It lies outside the store,
// because NATS deletes a stream that it finds in the wrong mode.
type mode struct {
	Generation int            `json:"generation"`
	Cluster    broker.Cluster `json:"cluster"`
	// Seed says that the stream is still to be made. A stream that is missing otherwise has been lost.
	Seed    bool `json:"seed,omitempty"`
	Salvage bool `json:"salvage,omitempty"`
}

func (f folder) loadMode() (mode, error) { return durable.Load[mode](f.mode(), modeFormat) }
func (f folder) saveMode(m mode) error   { return durable.Save(f.mode(), modeFormat, m) }

// findMode returns the stored mode. If that is lost it returns a harmless fault, and the mode that the store shows.
func (f folder) findMode() (mode, *durable.Fault, error) {
	m, err := f.loadMode()
	fault := &durable.Fault{Path: f.mode(), What: "is damaged"}
	if errors.Is(err, fs.ErrNotExist) {
		fault.What = "is gone"
	} else if !errors.Is(err, durable.ErrDamaged) {
		return m, nil, err
	}
	m = mode{Generation: f.newestGeneration()}
	switch store := f.store(m.Generation); {
	case isReplica(store):
		fault.Fix = replaceFix
		return m, nil, fault
	case !exists(streamDir(store)):
		return m, nil, damaged(string(f), errors.New(fault.Seen()))
	}
	fault.Fix, fault.Harmless = "none is needed, since the next start writes it again", true
	return m, fault, nil
}

// isReplica reports whether NATS has run in a cluster on a store, and so has left its Raft logs there.
func isReplica(store string) bool { return exists(filepath.Join(store, "jetstream", "$SYS", "_js_")) }

func (f folder) openMode(join broker.Cluster, log *slog.Logger) (mode, error) {
	if !f.begun() {
		m := mode{Generation: 1, Cluster: join, Seed: !join.Replicated()}
		return m, f.saveMode(m)
	}
	m, fault, err := f.findMode()
	if fault == nil {
		return m, err
	}
	log.Error("writing a file of the journal again", "cause", fault.Seen())
	if exists(f.mode()) {
		if _, err := durable.SetAside(f.mode()); err != nil {
			return m, err
		}
	}
	return m, f.saveMode(m)
}

// IsReplica reports whether a folder's journal is known to be one of three.
func IsReplica(dir string) bool {
	m, err := folder(dir).loadMode()
	if err != nil {
		return isReplica(folder(dir).store(folder(dir).newestGeneration()))
	}
	return m.Cluster.Replicated()
}

// Arriving reports whether a folder has a backup or a peer's copy that its journal is yet to load.
func Arriving(dir string) bool { return exists(folder(dir).incoming()) }

// begun reports whether anything is left of a journal.
func (f folder) begun() bool {
	return exists(f.mode()) || exists(f.mark()) || exists(filepath.Dir(f.store(1))) || len(series{f.snapshots()}.list()) > 0
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Exists reports whether a folder holds a journal, or a backup that is to become one.
func Exists(dir string) bool {
	f := folder(dir)
	return f.begun() || exists(f.incoming())
}

// mark is the highest sequence known to be committed. A log that ends below it has lost its tail.
// It is not synced: after a power cut it may be too low, which is safe, and never too high.
type mark struct {
	file    *os.File
	highest atomic.Uint64
}

func (m *mark) open(path string) (err error) {
	if m.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return durable.Unreadable(path, err)
	}
	highest, _ := readMark(path)
	m.highest.Store(highest)
	return nil
}

// readMark returns 0 for a mark that is not whole.
func readMark(path string) (highest uint64, whole bool) {
	data, _ := os.ReadFile(path)
	if len(data) < 12 || crc32.ChecksumIEEE(data[:8]) != binary.BigEndian.Uint32(data[8:]) {
		return 0, false
	}
	return binary.BigEndian.Uint64(data), true
}

func (m *mark) raise(sequence uint64) {
	if sequence > m.highest.Load() {
		_ = m.write(sequence) // too low is safe
	}
}

func (m *mark) lower(sequence uint64) error { return errors.Join(m.write(sequence), m.file.Sync()) }

func (m *mark) write(sequence uint64) error {
	m.highest.Store(sequence)
	data := binary.BigEndian.AppendUint64(make([]byte, 0, 12), sequence)
	_, err := m.file.WriteAt(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), 0)
	return err
}
