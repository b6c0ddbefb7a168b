package server

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/internal/uplink"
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

// keepMembership renews this server's certificate and tells hosts of new servers. It fails if this one has been replaced.
func (s *server) keepMembership(ctx context.Context) error {
	self, err := pki.Own(s.Host, s.identity.Papers().Key)
	if err != nil {
		return err
	}
	var told [members.Replicas]string
	for hours := time.Tick(time.Hour); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-s.roll.changed:
		case <-hours:
		}
		registry := s.registry()
		if slices.Contains(registry.Retired, self.Key) {
			return errors.New("this server has been replaced or revoked: to bring it back, join with a new token and an empty folder")
		}
		if err := s.renew(registry); err != nil {
			s.Log.Warn("cannot renew this server's certificate", "error", err)
		}
		if registry.Servers != told {
			told = registry.Servers
			_ = s.conn.Publish(bus.Servers, nil) // hosts also ask whenever they connect
		}
	}
}

// renew signs this server's own certificate when one is due.
func (s *server) renew(registry members.Registry) error {
	current := !s.identity.Due(time.Now()) && s.identity.Authority() == pki.Hash(registry.Authority.Certificate)
	if current || registry.Authority.Key == nil {
		return nil
	}
	self, err := pki.Own(s.Host, s.identity.Papers().Key)
	if err != nil {
		return err
	}
	certificate, err := pki.Authority(registry.Authority).Issue(self, true, time.Now())
	if err != nil {
		return err
	}
	return s.identity.Update(func(p *uplink.Papers) { p.Certificate, p.Authority = certificate, registry.Authority.Certificate })
}

// rosterOf returns what hosts are told of the servers.
func rosterOf(registry members.Registry) clusterapi.Roster {
	return clusterapi.Roster{Servers: registry.Servers[:], Replicated: registry.Replicated}
}
