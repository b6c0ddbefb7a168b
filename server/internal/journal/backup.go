package journal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/kerf-hpc/kerf/internal/wire"
)

// Backup writes everything that this server has applied, while it goes on serving.
func (j *Journal) Backup(ctx context.Context, w io.Writer) error {
	if known := j.mark.highest.Load(); !j.loaded.Load() || j.applied.Load() < known {
		return errors.New("the server has not loaded all of its journal: try again once it serves")
	}
	snapshot, err := j.newestSnapshot()
	if err != nil {
		return err
	}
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
				err = errors.New("the journal was trimmed during the copy: try again")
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

// loadIncoming turns a backup, or a peer's copy, into this server's own files. It may be cut off and repeated.
func (j *Journal) loadIncoming() error {
	path := folder(j.Dir).incoming()
	copied, err := openArchive(path)
	if err != nil {
		return err
	}
	defer copied.close()
	if err := copied.bulk(j.machine.Import); err != nil {
		return err
	}
	if err := copied.bulk(func(state io.Reader) error { return j.restore(copied.header, state) }); err != nil {
		return err
	}
	if err := copied.frames(j.apply); err != nil {
		return err
	}
	if err := j.snapshotNow(); err != nil {
		return err
	}
	return os.Remove(path)
}

// CheckBackup returns an error unless a file is a whole backup.
func CheckBackup(path string) error {
	backup, err := openArchive(path)
	if err != nil {
		return err
	}
	defer backup.close()
	if !backup.Whole {
		return fmt.Errorf(`%s is a snapshot, which lacks scripts and history: give a file from "kerf backup"`, path)
	}
	return nil
}

// Restore moves a backup into an empty folder. The journal that is next opened there begins with it, on one server.
func Restore(dir, backup string) error { return os.Rename(backup, folder(dir).incoming()) }
