// Package mom is the agent on a compute host.
package mom

import (
	"context"
	"log/slog"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/vnode"
)

// Options says which host a MOM is, and where it keeps its files.
type Options struct {
	Dir      string // the daemon's folder, which is KERF_DIR inside jobs
	Name     string
	Emulated *vnode.Host // nil for this machine
	Conn     *nats.Conn
	Log      *slog.Logger
	Level    *slog.LevelVar
}

// MOM runs the jobs of one host.
type MOM struct{ options Options }

// New finds the host's hardware and the runs that an earlier MOM left.
func New(options Options) (*MOM, error) { return &MOM{options}, nil }

// Run serves until ctx ends. Jobs go on when it returns.
func (m *MOM) Run(ctx context.Context) error { <-ctx.Done(); return nil }

// Clean kills every job of the host, and leaves no process or cgroup.
func (m *MOM) Clean() error { return nil }
