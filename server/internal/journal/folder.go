package journal

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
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

func (f folder) openMode(join broker.Cluster) (mode, error) {
	m, err := f.loadMode()
	if err == nil || errors.Is(err, durable.ErrNewer) {
		return m, err
	}
	if !errors.Is(err, fs.ErrNotExist) || exists(f.mark()) {
		return m, damaged(string(f), err)
	}
	m = mode{Generation: 1, Cluster: join, Seed: !join.Replicated()}
	return m, f.saveMode(m)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Exists reports whether a folder holds a journal, or a backup that is to become one.
func Exists(dir string) bool {
	f := folder(dir)
	return exists(f.mode()) || exists(f.mark()) || exists(f.incoming())
}

// mark is the highest sequence known to be committed. A log that ends below it has lost its tail.
// It is not synced: after a power cut it may be too low, which is safe, and never too high.
type mark struct {
	file    *os.File
	highest atomic.Uint64
}

func (m *mark) open(path string) (err error) {
	if m.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	var data [12]byte
	if _, err := io.ReadFull(m.file, data[:]); err == nil && crc32.ChecksumIEEE(data[:8]) == binary.BigEndian.Uint32(data[8:]) {
		m.highest.Store(binary.BigEndian.Uint64(data[:]))
	}
	return nil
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
