// Package core runs the state machine: it keeps the files beside the journal and, while
// it leads, answers commands and steers the hosts.
package core

import (
	"fmt"
	"io"
	"log/slog"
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
	// After a restore, RestoredAt is its time, and HighestJob the last job number that the folder had seen.
	// Both may be given again at later starts.
	RestoredAt int64
	HighestJob uint64
	FormerLogs []string // folders of accounting logs that restores have set aside
}

// Core implements journal.Machine.
type Core struct {
	options  Options
	log      *slog.Logger
	handlers map[string]handler
	state    *state.State
	now      func() time.Time
	publish  func(subject string, data []byte) error

	// These outlive the state, which is loaded again after a panic.
	suspects state.Suspects
	resting  map[string]int64 // until when each source of tasks is ignored

	// Any goroutine may read these, which follow what is committed.
	config   atomic.Pointer[state.Config]
	registry atomic.Pointer[members.Registry]
	format   atomic.Int64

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

// New opens the files in options.Dir. The journal then calls Restore.
func New(options Options) (*Core, error) {
	c := &Core{options: options, log: options.Log, handlers: handlers(), newLeader: make(chan struct{})}
	c.suspects, c.resting = state.Suspects{}, map[string]int64{}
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

// Restore implements journal.Machine.
func (c *Core) Restore(snapshot io.Reader) error {
	c.state = nil // so that two large states are never held at once
	return c.folding(func() (err error) {
		c.state, err = load(snapshot, c.suspects)
		if err != nil {
			return err
		}
		c.state.Past = func(id job.ID) (*job.Job, error) { return c.history.Job(id) } // Import replaces c.history
		c.checkFiles()
		c.keep(state.Outbox{Members: true, Finished: c.state.Drain().Finished})
		return nil
	})
}

func load(snapshot io.Reader, suspects state.Suspects) (*state.State, error) {
	if snapshot == nil {
		empty := state.New()
		empty.Suspects = suspects
		return empty, nil
	}
	stored, err := state.Open(snapshot)
	if err != nil {
		return nil, err
	}
	stored.Suspects = suspects
	return stored.Load(ahead.Of(5, stored.Jobs))
}

// Apply implements journal.Machine.
func (c *Core) Apply(data []byte) error {
	entry, err := readRecord(data)
	if err != nil {
		return err
	}
	return c.folding(func() error {
		c.state.Replay(entry.Version, entry.Events)
		c.keep(c.state.Drain())
		return nil
	})
}

// readRecord refuses a record that it does not wholly understand. To pass over a part would give this server another state.
func readRecord(data []byte) (entry record, err error) {
	err = wire.UnpackStrictly(data, &entry)
	switch {
	case entry.Version > state.Version:
		return entry, durable.Newer("the journal", entry.Version, state.Version)
	case err != nil:
		return entry, fmt.Errorf("it holds an event that this version of Kerf does not know (%w); upgrade this server", err)
	}
	return entry, nil
}

// Format returns the format of the committed state. It is below state.Version until every server has been upgraded.
func (c *Core) Format() int { return int(c.format.Load()) }

// keep does what every server does once events are committed, whether it leads or follows.
func (c *Core) keep(out state.Outbox) {
	c.store(out)
	c.format.Store(int64(c.state.Format()))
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
