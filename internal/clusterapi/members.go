package clusterapi

import (
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
)

// The leader answers these, for managers.
const (
	MakeToken api.Op[TokenOrder, string]   = "token"
	Revoke    api.Op[Revocation, api.None] = "revoke"
	// Authorize does nothing, so it tells whether the caller is a manager.
	Authorize api.Op[api.None, api.None] = "authorize"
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

// Trust is the part of a Roster that says whom to trust.
type Trust struct {
	// Changing asks each member for an Application over its own connection, since the CA is being changed.
	Changing bool `cbor:"1,keyasint,omitempty"`
	// Keys names the servers' keys, by which they know each other whichever CA they have.
	Keys []string `cbor:"2,keyasint,omitempty"`
}
