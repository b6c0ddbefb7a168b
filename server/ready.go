package server

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/kerf-hpc/kerf/server/internal/journal"
	"github.com/kerf-hpc/kerf/server/internal/watch"
)

// awaitService says that the server is ready once it is safe to stop another: when this one leads, or its own replica is current.
func (s *server) awaitService(ctx context.Context) {
	for began, told := time.Now(), false; ctx.Err() == nil; pause(ctx, 10*time.Millisecond) {
		if !s.journal.Replicated() {
			if _, err := s.Summary(ctx); err == nil && !s.identity.Papers().Founding {
				s.ready("")
				return
			}
			if err := s.journal.Stalled(); err != nil {
				s.ready(err.Error())
				return
			}
			continue
		}
		switch waited := time.Since(began); {
		case s.journal.Current() && s.registry().Seat(s.Host) >= 0 && s.settled(ctx, waited):
			s.ready("")
			return
		case told:
		case waited > alonePatience && s.journal.Status().Applied > 0 && s.alone(ctx):
			told = true
			s.OnWaiting("no other server answers; the cluster serves once a second is up", false)
		case waited > 2*peerPatience:
			told = true
			s.OnWaiting(`this server runs, but has not caught up with the others yet: `+
				`stop no other server until "kerf status" calls this one a follower`, true)
		}
		pause(ctx, 40*time.Millisecond)
	}
}

// settled gives servers that started at the same time a moment to be current too, so that a script finds all three ready.
func (s *server) settled(ctx context.Context, waited time.Duration) bool {
	behind := func(peer journal.Status) bool { return peer.Up && !peer.Current }
	return waited > electionPatience || !slices.ContainsFunc(s.journal.Peers(ctx), behind)
}

// alone reports whether no other server has its port open. One that has may only be slow to let this one in.
func (s *server) alone(ctx context.Context) bool {
	if up, _ := s.company(ctx); up > 1 {
		return false
	}
	open := slices.ContainsFunc(s.journal.Servers(), func(address string) bool {
		return address != "" && address != s.Host && listens(ctx, address)
	})
	if open {
		pause(ctx, lookEvery) // the other logs each connection that says nothing
	}
	return !open
}

func listens(ctx context.Context, address string) bool {
	conn, err := (&net.Dialer{Timeout: reachLimit}).DialContext(ctx, "tcp", address)
	if err != nil {
		return false
	}
	conn.Close()
	return true
}

var errBehind = errors.New("this server is not ready: it is loading, catching up, or reaches no leader")

// watched is the core as monitoring sees it: a standby is healthy only if it could take over.
type watched struct {
	watch.Source
	journal *journal.Journal
}

func (w watched) Health(ctx context.Context) error {
	err := w.Source.Health(ctx)
	if errors.Is(err, watch.ErrStandby) && !w.journal.Current() {
		return errBehind
	}
	return err
}
