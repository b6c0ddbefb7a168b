package mom

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kerf-hpc/kerf/internal/momapi"
)

// highestJob is the highest job number that the host was ever sent, by which a restored server avoids giving one twice.
// Its file is overwritten in place, and is so small that a disk writes all of it or none.
type highestJob struct {
	path   string
	number atomic.Uint64

	writing         sync.Mutex
	written, synced uint64
}

// highestFile is the content of that file.
type highestFile struct {
	Version uint32
	Number  uint64
	Sum     uint32
}

func highestFileOf(number uint64) highestFile {
	return highestFile{Version: storedVersion, Number: number, Sum: crc32.ChecksumIEEE(binary.BigEndian.AppendUint64(nil, number))}
}

func (h *highestJob) load() error {
	data, err := os.ReadFile(h.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var file highestFile
	_, err = binary.Decode(data, binary.BigEndian, &file)
	if err != nil || file != highestFileOf(file.Number) {
		return errDamaged
	}
	h.raise(file.Number)
	h.written, h.synced = file.Number, file.Number
	return nil
}

// raise is called under the MOM's lock, or before it runs.
func (h *highestJob) raise(number uint64) { h.number.Store(max(h.number.Load(), number)) }

// write is enough for a restart of the MOM and for an orderly reboot.
func (h *highestJob) write() error {
	h.writing.Lock()
	defer h.writing.Unlock()
	number := h.number.Load()
	if number == h.written {
		return nil
	}
	file, err := os.OpenFile(h.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(binary.Write(file, binary.BigEndian, highestFileOf(number)), file.Close())
	if err == nil {
		h.written = number
	}
	return err
}

// sync is for a power cut. Only one goroutine calls it.
func (h *highestJob) sync() error {
	number := h.number.Load()
	if number == h.synced {
		return nil
	}
	err := h.write()
	if err != nil {
		return err
	}
	file, err := os.Open(h.path)
	if err != nil {
		return err
	}
	defer file.Close()
	h.synced = number
	return file.Sync()
}

func (m *MOM) recallHighestJob() error {
	m.highest.path = m.spool.State("highest")
	err := m.highest.load()
	if err != nil {
		m.log.Error("cannot read the highest job number that this host has seen; it counts anew", "file", m.highest.path, "cause", err)
		_ = os.Remove(m.highest.path) // if this fails so does the next write, which says so
	}
	return nil
}

// syncHighestJob syncs once a heartbeat at most, and not for each job.
func (m *MOM) syncHighestJob() {
	for ticks := time.Tick(momapi.Heartbeat); m.ctx.Err() == nil; {
		select {
		case <-m.ctx.Done():
		case <-ticks:
		}
		err := m.highest.sync()
		if err != nil {
			m.log.Error("cannot store the highest job number", "cause", err)
		}
	}
}
