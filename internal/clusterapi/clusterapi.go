// Package clusterapi is what daemons, and the commands that administer them, say about the cluster itself.
package clusterapi

import (
	"log/slog"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/bus"
)

// The daemon on the caller's host answers these.
const (
	Status  api.Op[api.None, Overview]   = "status"
	Profile api.Op[ProfileOrder, []byte] = "profile"
	// Backup is answered in pieces, of which the last is empty.
	Backup api.Op[api.None, []byte] = "backup"
)

// ProfileOrder asks for one of the Go runtime's profiles.
type ProfileOrder struct {
	Kind     string        `cbor:"1,keyasint,omitempty"`
	Duration time.Duration `cbor:"2,keyasint,omitempty"` // of a CPU profile
}

// Overview is the state of a cluster.
type Overview struct {
	Roster Roster `cbor:"1,keyasint,omitempty"`
	Pulse  Pulse  `cbor:"2,keyasint,omitempty"` // zero while no server leads
}

// Query is a question that a daemon asks for itself, on a subject under its own name.
type Query[Q, A any] bus.Subject

// The queries.
const (
	Join      = Query[Application, Admission](bus.Join)
	GetRoster = Query[RosterQuery, Roster](bus.Roster)
	Ping      = Query[PulseQuery, Pulse](bus.Ping)
)

// RosterQuery is answered by any server.
type RosterQuery struct {
	Probe bool `cbor:"1,keyasint,omitempty"` // also find out how each server is
}

// Roster lists the servers.
type Roster struct {
	Servers    []string      `cbor:"1,keyasint,omitempty"` // by seat; "" for a free one
	Replicated bool          `cbor:"2,keyasint,omitempty"`
	States     []ServerState `cbor:"3,keyasint,omitempty"` // by seat, for a Probe
	LogLevel   slog.Level    `cbor:"4,keyasint,omitempty"`
	Trust      Trust         `cbor:"10,keyasint,omitempty"`
}

// ServerState is what a server is doing.
type ServerState struct {
	State   string `cbor:"1,keyasint,omitempty"`
	Applied uint64 `cbor:"2,keyasint,omitempty"` // the last record of the journal that it has applied, and for one that is Behind also stored
	Build   string `cbor:"3,keyasint,omitempty"` // its version of Kerf, if that is known
	Format  int    `cbor:"4,keyasint,omitempty"` // the newest format of the journal that it reads, if that is known
}

// The states of a server.
const (
	Leading   = "leader"
	Following = "follower" // with a current replica
	Behind    = "behind"   // or with no leader to compare itself with
	Loading   = "loading"
	Standby   = "standby"
	Down      = "down"
)

// PulseQuery is answered by the leader.
type PulseQuery struct {
	Count     bool `cbor:"1,keyasint,omitempty"` // fill in Counts
	AwaitHost bool `cbor:"2,keyasint,omitempty"` // answer once the host that asks takes jobs
}

// Pulse is a sign of life from the leader.
type Pulse struct {
	Leader string `cbor:"1,keyasint,omitempty"`
	Counts Counts `cbor:"2,keyasint,omitempty"`
	Build  string `cbor:"3,keyasint,omitempty"`
	Clock  int64  `cbor:"4,keyasint,omitempty"` // the leader's, in milliseconds since 1970
	Format int    `cbor:"5,keyasint,omitempty"` // in which the journal is written; 0 from Kerf 0.1.0
}

// Counts sums up hosts and jobs.
type Counts struct {
	Name         string `cbor:"1,keyasint,omitempty"`
	Hosts        int    `cbor:"2,keyasint,omitempty"`
	HostsDown    int    `cbor:"3,keyasint,omitempty"`
	HostsOffline int    `cbor:"4,keyasint,omitempty"`
	GPUs         int    `cbor:"5,keyasint,omitempty"`
	GPUsBusy     int    `cbor:"6,keyasint,omitempty"`
	Queued       int    `cbor:"7,keyasint,omitempty"`
	Held         int    `cbor:"8,keyasint,omitempty"`
	Running      int    `cbor:"9,keyasint,omitempty"`
	Unfinished   int    `cbor:"10,keyasint,omitempty"`
}
