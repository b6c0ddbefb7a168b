package server

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/internal/uplink"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

const (
	// upkeepEvery is how soon a server tries again what a change of the CA needs of it.
	upkeepEvery = time.Second
	// doubtEvery is how often a server that reaches no other asks whether it is still a member.
	doubtEvery = 2 * time.Second
)

// keepMembership keeps this server's papers current, and tells hosts of new servers and a new CA.
// It fails if this server has been replaced or revoked.
func (s *server) keepMembership(ctx context.Context) error {
	if s.identity.Papers().Founding {
		if _, _, err := loadKept(s.Dir); err != nil { // found would try for ever
			return err
		}
	}
	s.broker.TrustPeers(s.identity.Papers().Peers)
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return s.followRoll(ctx) })
	parts.Go(func() error { return s.doubtMembership(ctx) })
	parts.Go(func() error { s.retireAfterFailover(ctx); return nil })
	return parts.Wait()
}

func (s *server) followRoll(ctx context.Context) error {
	self, err := pki.Own(s.Host, s.identity.Papers().Key)
	if err != nil {
		return err
	}
	var news herald
	var complaint string
	for wait := time.Hour; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-s.roll.changed:
		case <-time.After(wait):
		}
		registry := s.registry()
		if slices.Contains(registry.Retired, self.Key) {
			return unauthorized("this server has been replaced or was revoked: to bring it back, join with a new token and an empty folder")
		}
		if news.isDue(registry, time.Now()) {
			_ = s.conn.Publish(bus.Servers, nil) // hosts also ask whenever they connect
		}
		err := s.keepPapers(ctx)
		if err != nil && err.Error() != complaint && api.AsError(err).Code != api.Unavailable && ctx.Err() == nil {
			complaint = err.Error()
			s.Log.Warn("cannot keep this server's certificate and lists current", "error", err)
		}
		wait = time.Hour
		if err != nil || registry.Changeover != nil {
			wait = upkeepEvery
		}
	}
}

// keepPapers does this server's part in what the registry says.
func (s *server) keepPapers(ctx context.Context) error {
	if s.identity.Papers().Founding { // the registry may be a backup's, which found is about to correct
		return errFounding
	}
	registry := s.registry() // read only now, so that it has what found did
	if registry.Authority.Key == nil {
		return nil
	}
	keys := registry.ServerKeys()
	s.broker.TrustPeers(keys)
	// The keys are stored, since a server that is down while the CA changes must know the others before it can catch up.
	err := s.identity.Update(func(p *uplink.Papers) { p.Peers = keys })
	err = errors.Join(err, keepLineage(s.Dir, registry), keepRevokedList(s.Dir, registry), s.renew(registry))
	if err != nil {
		return err
	}
	if registry.Awaits(s.Host) && s.identity.Authority() == registry.Authority.Hash() {
		return s.identity.Move(ctx, s.conn, registry.Authority.Hash())
	}
	if s.roll.leading.Load() {
		return s.finishIfDone(ctx)
	}
	return nil
}

// renew signs this server's own certificate when one is due. It never goes back to a former CA.
func (s *server) renew(registry members.Registry) error {
	papers, authority := s.identity.Papers(), registry.Authority
	current := !s.identity.Due(time.Now()) && s.identity.Authority() == authority.Hash()
	if current || authority.Key == nil || papers.HasLeft(authority.Hash()) {
		return nil
	}
	self, err := pki.Own(s.Host, papers.Key)
	if err != nil {
		return err
	}
	certificate, err := pki.Authority(authority).Issue(self, true, time.Now())
	if err != nil {
		return err
	}
	return s.identity.Update(func(p *uplink.Papers) { p.Adopt(certificate, authority.Certificate, registry.FormerHashes()) })
}

// herald decides when hosts should ask for the roster. It repeats the news of a new CA ever more slowly,
// since a host may have asked a server that had yet to hear of it.
type herald struct {
	servers  [members.Replicas]string
	incoming string
	told     time.Time
	interval time.Duration
}

func (h *herald) isDue(registry members.Registry, now time.Time) bool {
	switch incoming := rosterOf(registry).Trust.Incoming; {
	case registry.Servers != h.servers || incoming != "" && incoming != h.incoming:
		*h = herald{registry.Servers, incoming, now, upkeepEvery}
	case incoming != "" && now.Sub(h.told) >= h.interval:
		h.told, h.interval = now, 2*h.interval
	default:
		return false
	}
	return true
}

// doubtMembership finds out about a revocation that this server's journal will never show, since the others have shut it out.
func (s *server) doubtMembership(ctx context.Context) error {
	for ; ctx.Err() == nil; pause(ctx, doubtEvery) {
		if !s.journal.Replicated() || s.identity.Papers().Founding {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(s.silent(ctx)), func(name string) bool { return name == s.Host })
		if len(others) < members.Replicas-1 {
			continue
		}
		if err := s.identity.Renew(ctx, others); uplink.IsRefusal(err) {
			return err
		}
	}
	return nil
}

// retireAfterFailover finishes the revocations of a leader that was lost in the middle of one, and those that a restore has repeated.
func (s *server) retireAfterFailover(ctx context.Context) {
	for done := false; ctx.Err() == nil; pause(ctx, upkeepEvery) {
		switch {
		case !s.roll.leading.Load() || s.identity.Papers().Founding:
			done = false
		case !done:
			done = s.RetireHosts(ctx, slices.Sorted(maps.Keys(s.Members().Revoked))) == nil
		}
	}
}
