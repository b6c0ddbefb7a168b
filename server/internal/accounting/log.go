package accounting

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/kerf-hpc/kerf/internal/durable"
)

// flushAt bounds the memory of a long replay.
const flushAt = 1 << 20

// Log writes each record exactly once, however often it is replayed. It is safe for concurrent use.
//
// The logs stay pure PBS, with no serial numbers in them. A bookmark beside them says which serial
// ends at which byte of one day's file, and all later records go to that file until it is moved.
// So after a crash, counting the whole lines past the bookmark gives the last record written.
// Where the bookmark is lost or does not fit, the logs are searched for each record that is replayed.
type Log struct {
	dir    string
	opened int64
	// Found is the damage that Open met and went on from.
	Found []*durable.Fault

	mutex   sync.Mutex
	last    uint64   // of the records accepted
	pending []*batch // accepted, and not yet in a file
	spare   []byte   // the buffer of a batch that has been written
	file    *os.File // that of at.Day, or nil
	at      bookmark // the end of file, when no batch is half written
	gpus    gpuLedger
	search  *search // nil while last can be trusted
	atOpen  uint64  // last, as Open found it
}

// batch is records with consecutive serials for one day's file.
type batch struct {
	day         string
	first, last uint64
	unwritten   []byte
}

// Open recovers the logs in dir. It keeps files of its own in the folder of that name plus "-ledger".
func Open(dir string) (*Log, error) {
	dir = filepath.Clean(dir)
	for _, folder := range []string{dir, ledgerDir(dir)} {
		if err := os.MkdirAll(folder, 0o750); err != nil {
			return nil, durable.Unreadable(folder, err)
		}
	}
	l := &Log{dir: dir, opened: time.Now().Unix(), gpus: gpuLedger{dir: ledgerDir(dir)}}
	if err := l.findEnd(); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Log) findEnd() error {
	at, err := loadBookmark(l.dir)
	if fault, ok := errors.AsType[*durable.Fault](err); ok && fault.Harmless {
		l.Found = append(l.Found, fault)
		_, err = durable.SetAside(fault.Path)
	}
	switch {
	case err != nil:
		return err
	case at.Day == "":
		l.search = newSearch(l.dir)
		return nil
	case at.isCut(l.dir):
		l.Found = append(l.Found, &durable.Fault{Path: filepath.Join(l.dir, at.Day), What: wasCut, Fix: fix})
		l.search = newSearch(l.dir)
		l.search.trusted, l.search.doubted = at.Serial, at.Day
		return at.noteCut(l.dir)
	}
	l.at, err = recoverEnd(l.dir, at)
	l.last, l.atOpen = l.at.Serial, l.at.Serial
	return err
}

func ledgerDir(dir string) string { return filepath.Clean(dir) + "-ledger" }

// Write accepts a record, unless it has been written before.
func (l *Log) Write(record Record) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	// A new record with an old serial shows that the journal has gone back, as it does in a salvage.
	if record.Serial <= l.atOpen && record.Time >= l.opened {
		l.search, l.last, l.atOpen = newSearch(l.dir), record.Serial-1, 0
	}
	if record.Serial <= l.last {
		return
	}
	var buf [len(dayLayout)]byte
	day := time.Unix(record.Time, 0).AppendFormat(buf[:0], dayLayout)
	if l.search != nil && l.search.finds(record, string(day)) {
		l.last = record.Serial
		return
	}
	if record.Time > l.opened {
		l.search = nil // nothing later than this can have been written before
	}
	if n := len(l.pending); n == 0 || l.pending[n-1].day != string(day) || record.Serial != l.pending[n-1].last+1 {
		l.pending = append(l.pending, &batch{day: string(day), first: record.Serial, unwritten: l.spare})
		l.spare = nil
	}
	open := l.pending[len(l.pending)-1]
	before := len(open.unwritten)
	open.unwritten = record.appendTo(open.unwritten)
	open.last, l.last = record.Serial, record.Serial
	if before/flushAt != len(open.unwritten)/flushAt {
		_ = l.flush() // what fails stays pending, for Flush to report
	}
}

// Flush makes the records visible to readers. Those that it cannot write are kept for the next call.
func (l *Log) Flush() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.flush()
}

func (l *Log) flush() error {
	if len(l.pending) > 0 {
		if err := l.noticeLoss(); err != nil {
			return fmt.Errorf("accounting: %w", err)
		}
	}
	for len(l.pending) > 0 {
		next := l.pending[0]
		// Serials jump on a server that has caught up from another's snapshot.
		if l.file == nil || next.day != l.at.Day || next.first != l.at.Serial+1 {
			if err := l.turnTo(next.day, next.first-1); err != nil {
				return fmt.Errorf("accounting: %w", err)
			}
		}
		n, err := l.file.Write(next.unwritten)
		l.at.Offset += int64(n)
		if err != nil {
			next.unwritten = next.unwritten[n:]
			return fmt.Errorf("accounting: %w", err)
		}
		if cap(next.unwritten) <= 2*flushAt {
			l.spare = next.unwritten[:0]
		}
		l.at.Serial, l.pending = next.last, l.pending[1:]
	}
	return nil
}

// turnTo makes a day's file the one that records after serial go to.
func (l *Log) turnTo(day string, serial uint64) error {
	if err := l.closeFile(); err != nil {
		return err
	}
	file, err := openLines(filepath.Join(l.dir, day))
	if err != nil {
		return err
	}
	at := bookmark{Day: day, Serial: serial}
	if err := errors.Join(syncPath(l.dir), at.saveAtEnd(l.dir, file)); err != nil {
		file.Close()
		return err
	}
	l.file, l.at = file, at
	return nil
}

// noticeLoss lets go of a file that has been cut short, or moved or removed, under the running server.
func (l *Log) noticeLoss() error {
	if l.file == nil {
		return nil
	}
	there, _ := os.Stat(filepath.Join(l.dir, l.at.Day))
	own, _ := l.file.Stat()
	if os.SameFile(there, own) && there.Size() >= l.at.Offset {
		return nil
	}
	var err error
	if l.at.isCut(l.dir) {
		err = l.at.noteCut(l.dir)
	} else {
		err = l.at.saveAtEnd(l.dir, l.file) // the site has archived the day
	}
	if err != nil {
		return err
	}
	return l.closeFile()
}

func (l *Log) closeFile() error {
	if l.file == nil {
		return nil
	}
	if err := l.file.Sync(); err != nil {
		return err
	}
	file := l.file
	l.file = nil
	return file.Close()
}

// Sync makes all records durable. A snapshot may replace the journal only after it succeeds.
func (l *Log) Sync() error {
	l.mutex.Lock()
	file := l.file
	l.mutex.Unlock()
	// The slow part is done without the lock, so that writers wait only for what came in meanwhile.
	if file != nil {
		if err := file.Sync(); err != nil && !errors.Is(err, os.ErrClosed) {
			return fmt.Errorf("accounting: %w", err)
		}
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if err := errors.Join(l.noticeLoss(), l.flush()); err != nil || l.file == nil {
		return err
	}
	return l.at.saveAtEnd(l.dir, l.file)
}

// Close writes what is left.
func (l *Log) Close() error {
	err := errors.Join(l.Sync(), l.FlushGPUs())
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return errors.Join(err, l.closeFile())
}

// Last returns the serial number of the last record that was written.
func (l *Log) Last() uint64 {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.last
}
