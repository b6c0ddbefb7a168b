// Package clusterapi is what daemons, and the commands that administer them, say about the cluster itself.
package clusterapi

import (
	"context"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// The leader answers these, for managers.
const (
	MakeToken api.Op[TokenOrder, string]   = "token"
	Revoke    api.Op[Revocation, api.None] = "revoke"
	// Authorize does nothing, so it tells whether the caller is a manager.
	Authorize api.Op[api.None, api.None] = "authorize"
)

// The daemon on the caller's host answers these.
const (
	Status  api.Op[api.None, Overview]   = "status"
	Profile api.Op[ProfileOrder, []byte] = "profile"
	// Backup is answered in pieces, of which the last is empty.
	Backup api.Op[api.None, []byte] = "backup"
)

// TokenOrder asks for a join token.
type TokenOrder struct {
	Role     string        `cbor:"1,keyasint,omitempty"`
	Lifetime time.Duration `cbor:"2,keyasint,omitempty"` // 0 for ever
	Hosts    []string      `cbor:"3,keyasint,omitempty"` // the only names that may use it
}

// Revocation puts hosts and servers out of the cluster, and withdraws tokens.
type Revocation struct {
	Names     []string `cbor:"1,keyasint,omitempty"`
	Secrets   []string `cbor:"2,keyasint,omitempty"`
	AllTokens bool     `cbor:"3,keyasint,omitempty"`
}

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

// Application asks for a certificate. A member needs no secret to renew the one for its key.
type Application struct {
	Request []byte `cbor:"1,keyasint,omitempty"`
	Secret  string `cbor:"2,keyasint,omitempty"`
}

// Admission is a new certificate.
type Admission struct {
	Certificate []byte `cbor:"1,keyasint,omitempty"`
	Authority   []byte `cbor:"2,keyasint,omitempty"` // the CA's certificate
	Role        string `cbor:"3,keyasint,omitempty"`
	Roster      Roster `cbor:"4,keyasint,omitempty"`
}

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
}

// ServerState is what a server is doing.
type ServerState struct {
	State   string `cbor:"1,keyasint,omitempty"`
	Applied uint64 `cbor:"2,keyasint,omitempty"` // the last record of the journal that it has applied
}

// The states of a server.
const (
	Leading   = "leader"
	Following = "follower"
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

// Ask puts a query under a host's name. If no answer comes, the error is api.Unavailable.
func Ask[Q, A any](ctx context.Context, conn *nats.Conn, host string, query Query[Q, A], question Q) (answer A, err error) {
	request := api.Request{Version: api.Version, Body: wire.Encode(question)}
	msg, err := conn.RequestWithContext(ctx, bus.Subject(query).For(host), wire.Encode(request))
	if err != nil {
		return answer, Silence(conn, err)
	}
	err = api.Open(msg.Data, &answer)
	return answer, err
}
