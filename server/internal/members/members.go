// Package members records who belongs to a cluster: hosts, servers, join tokens and
// the certificate authority. It is part of the replicated state, and has no clock or I/O.
package members

import (
	"maps"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/hostname"
)

// Role is what a host may do. The zero value is that of a stranger.
type Role string

// The roles, as `kerf token` takes them.
const (
	Mom    Role = "mom"
	Login  Role = "login"
	Server Role = "server"
)

// Replicas is the number of servers in a highly available cluster.
const Replicas = 3

// Registry is the membership of a cluster. The zero value is empty.
type Registry struct {
	Authority Authority        `cbor:"1,keyasint,omitempty"`
	Hosts     map[string]Host  `cbor:"2,keyasint,omitempty"`
	Tokens    map[string]Token `cbor:"3,keyasint,omitempty"` // by the hash of the secret
	// Servers holds the name, which is the address, of the server in each seat.
	// A server that replaces another takes its seat.
	Servers    [Replicas]string `cbor:"4,keyasint,omitempty"`
	Replicated bool             `cbor:"5,keyasint,omitempty"`
	// Retired holds the keys of former servers.
	Retired []string `cbor:"6,keyasint,omitempty"`

	// Round rises with each revocation and each change of the CA. It tells which tokens were made after one.
	Round   int                `cbor:"7,keyasint,omitempty" since:"2"`
	Revoked map[string]Revoked `cbor:"8,keyasint,omitempty" since:"2"`

	// Former holds the CAs that the cluster had before, oldest first.
	Former []Authority `cbor:"9,keyasint,omitempty" since:"2"`
	// Changeover is nil unless the CA is being changed.
	Changeover *Changeover `cbor:"10,keyasint,omitempty" since:"2"`
}

// Authority is the cluster's CA, in DER.
type Authority struct {
	Certificate []byte `cbor:"1,keyasint,omitempty"`
	Key         []byte `cbor:"2,keyasint,omitempty"`
}

// Host is a member. Only a certificate for its Key is accepted under its name.
type Host struct {
	Name string `cbor:"1,keyasint,omitempty"`
	Role Role   `cbor:"2,keyasint,omitempty"`
	Key  string `cbor:"3,keyasint,omitempty"` // the hash of its public key
}

// Token lets hosts join in one role.
type Token struct {
	Hash    string `cbor:"1,keyasint,omitempty"`
	Role    Role   `cbor:"2,keyasint,omitempty"`
	Expires int64  `cbor:"3,keyasint,omitempty"` // seconds since 1970; 0 for never
	// Hosts, if any, are the only names that may use it, and they may join again and again.
	Hosts []string `cbor:"4,keyasint,omitempty"`
	Round int      `cbor:"5,keyasint,omitempty" since:"2"` // the registry's, when it was made
}

// Expired reports whether the token is past its time.
func (t Token) Expired(now int64) bool { return t.Expires != 0 && now > t.Expires }

// Change is one step of a Registry.
type Change struct {
	Authority  *Authority `cbor:"1,keyasint,omitempty"`
	Revoke     []string   `cbor:"2,keyasint,omitempty"`
	DropTokens []string   `cbor:"3,keyasint,omitempty"` // hashes
	Token      *Token     `cbor:"4,keyasint,omitempty"`
	Join       *Host      `cbor:"5,keyasint,omitempty"`
	Replicated *bool      `cbor:"6,keyasint,omitzero"`

	// Bar is Revoke with a record, which keeps the hosts from coming back with the tokens of today.
	Bar []Revoked `cbor:"7,keyasint,omitempty" since:"2"`
	// Begin, Moved and Finish are the steps of a change of the CA.
	Begin  *Succession `cbor:"8,keyasint,omitempty" since:"2"`
	Moved  string      `cbor:"9,keyasint,omitempty" since:"2"` // a member that now trusts the new CA alone
	Finish bool        `cbor:"10,keyasint,omitempty" since:"2"`
}

// Find returns the name under which a host that somebody has typed is a member, or "". A server is named by its address.
func (r Registry) Find(typed string) string {
	if _, exact := r.Hosts[typed]; exact {
		return typed
	}
	return hostname.Find(r.Namesakes(typed), typed)
}

// Namesakes returns the members, other than servers, that a name may mean.
func (r Registry) Namesakes(typed string) (names []string) {
	for name, host := range r.Hosts {
		if host.Role != Server && hostname.Same(name, typed) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Apply makes a change, which the leader has checked.
func (r *Registry) Apply(c Change) {
	if r.Hosts == nil {
		r.Hosts = map[string]Host{}
	}
	if r.Tokens == nil {
		r.Tokens = map[string]Token{}
	}
	if c.Authority != nil {
		r.Authority = *c.Authority
	}
	if c.Begin != nil {
		r.begin(*c.Begin)
	}
	for _, name := range c.Revoke {
		r.remove(name)
		r.withdrawTokens(name)
	}
	if len(c.Bar) > 0 {
		r.bar(c.Bar)
	}
	for _, hash := range c.DropTokens {
		delete(r.Tokens, hash)
	}
	if c.Token != nil {
		r.Tokens[c.Token.Hash] = *c.Token
	}
	if c.Join != nil {
		r.add(*c.Join)
	}
	if c.Replicated != nil {
		r.Replicated = *c.Replicated
	}
	if r.Changeover != nil {
		delete(r.Changeover.Waiting, c.Moved)
		if c.Finish {
			r.finish()
		}
	}
}

func (r *Registry) add(host Host) {
	seat := r.Seat(host.Name)
	r.remove(host.Name)
	r.Hosts[host.Name] = host
	if seat < 0 {
		seat = r.Seat("")
	}
	if host.Role == Server && seat >= 0 {
		r.Servers[seat] = host.Name
	}
	maps.DeleteFunc(r.Revoked, func(_ string, revoked Revoked) bool { return revoked.isNamed(host.Name) })
	if r.Changeover != nil {
		r.Changeover.await(host.Name)
	}
}

func (r *Registry) remove(name string) {
	if seat := r.Seat(name); seat >= 0 {
		r.Servers[seat] = ""
		r.Retired = append(slices.Clip(r.Retired), r.Hosts[name].Key)
	}
	delete(r.Hosts, name)
	if r.Changeover != nil {
		delete(r.Changeover.Waiting, name)
	}
}

// withdrawTokens keeps a revoked host from coming back with a token that was made for it.
func (r *Registry) withdrawTokens(name string) {
	for hash, token := range r.Tokens {
		i := slices.Index(token.Hosts, hostname.Find(token.Hosts, name))
		switch {
		case i < 0:
		case len(token.Hosts) == 1:
			delete(r.Tokens, hash)
		default:
			token.Hosts = slices.Concat(token.Hosts[:i], token.Hosts[i+1:])
			r.Tokens[hash] = token
		}
	}
}

// Clone returns a copy that later changes do not touch.
func (r Registry) Clone() Registry {
	r.Hosts, r.Tokens = maps.Clone(r.Hosts), maps.Clone(r.Tokens)
	r.Revoked = maps.Clone(r.Revoked)
	if r.Changeover != nil {
		changeover := *r.Changeover
		changeover.Waiting = maps.Clone(changeover.Waiting)
		r.Changeover = &changeover
	}
	return r
}

// Role returns the role of a host, or "" if it is no member.
func (r Registry) Role(host string) Role { return r.Hosts[host].Role }

// Seat returns the seat of a server, or -1. The name "" finds a free one.
func (r Registry) Seat(name string) int { return slices.Index(r.Servers[:], name) }

// ServerKeys names the keys of the servers that have a seat.
func (r Registry) ServerKeys() (keys []string) {
	for _, name := range r.Servers {
		if name != "" {
			keys = append(keys, r.Hosts[name].Key)
		}
	}
	return keys
}

// Machine returns the host name that users see for a member. A server goes by
// its address, HOST:PORT, so that a MOM can run beside it.
func Machine(name string) string {
	if i := strings.LastIndexByte(name, ':'); i >= 0 {
		return strings.Trim(name[:i], "[]")
	}
	return name
}
