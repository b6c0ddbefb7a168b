package journal

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/kerf-hpc/kerf/server/internal/broker"
)

// flaky is a list that spoils its state, and asks for a reload, at the first calls of one method.
type flaky struct {
	*list
	method string
	left   atomic.Int32
}

func (f *flaky) around(l *list) Machine {
	f.list = l
	return f
}

func (f *flaky) fail(method string) error {
	if method != f.method || f.left.Add(-1) < 0 {
		return nil
	}
	_ = f.list.Apply([]byte("half of a change"))
	return fmt.Errorf("%s panicked: %w", method, ErrReload)
}

func (f *flaky) Restore(snapshot io.Reader) error {
	if err := f.fail("Restore"); err != nil {
		return err
	}
	return f.list.Restore(snapshot)
}

func (f *flaky) Apply(record []byte) error {
	if err := f.fail("Apply"); err != nil {
		return err
	}
	return f.list.Apply(record)
}

func (f *flaky) Lead(ctx context.Context, epoch uint64, log Log) error {
	if err := f.fail("Lead"); err != nil {
		return err
	}
	return f.list.Lead(ctx, epoch, log)
}

func TestAMachineThatAsksIsLoadedAgain(t *testing.T) {
	t.Parallel()
	records := numbered(25)
	for source, prepare := range map[string]func(*testing.T) string{
		"its own files": func(t *testing.T) string { return written(t, records) },
		"a backup":      func(t *testing.T) string { return restoredFrom(t, records) },
	} {
		for _, method := range []string{"Restore", "Apply", "Lead"} {
			t.Run(method+" from "+source, func(t *testing.T) {
				dir, machine := prepare(t), &flaky{method: method}
				machine.left.Store(3) // more often than there are snapshots to pass over
				before := snapshotFiles(dir)
				n := startWith(t, dir, nil, broker.Cluster{}, machine.around)
				eventually(t, "the journal to lead", func() bool { return n.leads() || len(n.exited) > 0 })
				if !n.leads() {
					t.Fatal(<-n.exited)
				}
				n.mustHold(t, records)
				if machine.left.Load() >= 0 {
					t.Error("the machine did not fail as often as it should")
				}
				if after := snapshotFiles(dir); len(before) > 0 && !slices.Equal(after, before) {
					t.Errorf("snapshots %v have become %v", before, after)
				}
			})
		}
	}
}

// restoredFrom returns a folder in which a backup of some records waits to be loaded.
func restoredFrom(t *testing.T, records []string) string {
	var backup bytes.Buffer
	live := alone(t, t.TempDir())
	live.addAll(t, records)
	must(0, live.Backup(t.Context(), &backup))
	file, dir := filepath.Join(t.TempDir(), "backup"), t.TempDir()
	must(0, os.WriteFile(file, backup.Bytes(), 0o600))
	must(0, Restore(dir, file))
	return dir
}

// bulky is a list whose files fit on the disk only once another file is gone.
type bulky struct {
	*list
	filler string
}

func (b bulky) Import(io.Reader) error {
	if exists(b.filler) {
		return syscall.ENOSPC
	}
	return nil
}

func TestABackupThatDoesNotFitWaitsForRoom(t *testing.T) {
	t.Parallel()
	records, filler := numbered(3), filepath.Join(t.TempDir(), "filler")
	must(0, os.WriteFile(filler, make([]byte, 16*leastToWrite), 0o600))
	n := startWith(t, restoredFrom(t, records), nil, broker.Cluster{}, func(l *list) Machine { return bulky{l, filler} })
	eventually(t, "the journal to say that it lacks room", func() bool { return n.Stalled() != nil })
	must(0, os.Remove(filler))
	eventually(t, "the journal to lead", n.leads)
	n.mustHold(t, records)
	if err := n.Stalled(); err != nil {
		t.Error(err)
	}
}
