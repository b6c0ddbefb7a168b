package gateway

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// tether ties an interactive job to a session.
type tether struct {
	caller api.Caller
	job    string
	cut    context.CancelFunc // ends the renewals
}

// tie passes a Tether on, and renews it from then on. A session holds one: a second replaces the first.
func (s *session) tie(ctx context.Context, ask api.Forwarded) ([]byte, error) {
	var wanted api.Tethered
	if err := wire.Decode(ask.Request.Body, &wanted); err != nil {
		return nil, malformed(err)
	}
	reply, err := s.relay.send(ctx, ask)
	if err != nil || api.Open(reply, new(api.None)) != nil {
		return reply, err
	}
	if s.tether != nil {
		s.tether.cut()
		s.tether = nil
	}
	if !wanted.Dropped {
		renewing, cut := context.WithCancel(ctx)
		s.tether = &tether{ask.Caller, wanted.Job, cut}
		go s.tether.renew(renewing, s.relay)
	}
	return reply, nil
}

func (t *tether) renew(ctx context.Context, r *relay) {
	for ticks := time.Tick(api.TetherEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			_, _ = forward(ctx, r, t.caller, api.Tether, api.Tethered{Job: t.job}) // the server bears several misses
		}
	}
}

// dropTether ends the job of a command that has gone. If it is the daemon that goes, the command ties it again.
func (s *session) dropTether(ctx context.Context) {
	if s.tether == nil {
		return
	}
	s.tether.cut()
	if ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, client.Patience)
	defer cancel()
	_ = clusterapi.Persist(ctx, func() error { // failing that, the renewals run out
		_, err := forward(ctx, s.relay, s.tether.caller, api.Tether, api.Tethered{Job: s.tether.job, Dropped: true})
		return err
	})
}

// forward asks the leader something in a user's name.
func forward[Q, A any](ctx context.Context, r *relay, caller api.Caller, op api.Op[Q, A], question Q) (answer A, err error) {
	request := api.Request{Version: api.Version, Op: string(op), Key: rand.Text(), Body: wire.Encode(question)}
	reply, err := r.send(ctx, api.Forwarded{Caller: caller, Request: request})
	if err == nil {
		err = api.Open(reply, &answer)
	}
	return answer, err
}
