package server

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

func TestWhatARevocationLeaves(t *testing.T) {
	for _, test := range []struct {
		name      string
		format    int
		tokens    string
		listed    string
		aftermath clusterapi.Aftermath
	}{
		{"CN1.site", 2, "login many mom server", "cn1", clusterapi.Aftermath{OpenTokens: 2}},
		{"login1", 2, "login many mom own server", "login1", clusterapi.Aftermath{OpenTokens: 1}},
		{"b:1", 2, "login many mom own", "b:1", clusterapi.Aftermath{Withdrawn: 1, Servers: []string{"b:1"}}},
		// The old format cannot record who is out, so the tokens that would let it in must go.
		{"cn1", 1, "many server", "", clusterapi.Aftermath{Withdrawn: 2, OpenTokens: 1}},
	} {
		var registry members.Registry
		for name, role := range map[string]members.Role{"a:1": members.Server, "b:1": members.Server, "cn1": members.Mom, "login1": members.Login} {
			registry.Apply(members.Change{Join: &members.Host{Name: name, Role: role, Key: "key of " + name}})
		}
		for _, token := range []members.Token{
			{Hash: "mom", Role: members.Mom}, {Hash: "login", Role: members.Login}, {Hash: "server", Role: members.Server},
			{Hash: "own", Role: members.Mom, Hosts: []string{"cn1"}}, {Hash: "many", Role: members.Mom, Hosts: []string{"cn1", "cn2"}},
		} {
			registry.Apply(members.Change{Token: &token})
		}
		r := revocation{Revocation: clusterapi.Revocation{Names: []string{test.name}}, silent: []string{"b:1"}, format: test.format}
		hosts, err := r.hosts(registry)
		if err != nil {
			t.Fatal(err)
		}
		change, aftermath, err := r.decide(registry, hosts)
		registry.Apply(change)
		tokens := strings.Join(slices.Sorted(maps.Keys(registry.Tokens)), " ")
		listed := strings.Join(slices.Sorted(maps.Keys(registry.Revoked)), " ")
		if err != nil || len(registry.Hosts) != 3 || tokens != test.tokens || listed != test.listed || !reflect.DeepEqual(aftermath, test.aftermath) {
			t.Errorf("%+v: got the tokens %q, the list %q, %+v, %v", test, tokens, listed, aftermath, err)
		}
	}
}
