package core

import (
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
	"github.com/kerf-hpc/kerf/server/internal/history"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

const (
	historyFile   = "state/history.db"
	accountingDir = "accounting"
)

// HistoryPath returns where a server's folder has its job history.
func HistoryPath(dir string) string { return filepath.Join(dir, historyFile) }

// AccountingPath returns where a server's folder has its accounting logs.
func AccountingPath(dir string) string { return filepath.Join(dir, accountingDir) }

func (c *Core) path(name string) string { return filepath.Join(c.options.Dir, name) }

func (c *Core) open() (err error) {
	if err := os.MkdirAll(filepath.Dir(c.path(historyFile)), 0o700); err != nil {
		return err
	}
	if c.history, err = history.Open(c.path(historyFile), c.log); err != nil {
		return err
	}
	if c.books, err = accounting.Open(c.path(accountingDir)); err != nil {
		return errors.Join(err, c.history.Close())
	}
	for _, fault := range c.books.Found {
		c.log.Error("the accounting log is damaged", "err", fault)
	}
	return nil
}

// Close writes what is pending.
func (c *Core) Close() error { return errors.Join(c.history.Close(), c.books.Close()) }

func (c *Core) past(id job.ID) *job.Job {
	j, _ := c.history.Job(id) // which logs any damage
	return j
}

// checkFiles compares the files with a state that has just been loaded.
func (c *Core) checkFiles() {
	progress := c.state.Progress()
	c.history.Expect(progress.Serial, progress.LastSeq)
}

// despiteDamage lets a listing go on past damage to the history, and tells of that once on a page.
func (ls *listing) despiteDamage(err error) error {
	if !history.IsDamage(err) {
		return err
	}
	told := slices.ContainsFunc(ls.page.Errors, func(e *api.Error) bool { return e.Text == err.Error() })
	if !told {
		ls.page.Errors = append(ls.page.Errors, &api.Error{Code: api.Internal, Text: err.Error()})
	}
	return nil
}

func (c *Core) account(records []accounting.Record) {
	c.booksBusy.Lock()
	defer c.booksBusy.Unlock()
	for _, record := range records {
		c.books.Write(record)
	}
	if err := c.books.Flush(); err != nil {
		c.log.Error("cannot write the accounting log; its records are kept until it can", "err", err)
	}
}

// Snapshot implements journal.Machine.
func (c *Core) Snapshot() func(io.Writer) error {
	snapshot, now, config, serial := c.state.Snapshot(), c.state.Time(), c.state.Config(), c.state.Progress().Serial
	return func(w io.Writer) error {
		c.files.RLock()
		defer c.files.RUnlock()
		if err := errors.Join(c.history.Cover(serial), c.books.Sync()); err != nil {
			return err
		}
		c.sweep(now, config, snapshot.Jobs)
		return snapshot.Write(w)
	}
}

const (
	hour = 3600
	// Without history, a finished job is kept only for those who wait for it or depend on it.
	shortHistory = 600
)

func retention(config *state.Config) int64 {
	if !config.Server.History {
		return shortHistory
	}
	return config.Server.HistoryDuration
}

// sweep drops old history, and the scripts and environments that nothing needs.
func (c *Core) sweep(now int64, config *state.Config, live iter.Seq[*job.Job]) {
	if now-c.sweptAt.Load() < hour {
		return
	}
	c.sweptAt.Store(now)
	oldest := max(now-retention(config), 0)
	if err := errors.Join(c.history.Expire(oldest), c.history.Sweep(oldest, live)); err != nil {
		c.log.Error("cannot trim the job history", "err", err)
	}
}

// store writes what committed events have left for history and the accounting log.
func (c *Core) store(out state.Outbox) {
	for _, blob := range out.Blobs {
		c.history.AddBlob(blob.Digest, blob.Content)
	}
	if len(out.Finished) > 0 {
		c.history.Add(out.Finished...)
	}
	for _, id := range out.Erased {
		c.history.Erase(id)
	}
	if len(out.Records) > 0 {
		c.account(out.Records)
	}
}
