package server

import (
	"testing"

	"github.com/kerf-hpc/kerf/server/internal/members"
)

func TestTheOldCAOutlastsARevocation(t *testing.T) {
	const now = 1000
	mom, login := members.Host{Role: members.Mom}, members.Host{Role: members.Login}
	for name, c := range map[string]struct {
		revoked members.Revoked
		seconds int64
	}{
		"during the change":      {members.Revoked{Host: mom, Round: 3, Time: now}, farewellSeconds},
		"just before the change": {members.Revoked{Host: mom, Round: 1, Time: now - 1}, farewellSeconds - 1},
		"long ago":               {members.Revoked{Host: mom, Round: 3, Time: now - farewellSeconds}, 0},
		"by a clock that is off": {members.Revoked{Host: mom, Round: 3, Time: now + 3600}, 0},
		"of a host with no jobs": {members.Revoked{Host: login, Round: 3, Time: now}, 0},
	} {
		registry := members.Registry{Changeover: &members.Changeover{Round: 2}, Revoked: map[string]members.Revoked{"n1": c.revoked}}
		if got := farewellLeft(registry, now); got != c.seconds || isDone(registry, now) != (got == 0) {
			t.Errorf("%s: it lasts %d s, want %d", name, got, c.seconds)
		}
	}
}
