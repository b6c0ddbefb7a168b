package server

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/server/internal/members"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

func TestWhoMayJoin(t *testing.T) {
	var registry members.Registry
	for secret, token := range map[string]members.Token{
		"mom":     {Role: members.Mom, Expires: time.Now().Unix() + 3600},
		"server":  {Role: members.Server, Expires: time.Now().Unix() + 3600},
		"expired": {Role: members.Mom, Expires: 1},
		"named":   {Role: members.Mom, Hosts: []string{"cn1", "cn2", "gone"}},
	} {
		token.Hash = pki.Hash([]byte(secret))
		registry.Apply(members.Change{Token: &token})
	}
	for _, name := range []string{"old:1", "a:1", "b:1"} {
		registry.Apply(members.Change{Join: &members.Host{Name: name, Role: members.Server, Key: "key of " + name}})
	}
	registry.Apply(members.Change{Join: &members.Host{Name: "cn1", Role: members.Mom, Key: "key of cn1"}})
	registry.Apply(members.Change{Revoke: []string{"gone", "old:1"}, Join: &members.Host{Name: "c:1", Role: members.Server, Key: "key of c:1"}})
	registry.Apply(members.Change{Bar: []members.Revoked{{Host: members.Host{Name: "cn2.site", Role: members.Mom, Key: "key of cn2"}, Round: 1}}})
	for secret, token := range map[string]members.Token{
		"later":       {Role: members.Mom, Expires: time.Now().Unix() + 3600},
		"later named": {Role: members.Login, Hosts: []string{"cn2"}},
		"later other": {Role: members.Mom, Hosts: []string{"cn7"}},
	} {
		token.Hash, token.Round = pki.Hash([]byte(secret)), registry.Round
		registry.Apply(members.Change{Token: &token})
	}

	for _, test := range []struct {
		name, key, secret, silent, refusal, revoked string
		old                                         bool // of release 0.1.0
	}{
		{name: "cn9", secret: "mom"},
		{name: "cn9", secret: "guess", refusal: "expired or was withdrawn"},
		{name: "cn9", secret: "expired", refusal: "expired or was withdrawn"},
		{name: "cn9", refusal: "no longer a member"},
		{name: "cn9", secret: "named", refusal: "is not for"},
		{name: "gone", secret: "named", refusal: "is not for"},
		{name: "cn1", secret: "mom", refusal: "has joined already"},
		{name: "cn1", secret: "named"},
		{name: "cn1", key: "key of cn1", refusal: "is a member"},
		{name: "_ALIAS", secret: "mom", refusal: "no host name"},
		{name: "cn9\nroot", secret: "mom", refusal: "no host name"},
		{name: "a:1", secret: "mom", silent: "a:1", refusal: "no host name"},
		{name: "cn1", secret: "server", refusal: "is no address"},
		{name: "d:1", secret: "server", refusal: "has its three servers"},
		{name: "d:1", secret: "server", silent: "a:1 b:1", refusal: "has its three servers"},
		{name: "d:1", secret: "server", silent: "b:1", revoked: "b:1"},
		{name: "a:1", secret: "server", silent: "b:1", refusal: "is running"},
		{name: "a:1", secret: "server", silent: "a:1"},
		{name: "old:1", key: "key of old:1", secret: "server", silent: "a:1", refusal: "has been replaced"},
		{name: "cn9", key: "key of old:1", secret: "mom", refusal: "has been replaced"},
		{name: "d:1", secret: "server", silent: "b:1", old: true, refusal: "has format 2, and this server's Kerf reads up to 1"},
		{name: "cn9", secret: "mom", old: true},

		{name: "cn2.site", key: "key of cn2", refusal: "was revoked"},
		{name: "cn2.site", key: "key of cn2", secret: "mom", refusal: `"kerf token mom --hosts cn2.site"`},
		{name: "cn2.site", secret: "mom", refusal: "was revoked"},
		{name: "cn2.site", secret: "named", refusal: "was revoked"},
		{name: "CN2", secret: "mom", refusal: "was revoked"},
		{name: "cn2.Site.", secret: "mom", refusal: "was revoked"},
		{name: "cn9", key: "key of cn2", secret: "mom", refusal: "cn2.site was revoked"},
		{name: "d:1", key: "key of cn2", secret: "server", silent: "b:1", refusal: "cn2.site was revoked"},
		{name: "cn2.site", secret: "later other", refusal: "is not for"},
		{name: "cn2.elsewhere", secret: "mom"},
		{name: "cn2.site", key: "key of cn2", secret: "later"},
		{name: "CN2", secret: "later named"},
	} {
		c := candidate{pki.Applicant{Name: test.name, Key: cmp.Or(test.key, "a new key")}, clusterapi.Application{Secret: test.secret}}
		if !test.old {
			c.Format = clusterapi.StoreFormat
		}
		change, err := decideJoin(registry, c, strings.Fields(test.silent), state.Version)
		switch {
		case test.refusal != "" && (err == nil || !strings.Contains(err.Error(), test.refusal)):
			t.Errorf("%+v: got %v", test, err)
		case test.refusal == "" && (err != nil || change.Join.Name != test.name || !slices.Equal(change.Revoke, strings.Fields(test.revoked))):
			t.Errorf("%+v: got %+v, %v", test, change, err)
		}
	}
}

func TestAServerAppliesWithTheFormatThatItReads(t *testing.T) {
	if clusterapi.StoreFormat != state.Version {
		t.Errorf("it says %d, and reads %d", clusterapi.StoreFormat, state.Version)
	}
}

func TestANewerApplicationIsRefused(t *testing.T) {
	_, err := new(server).admit(t.Context(), "cn1", clusterapi.Application{Version: clusterapi.JoinVersion + 1})
	if err == nil || !strings.Contains(err.Error(), "upgrade the servers first") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAHostThatNamesItsCAGetsTheIncomingOne(t *testing.T) {
	old, oldErr := pki.NewAuthority(time.Now())
	fresh, freshErr := pki.NewAuthority(time.Now())
	applicant, err := pki.Own("cn1", pki.NewKey())
	if err := errors.Join(oldErr, freshErr, err); err != nil {
		t.Fatal(err)
	}
	var registry members.Registry
	registry.Apply(members.Change{Begin: &members.Succession{Authority: members.Authority(fresh), Former: []members.Authority{members.Authority(old)}}})
	for trusts, want := range map[string]pki.Authority{"": old, pki.Hash(old.Certificate): fresh} {
		got, err := admission(registry, candidate{applicant, clusterapi.Application{Trusts: trusts}})
		if err != nil || !slices.Equal(got.Authority, want.Certificate) {
			t.Errorf("one that trusts %q gets the other CA, or %v", trusts, err)
		}
	}
}
