package members

import (
	"maps"
	"slices"

	"github.com/kerf-hpc/kerf/internal/pki"
)

// Succession gives the cluster a new CA.
type Succession struct {
	Authority Authority   `cbor:"1,keyasint,omitempty"`
	Former    []Authority `cbor:"2,keyasint,omitempty"` // the last is the one that hosts have now
	Time      int64       `cbor:"3,keyasint,omitempty"` // seconds since 1970
}

// Changeover is a change of the CA that has begun. Until it is finished, the last former CA still serves.
type Changeover struct {
	Began int64 `cbor:"1,keyasint,omitempty"`
	// Round is the first whose tokens pin the new CA.
	Round int `cbor:"2,keyasint,omitempty"`
	// Waiting holds the members that are not known to have moved to the new CA.
	Waiting map[string]bool `cbor:"3,keyasint,omitempty"`
}

func (c *Changeover) await(name string) {
	if c.Waiting == nil {
		c.Waiting = map[string]bool{}
	}
	c.Waiting[name] = true
}

// Outgoing returns the CA that is being replaced, while it still serves.
func (r Registry) Outgoing() (authority Authority, serves bool) {
	if r.Changeover == nil {
		return authority, false
	}
	return r.Former[len(r.Former)-1], true
}

// Hash names a CA.
func (a Authority) Hash() string { return pki.Hash(a.Certificate) }

// Origin names the cluster, by the hash of its first CA.
func (r Registry) Origin() string {
	if len(r.Former) > 0 {
		return r.Former[0].Hash()
	}
	return r.Authority.Hash()
}

// FormerAuthority returns the former CA with this hash.
func (r Registry) FormerAuthority(hash string) (authority Authority, found bool) {
	i := slices.IndexFunc(r.Former, func(former Authority) bool { return former.Hash() == hash })
	if i < 0 {
		return authority, false
	}
	return r.Former[i], true
}

// FormerHashes names the former CAs, oldest first.
func (r Registry) FormerHashes() (hashes []string) {
	for _, former := range r.Former {
		hashes = append(hashes, former.Hash())
	}
	return hashes
}

// HasGivenUp reports whether the CA with this hash is a former one that serves no more.
func (r Registry) HasGivenUp(hash string) bool {
	outgoing, serves := r.Outgoing()
	_, former := r.FormerAuthority(hash)
	return former && (!serves || outgoing.Hash() != hash)
}

// Awaits reports whether a change of the CA waits for a member.
func (r Registry) Awaits(name string) bool { return r.Changeover != nil && r.Changeover.Waiting[name] }

// Awaited returns the members that a change of the CA waits for, by name.
func (r Registry) Awaited() []string {
	if r.Changeover == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(r.Changeover.Waiting))
}

// AwaitedTokens returns the tokens that pin the outgoing CA and can still be used.
// They lie in hosts' images, so a change of the CA waits until a manager has withdrawn them.
func (r Registry) AwaitedTokens(now int64) (tokens []Token) {
	if r.Changeover == nil {
		return nil
	}
	for _, hash := range slices.Sorted(maps.Keys(r.Tokens)) {
		if token := r.Tokens[hash]; token.Round < r.Changeover.Round && !token.Expired(now) {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

func (r *Registry) begin(next Succession) {
	r.Authority, r.Former = next.Authority, next.Former
	r.Round++
	r.Changeover = &Changeover{Began: next.Time, Round: r.Round}
	for name := range r.Hosts {
		r.Changeover.await(name)
	}
	// A host shows its token to whoever has the key of the CA that the token pins.
	maps.DeleteFunc(r.Tokens, func(_ string, token Token) bool { return len(token.Hosts) == 0 })
}

func (r *Registry) finish() {
	maps.DeleteFunc(r.Tokens, func(_ string, token Token) bool { return token.Round < r.Changeover.Round })
	r.Changeover = nil
}
