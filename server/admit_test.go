package server

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/server/internal/members"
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

	for _, test := range []struct{ name, key, secret, silent, refusal, revoked string }{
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
	} {
		applicant := pki.Applicant{Name: test.name, Key: test.key}
		if test.key == "" {
			applicant.Key = "a new key"
		}
		change, err := decideJoin(registry, applicant, test.secret, strings.Fields(test.silent))
		switch {
		case test.refusal != "" && (err == nil || !strings.Contains(err.Error(), test.refusal)):
			t.Errorf("%+v: got %v", test, err)
		case test.refusal == "" && (err != nil || change.Join.Name != test.name || !slices.Equal(change.Revoke, strings.Fields(test.revoked))):
			t.Errorf("%+v: got %+v, %v", test, change, err)
		}
	}
}
