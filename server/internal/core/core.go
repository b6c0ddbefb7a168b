// Package core is the leader's loop around the state machine.
package core

import (
	"context"
	"io"
	"log/slog"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/server/internal/journal"
	"github.com/kerf-hpc/kerf/server/internal/members"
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

// Summary counts hosts and jobs.
type Summary struct {
	Name                              string
	Hosts, HostsDown, HostsOffline    int
	GPUs, GPUsBusy                    int
	Queued, Held, Running, Unfinished int
}

type Core struct{}

func New(Options) (*Core, error)                                    { return &Core{}, nil }
func Check(name, qmgr string, hosts []vnode.Host) error             { return nil }
func (c *Core) Close() error                                        { return nil }
func (c *Core) Restore(io.Reader) error                             { return nil }
func (c *Core) Apply([]byte) error                                  { return nil }
func (c *Core) Snapshot() func(io.Writer) error                     { return nil }
func (c *Core) Lead(context.Context, uint64, journal.Log) error     { return nil }
func (c *Core) Export(io.Writer) error                              { return nil }
func (c *Core) Import(io.Reader) error                              { return nil }
func (c *Core) WaitHosts(ctx context.Context, names []string) error { return nil }
func (c *Core) Shutdown(ctx context.Context) error                  { return nil }
func (c *Core) Members() members.Registry                           { return members.Registry{} }
func (c *Core) RemoveHost(ctx context.Context, name string) error   { return nil }
func (c *Core) Summary(ctx context.Context) (Summary, error)        { return Summary{}, nil }
func (c *Core) ChangeMembers(ctx context.Context, decide func(members.Registry) (members.Change, error)) error {
	return nil
}
func HandleManager[Q, A any](c *Core, op api.Op[Q, A], handle func(context.Context, api.Caller, Q) (A, error)) {
}
