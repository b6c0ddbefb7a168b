// Package watch is what the server shows to monitoring: a snapshot of the cluster, and measures of its own work.
package watch

import (
	"context"
	"errors"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/sched"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// ErrStandby is a Source's answer on a server that does not lead.
var ErrStandby = errors.New("this server is not the leader; kerf status names the one that is")

// Source is a server that can be watched. It is safe for concurrent use.
type Source interface {
	// Look returns the cluster as it is now.
	Look(ctx context.Context) (*Snapshot, error)
	// Reasons says why each of a few jobs waits.
	Reasons(ctx context.Context, ids []job.ID) ([]Reason, error)
	// IdleTime splits the GPUs' time since a moment by cause.
	IdleTime(ctx context.Context, from int64) (api.IdleReport, error)
	// Health returns an error if the server leads and cannot take jobs.
	Health(ctx context.Context) error
}

// Snapshot points to records that never change, so it is quick to take and is read outside the server's loop.
type Snapshot struct {
	Name     string
	Time     int64
	Config   *state.Config
	Hosts    []*state.Host // in no order
	Jobs     []*job.Job    // that are not over, in order, without the elements of arrays
	Active   []*job.Job    // that hold resources, with what they have used so far
	Bookings []Booking
	GPUs     []sched.GPUCount
}

// Booking is room that is kept for a waiting job.
type Booking struct {
	sched.Booking
	For *job.Job
}

// Reason is the comment of a waiting job, and its estimated start or 0.
type Reason struct {
	Text  string
	Start int64
}
