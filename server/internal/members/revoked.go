package members

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kerf-hpc/kerf/internal/hostname"
)

// RevokedKept is how many revoked hosts stay listed once no token is left that they must be kept from.
// A cloud's hosts never return under the same name, and would make the list grow for ever.
const RevokedKept = 1000

// Revoked is a former member. It stays on record until it has been let in again.
type Revoked struct {
	Host Host `cbor:"1,keyasint,omitempty" json:"host"`
	// Round is the first whose tokens let it in.
	Round int    `cbor:"2,keyasint,omitempty" json:"round"`
	Time  int64  `cbor:"3,keyasint,omitempty" json:"time"` // seconds since 1970
	By    string `cbor:"4,keyasint,omitempty" json:"by"`
	// LeftOut says that a change of the CA was finished without it.
	LeftOut bool `cbor:"5,keyasint,omitempty" json:"left_out"`
}

func (r Revoked) isNamed(name string) bool {
	if r.Host.Role == Server {
		return r.Host.Name == name
	}
	return hostname.Same(r.Host.Name, name)
}

// Bars returns the revocation, if there is one, that a host with this name or this key is under.
// Of several it returns the one that only the newest tokens overcome.
func (r Registry) Bars(name, key string) (strictest Revoked, found bool) {
	for _, revoked := range r.Revoked {
		if (revoked.isNamed(name) || revoked.Host.Key == key) && revoked.Round > strictest.Round {
			strictest, found = revoked, true
		}
	}
	return strictest, found
}

func (r *Registry) bar(hosts []Revoked) {
	if r.Revoked == nil {
		r.Revoked = map[string]Revoked{}
	}
	byKey := map[string][]Revoked{}
	for _, revoked := range hosts {
		name := revoked.Host.Name
		r.remove(name)
		r.Revoked[name] = revoked
		r.Round = max(r.Round, revoked.Round)
		byKey[hostname.Key(name)] = append(byKey[hostname.Key(name)], revoked)
	}
	// A token for named hosts can take a member's place, so it must lose the name for good, and not only until the host is back.
	for hash, token := range r.Tokens {
		if len(token.Hosts) == 0 {
			continue
		}
		token.Hosts = slices.DeleteFunc(slices.Clone(token.Hosts), func(name string) bool {
			return slices.ContainsFunc(byKey[hostname.Key(name)], func(revoked Revoked) bool {
				return revoked.isNamed(name) && token.Round < revoked.Round
			})
		})
		r.Tokens[hash] = token
		if len(token.Hosts) == 0 {
			delete(r.Tokens, hash)
		}
	}
	r.forgetOldRevocations()
}

func (r *Registry) forgetOldRevocations() {
	if len(r.Revoked) <= RevokedKept {
		return
	}
	oldestToken := r.Round
	for _, token := range r.Tokens {
		if len(token.Hosts) == 0 {
			oldestToken = min(oldestToken, token.Round)
		}
	}
	newestFirst := slices.SortedFunc(maps.Values(r.Revoked), func(a, b Revoked) int {
		return cmp.Or(cmp.Compare(b.Round, a.Round), cmp.Compare(a.Host.Name, b.Host.Name))
	})
	for _, revoked := range newestFirst[RevokedKept:] {
		if revoked.Round <= oldestToken && revoked.Round < r.Round {
			delete(r.Revoked, revoked.Host.Name)
		}
	}
}
