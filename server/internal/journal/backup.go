package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// Backup writes everything that this server has applied, while it goes on serving.
func (j *Journal) Backup(ctx context.Context, w io.Writer) error {
	if known := j.mark.highest.Load(); !j.loaded.Load() || j.applied.Load() < known {
		return errors.New("the server has not loaded all of its journal: try again once it serves")
	}
	snapshot, passed := j.snapshotToCopy()
	h, state := header{Whole: true}, section(func(io.Writer) error { return nil })
	if snapshot != nil {
		defer snapshot.close()
		h.Sequence, h.Epoch = snapshot.Sequence, snapshot.Epoch
		state = func(w io.Writer) error {
			return snapshot.frames(func(frame []byte) error { return wire.WriteFrame(w, frame) })
		}
	}
	// The records come last, so that they reach as far as the export does.
	records := func(w io.Writer) error {
		last := j.applied.Load()
		want, err := j.tail.read(h.Sequence+1, last, func(data []byte) error { return wire.WriteFrame(w, data) })
		if err != nil {
			return err
		}
		for ; want <= last; want++ {
			sequence, data, err := j.stream.next(ctx, want)
			if err == nil && sequence != want {
				err = errors.New("the journal was trimmed during the copy, or is damaged")
			}
			if err != nil && ctx.Err() == nil {
				j.snapshots.hasten()
				err = fmt.Errorf("%w; the server will write a new snapshot, so try again shortly", cmp.Or(passed, err))
			}
			if err == nil {
				err = wire.WriteFrame(w, data)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return writeArchive(w, h, bulk(j.machine.Export), state, records)
}

// snapshotToCopy opens the newest snapshot that it can, or returns nil, and says why it passed over the first.
// It leaves all of them as they are.
func (j *Journal) snapshotToCopy() (snapshot *archive, passed error) {
	for _, sequence := range j.snapshots.list() {
		snapshot, err := openArchive(j.snapshots.path(sequence))
		if err == nil {
			return snapshot, passed
		}
		j.Log.Error("a copy passes over a snapshot", "cause", err)
		passed = cmp.Or(passed, err)
	}
	return nil, passed
}

// loadIncoming turns a backup, or a peer's copy, into this server's own files. It may be cut off and repeated.
func (j *Journal) loadIncoming() error {
	path := folder(j.Dir).incoming()
	copied, err := openArchive(path)
	if _, wrong := errors.AsType[wrongContent](err); wrong {
		return fmt.Errorf(`%w; run "kerf restore FILE" again, or if this is one of three servers, remove that file`, err)
	} else if err != nil {
		return err
	}
	defer copied.close()
	if err := copied.bulk(j.machine.Import); err != nil {
		return err
	}
	if err := copied.state(func(state io.Reader) error { return j.restore(copied.header, state) }); err != nil {
		return err
	}
	if err := copied.frames(j.apply); err != nil {
		return err
	}
	if err := j.snapshotNow(); err != nil {
		return err
	}
	j.snapshots.hasten() // so that there are two, as soon as there is another record
	return os.Remove(path)
}

// CheckBackup returns an error unless a file is a whole backup.
func CheckBackup(path string) error {
	backup, err := openBackup(path)
	if err == nil {
		backup.close()
	}
	return err
}

// CheckRoom returns an error unless a folder's disk can hold a copy of a backup, and then what is unpacked from that.
// A server that runs out of room in between has left its old store, and cannot serve.
func CheckRoom(dir, backup string) error {
	info, err := os.Stat(backup)
	if err != nil {
		return err
	}
	free, ballast := (&disk{dir: dir}).space()
	if need := 2*info.Size() + ballast; free < need {
		return fmt.Errorf("a restore needs %d MiB beside the present store, and %s has %d MiB free: make room, and run this again", need>>20+1, dir, free>>20)
	}
	return nil
}

func openBackup(path string) (*archive, error) {
	if durable.Missing(path) {
		return nil, fmt.Errorf(`there is no file %s: give one from "kerf backup"`, path)
	}
	backup, err := openArchive(path)
	if err == nil && !backup.Whole {
		backup.close()
		return nil, fmt.Errorf(`%s is a snapshot, which lacks scripts and history: give a file from "kerf backup"`, path)
	}
	return backup, err
}

// IsArchive reports whether a file begins as a backup or a snapshot does.
func IsArchive(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return readMagic(file) == nil
}

// ReadBackup passes on a backup's export, unless that function is nil, and then gives a reader its state.
func ReadBackup(path string, export func(io.Reader) error, reader Reader) error {
	err := readBackup(path, export, reader)
	for errors.Is(err, ErrReload) {
		err = readBackup(path, nil, reader)
	}
	return err
}

func readBackup(path string, export func(io.Reader) error, reader Reader) error {
	backup, err := openBackup(path)
	if err != nil {
		return err
	}
	defer backup.close()
	if export == nil {
		export = skimmer{}.Restore
	}
	if err := backup.bulk(export); err != nil {
		return err
	}
	if err := backup.state(reader.Restore); err != nil {
		return blame(path, err)
	}
	return blame(path, backup.frames(func(data []byte) error { return applyRecord(reader, data) }))
}

// ExportIn returns the machine's export, which comes first in a backup, while that is still being written.
func ExportIn(backup io.Reader) (io.Reader, error) {
	if err := readMagic(backup); err != nil {
		return nil, err
	}
	_, err := wire.ReadFrame(backup) // the header
	return &unframer{r: backup}, err
}

// Restore moves a backup into an empty folder. The journal that is next opened there begins with it, on one server.
func Restore(dir, backup string) error { return durable.Rename(backup, folder(dir).incoming()) }
