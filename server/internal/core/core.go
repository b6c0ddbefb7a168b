// Package core runs the state machine: it keeps the files beside the journal and, while
// it leads, answers commands and steers the hosts.
package core

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/ahead"
	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
	"github.com/kerf-hpc/kerf/server/internal/history"
	"github.com/kerf-hpc/kerf/server/internal/members"
	"github.com/kerf-hpc/kerf/server/internal/state"
	"github.com/kerf-hpc/kerf/vnode"
)

// Options say where a Core lives, and what a new cluster starts with.
type Options struct {
	Dir       string
	Name      string // of a new cluster
	Qmgr      string // applied to a new cluster
	Conn      *nats.Conn
	Host      string // this server's name on the bus
	Owner     string // who ran "kerf up"; "" for a real cluster
	Log       *slog.Logger
	Level     *slog.LevelVar
	Hosts     []vnode.Host // known before their MOMs report
	OnMembers func(members.Registry)
}

// Core implements journal.Machine.
type Core struct {
	options  Options
	log      *slog.Logger
	handlers map[string]handler
	state    *state.State
	now      func() time.Time
	publish  func(subject string, data []byte) error

	// Any goroutine may read these, which follow what is committed.
	config   atomic.Pointer[state.Config]
	registry atomic.Pointer[members.Registry]

	files     sync.RWMutex // held for writing only while Import replaces them
	history   *history.Store
	books     *accounting.Log
	booksBusy sync.Mutex // keeps an Export from seeing half a write
	sweptAt   atomic.Int64

	stopping  atomic.Bool
	terms     sync.Mutex
	leader    *leader       // nil unless this server leads
	newLeader chan struct{} // closed when it begins to
}

// record is one entry of the journal.
type record struct {
	Version int           `cbor:"1,keyasint,omitempty"`
	Events  []state.Event `cbor:"2,keyasint,omitempty"`
}

const (
	historyFile   = "state/history.db"
	accountingDir = "accounting"
)

// New opens the files in options.Dir. The journal then calls Restore.
func New(options Options) (*Core, error) {
	c := &Core{options: options, log: options.Log, handlers: handlers(), newLeader: make(chan struct{})}
	c.now, c.publish = time.Now, options.Conn.Publish
	if err := c.open(); err != nil {
		return nil, err
	}
	c.registry.Store(&members.Registry{})
	return c, nil
}

// Check reports what is wrong with a new cluster's settings, without making it.
func Check(name, qmgr string, hosts []vnode.Host) error {
	_, err := state.New().Found(time.Now().Unix(), name, qmgr, hosts)
	return err
}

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
	return nil
}

// Close writes what is pending.
func (c *Core) Close() error { return errors.Join(c.history.Close(), c.books.Close()) }

// Restore implements journal.Machine.
func (c *Core) Restore(snapshot io.Reader) (err error) {
	c.state = nil // so that two large states are never held at once
	if snapshot == nil {
		c.state = state.New()
	} else if c.state, err = load(snapshot); err != nil {
		return err
	}
	c.state.Past = c.past
	c.keep(state.Outbox{Members: true})
	return nil
}

func load(snapshot io.Reader) (*state.State, error) {
	stored, err := state.Open(snapshot)
	if err != nil {
		return nil, err
	}
	return stored.Load(ahead.Of(5, stored.Jobs))
}

func (c *Core) past(id job.ID) *job.Job {
	j, err := c.history.Job(id)
	if err != nil {
		c.log.Error("cannot read the job history", "job", id, "err", err)
	}
	return j
}

// Apply implements journal.Machine.
func (c *Core) Apply(data []byte) error {
	var entry record
	if err := wire.Unpack(data, &entry); err != nil {
		return fmt.Errorf("a record of the journal cannot be read: %w", err)
	}
	if entry.Version > state.Version {
		return durable.Newer("the journal", entry.Version, state.Version)
	}
	c.state.Replay(entry.Version, entry.Events)
	c.keep(c.state.Drain())
	return nil
}

// keep does what every server does once events are committed, whether it leads or follows.
func (c *Core) keep(out state.Outbox) {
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
	if config := c.state.Config(); c.config.Swap(config) != config && c.options.Level != nil {
		c.options.Level.Set(config.LogLevel())
	}
	if out.Members {
		registry := c.state.Members().Clone()
		c.registry.Store(&registry)
		if c.options.OnMembers != nil {
			c.options.OnMembers(registry)
		}
	}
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
	snapshot, now, config := c.state.Snapshot(), c.state.Time(), c.state.Config()
	return func(w io.Writer) error {
		c.files.RLock()
		defer c.files.RUnlock()
		if err := errors.Join(c.history.Flush(), c.books.Sync()); err != nil {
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
