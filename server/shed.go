package server

import (
	"context"
	"time"

	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

const (
	lookEvery = time.Second
	// A server waits out an election, unless it hears from no other server, and so can be in none.
	electionPatience, alonePatience = 15 * time.Second, 3 * time.Second
)

// shedHosts sends this server's hosts to the others while it reaches no leader.
// They could not tell by themselves: their own connections are sound.
func (s *server) shedHosts(ctx context.Context) {
	for led, accompanied := time.Now(), time.Now(); ctx.Err() == nil; pause(ctx, lookEvery) {
		up, leader := s.company(ctx)
		if up > 1 {
			accompanied = time.Now()
		}
		if leader {
			led = time.Now()
		}
		if time.Since(led) > electionPatience || time.Since(accompanied) > alonePatience {
			_ = s.conn.Publish(bus.Elsewhere, []byte(s.broker.Name()))
			led, accompanied = time.Now(), time.Now()
		}
	}
}

// company counts the servers that answer, this one too, and says whether one of them leads.
func (s *server) company(ctx context.Context) (up int, leader bool) {
	if !s.journal.Replicated() {
		return members.Replicas, true
	}
	for _, peer := range s.journal.Peers(ctx) {
		if peer.Up {
			up++
		}
		leader = leader || peer.Leading
	}
	return up, leader
}

// sendHostsOn moves the hosts of a server that stops to the others. It then waits out the longest
// pause between a command's tries, so that one on this host that met the change of leader gets its answer.
func (s *server) sendHostsOn(ctx context.Context) {
	const longestRetry = 300 * time.Millisecond
	if up, leader := s.company(ctx); s.journal.Replicated() && up == members.Replicas && leader {
		_ = s.conn.Publish(bus.Elsewhere, []byte(s.broker.Name()))
		pause(ctx, longestRetry)
	}
}
