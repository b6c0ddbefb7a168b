package server

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/version"
	"github.com/kerf-hpc/kerf/server/internal/journal"
)

// machine is the core, with what the server adds to it while it leads.
type machine struct {
	journal.Machine
	s *server
}

func (m machine) Restore(snapshot io.Reader) error {
	err := m.Machine.Restore(snapshot)
	if err == nil {
		m.s.publishFirst()
	}
	return err
}

func (m machine) Lead(ctx context.Context, epoch uint64, log journal.Log) error {
	s := m.s
	s.roll.leading.Store(true)
	defer s.roll.leading.Store(false)
	var duties sync.WaitGroup
	defer duties.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	pings, err := answer(ctx, s, clusterapi.Ping, s.pulse)
	if err != nil {
		return err
	}
	defer pings()
	if s.identity != nil {
		joins, err := answer(ctx, s, clusterapi.Join, s.admit)
		if err != nil {
			return err
		}
		defer joins()
		duties.Go(func() { s.fillSeats(ctx) })
	}
	return m.Machine.Lead(ctx, epoch, &levelTeller{log, s, s.Level.Level()})
}

// levelTeller passes a new log_level on to login hosts, which get no settings from the core.
type levelTeller struct {
	journal.Log
	s    *server
	told slog.Level
}

func (t *levelTeller) Settled() {
	if level := t.s.Level.Level(); level != t.told {
		t.told = level
		_ = t.s.conn.Publish(bus.LogLevel, []byte(level.String())) // a host that misses it asks when it reconnects
	}
	t.Log.Settled()
}

func (s *server) pulse(ctx context.Context, host string, query clusterapi.PulseQuery) (clusterapi.Pulse, error) {
	pulse := clusterapi.Pulse{Leader: s.Host, Build: version.Number, Clock: time.Now().UnixMilli(), Format: s.Format()}
	if query.AwaitHost {
		if err := s.WaitHosts(ctx, []string{host}); err != nil {
			return pulse, api.Errorf(api.Unavailable, "the server has had no report from %s", host)
		}
	}
	if !query.Count {
		return pulse, nil
	}
	sum, err := s.Summary(ctx)
	pulse.Counts = clusterapi.Counts{
		Name: sum.Name, Hosts: sum.Hosts, HostsDown: sum.HostsDown, HostsOffline: sum.HostsOffline, GPUs: sum.GPUs, GPUsBusy: sum.GPUsBusy,
		Queued: sum.Queued, Held: sum.Held, Running: sum.Running, Unfinished: sum.Unfinished,
	}
	return pulse, err
}

// refuseAll answers every command with the cause for which the journal has stopped.
func (s *server) refuseAll(cause error) (relieved func()) {
	refusal := api.Answer(nil, api.Errorf(api.NoResources, "%v", cause))
	asks, err := s.conn.Subscribe(bus.Ask.All(), func(msg *nats.Msg) {
		if bus.MayReply(msg.Subject, msg.Reply) {
			_ = msg.Respond(refusal)
		}
	})
	if err != nil {
		return func() {}
	}
	return func() { _ = asks.Unsubscribe() }
}
