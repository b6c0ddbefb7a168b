package clusterapi

import (
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
)

// The leader answers these, for managers.
const (
	MakeToken     api.Op[TokenOrder, string]    = "token"
	Revoke        api.Op[Revocation, Aftermath] = "revoke"
	ListRevoked   api.Op[api.None, []Revoked]   = "revoked"
	ShowAuthority api.Op[api.None, Authority]   = "ca"
	// ChangeAuthority takes the Hash of the CA to replace, so that a retry does not replace the new one too.
	ChangeAuthority api.Op[string, api.None] = "ca-change"
	// FinishChange ends a change of the CA at once, and returns the members that it has left out.
	FinishChange api.Op[api.None, []string] = "ca-finish"
	// Authorize does nothing, so it tells whether the caller is a manager.
	Authorize api.Op[api.None, api.None] = "authorize"
)

// MostNames bounds the hosts of one Revocation.
const MostNames = 10_000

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

// Aftermath says what a Revocation has left for the manager to see to.
type Aftermath struct {
	// OpenTokens counts the tokens that a revoked host may hold, and that still serve other names.
	OpenTokens int `cbor:"1,keyasint,omitempty"`
	// Withdrawn counts the tokens that had to go with the hosts.
	Withdrawn int `cbor:"2,keyasint,omitempty"`
	// Servers are those of the revoked that have had the CA's key.
	Servers []string `cbor:"3,keyasint,omitempty"`
}

// Revoked is a former member that has not been let in again.
type Revoked struct {
	Name    string `cbor:"1,keyasint,omitempty"`
	Role    string `cbor:"2,keyasint,omitempty"`
	Time    int64  `cbor:"3,keyasint,omitempty"` // seconds since 1970
	By      string `cbor:"4,keyasint,omitempty"`
	LeftOut bool   `cbor:"5,keyasint,omitempty"` // of a change of the CA
}

// Authority describes the cluster's CA, and how far a change of it has come.
type Authority struct {
	Hash    string `cbor:"1,keyasint,omitempty"`
	Made    int64  `cbor:"2,keyasint,omitempty"` // seconds since 1970
	Members int    `cbor:"3,keyasint,omitempty"`
	// Outgoing is the Hash of the CA that is being replaced, or "" if none is.
	Outgoing string    `cbor:"4,keyasint,omitempty"`
	Waiting  []Awaited `cbor:"5,keyasint,omitempty"`
	// Tokens holds the names in each token that still pins the outgoing CA.
	Tokens [][]string `cbor:"6,keyasint,omitempty"`
}

// Awaited is a member that has yet to move to the new CA.
type Awaited struct {
	Name  string `cbor:"1,keyasint,omitempty"`
	Role  string `cbor:"2,keyasint,omitempty"`
	State string `cbor:"3,keyasint,omitempty"` // Up or Down; "" for a login host, which nobody watches
	Build string `cbor:"4,keyasint,omitempty"` // of a compute host
}

// Up is the state of an awaited member that is not Down.
const Up = "up"

const (
	// JoinVersion is the version of Application and Admission. Those of release 0.1.0 carry none.
	JoinVersion = 2
	// StoreFormat is the newest format of the cluster's state that this build reads.
	StoreFormat = 2
)

// Application asks for a certificate. A member needs no secret to renew the one for its key.
type Application struct {
	Request []byte `cbor:"1,keyasint,omitempty"`
	Secret  string `cbor:"2,keyasint,omitempty"`
	Version int    `cbor:"3,keyasint,omitempty"`
	// Trusts is the Hash of the CA that the host trusts. Over a member's own connection, that CA is on its disk.
	Trusts string `cbor:"4,keyasint,omitempty"`
	Format int    `cbor:"5,keyasint,omitempty"` // its StoreFormat
}

// Admission is a new certificate.
type Admission struct {
	Certificate []byte   `cbor:"1,keyasint,omitempty"`
	Authority   []byte   `cbor:"2,keyasint,omitempty"` // the CA's certificate
	Role        string   `cbor:"3,keyasint,omitempty"`
	Roster      Roster   `cbor:"4,keyasint,omitempty"`
	Version     int      `cbor:"5,keyasint,omitempty"`
	Former      []string `cbor:"6,keyasint,omitempty"` // the Hash of each earlier CA, oldest first
}

// Trust is the part of a Roster that says whom to trust.
type Trust struct {
	// Incoming is the Hash of the new CA during a change. It asks each member for an Application over its own connection.
	Incoming string `cbor:"1,keyasint,omitempty"`
	// Keys names the servers' keys, by which they know each other whichever CA they have.
	Keys []string `cbor:"2,keyasint,omitempty"`
}
