package server

import (
	"sync"
	"sync/atomic"

	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/server/internal/broker"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

// roll holds the membership that the server acts on. A core that replays its journal passes through
// old ones, which would put members out, so a new one counts only once the core is current.
type roll struct {
	leading atomic.Bool
	changed chan struct{}

	mu      sync.Mutex
	pending *members.Registry
	current *members.Registry
}

func (s *server) noteMembers(registry members.Registry) {
	s.roll.mu.Lock()
	s.roll.pending = &registry
	s.roll.mu.Unlock()
	if s.roll.leading.Load() {
		s.publish()
	}
}

// publishFirst acts on a snapshot's membership, since a server cannot become current before it has let its peers in.
func (s *server) publishFirst() {
	s.roll.mu.Lock()
	defer s.roll.mu.Unlock()
	if s.roll.current == nil && s.roll.pending != nil && s.journal.Replicated() {
		s.roll.current = s.roll.pending
		s.broker.Admit(*s.roll.current)
	}
}

func (s *server) publish() {
	s.roll.mu.Lock()
	defer s.roll.mu.Unlock()
	registry := s.roll.pending
	if registry == nil || s.identity == nil {
		return
	}
	s.roll.current, s.roll.pending = registry, nil
	s.broker.Admit(*registry)
	if seat := registry.Seat(s.Host); registry.Replicated && seat >= 0 && !s.identity.Papers().Founding {
		s.journal.SetCluster(broker.Cluster{Seat: seat, Servers: registry.Servers[:]})
	}
	select {
	case s.roll.changed <- struct{}{}:
	default:
	}
}

func (s *server) registry() members.Registry {
	s.roll.mu.Lock()
	defer s.roll.mu.Unlock()
	if s.roll.current == nil {
		return members.Registry{}
	}
	return *s.roll.current
}

// rosterOf returns what hosts are told of the servers.
func rosterOf(registry members.Registry) clusterapi.Roster {
	roster := clusterapi.Roster{Servers: registry.Servers[:], Replicated: registry.Replicated}
	roster.Trust.Keys = registry.ServerKeys()
	if registry.Changeover != nil {
		roster.Trust.Incoming = registry.Authority.Hash()
	}
	return roster
}
