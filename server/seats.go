package server

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/server/internal/broker"
	"github.com/kerf-hpc/kerf/server/internal/journal"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

const reachLimit = time.Second

// fillSeats is the leader's duty to the servers: it founds the cluster, and has the journal replicated once there are three.
func (s *server) fillSeats(ctx context.Context) {
	for s.identity.Papers().Founding && ctx.Err() == nil {
		if err := clusterapi.Persist(ctx, func() error { return s.found(ctx) }); err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot enter this server in its cluster", "error", err)
			pause(ctx, time.Second)
		}
	}
	for ; ctx.Err() == nil && !s.registry().Replicated; pause(ctx, standbyAsksEvery) {
		// JetStream makes a stream only with all its replicas there. Until then this server does better alone.
		seated := s.registry().Servers
		if slices.Contains(seated[:], "") || len(s.silent(ctx)) > 0 {
			continue
		}
		_ = s.ChangeMembers(ctx, func(registry members.Registry) (members.Change, error) { // a failure is tried again
			return members.Change{Replicated: new(registry.Servers == seated)}, nil
		})
	}
}

// roster lists the servers, as this one knows them.
func (s *server) roster(ctx context.Context, _ string, query clusterapi.RosterQuery) (clusterapi.Roster, error) {
	roster := clusterapi.Roster{Servers: []string{s.Host}}
	if s.identity != nil {
		registry := s.registry()
		if registry.Seat(s.Host) < 0 {
			return roster, api.Errorf(api.Unavailable, "the server is loading its journal")
		}
		roster = rosterOf(registry)
	}
	if roster.LogLevel = s.Level.Level(); query.Probe {
		roster.States = s.probe(ctx, roster.Servers)
	}
	return roster, nil
}

// probe finds out how the server in each seat is.
func (s *server) probe(ctx context.Context, servers []string) []clusterapi.ServerState {
	states, peers := make([]clusterapi.ServerState, len(servers)), s.journal.Peers(ctx)
	var asking sync.WaitGroup
	for seat, name := range servers {
		state, status := &states[seat], s.journal.Status()
		if name != s.Host && seat < len(peers) {
			status = peers[seat]
		}
		switch {
		case name == "":
		case name != s.Host && len(peers) == 0:
			asking.Go(func() { state.State = probeStandby(ctx, name) })
		default:
			*state = describe(status)
		}
	}
	asking.Wait()
	return states
}

func describe(status journal.Status) clusterapi.ServerState {
	state := clusterapi.ServerState{Applied: status.Applied, Build: status.Build, Format: status.Format}
	switch {
	case !status.Up:
		state.State = clusterapi.Down
	case status.Applied == 0:
		state.State = clusterapi.Loading
	case status.Leading:
		state.State = clusterapi.Leading
	case status.Current:
		state.State = clusterapi.Following
	default:
		state.State, state.Applied = clusterapi.Behind, min(status.Applied, status.Stored)
	}
	return state
}

func probeStandby(ctx context.Context, address string) (state string) {
	if !listens(ctx, broker.PeerAddress(address)) {
		return clusterapi.Down
	}
	return clusterapi.Standby
}

// silent returns the servers that do not answer.
func (s *server) silent(ctx context.Context) (names []string) {
	servers := s.registry().Servers
	for seat, state := range s.probe(ctx, servers[:]) {
		if state.State == clusterapi.Down {
			names = append(names, servers[seat])
		}
	}
	return names
}
