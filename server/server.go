// Package server is the daemon that keeps a cluster's jobs and decides where they run.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/gateway"
	"github.com/kerf-hpc/kerf/internal/uplink"
	"github.com/kerf-hpc/kerf/server/internal/broker"
	"github.com/kerf-hpc/kerf/server/internal/core"
	"github.com/kerf-hpc/kerf/server/internal/journal"
	"github.com/kerf-hpc/kerf/server/internal/state"
	"github.com/kerf-hpc/kerf/server/internal/web"
	"github.com/kerf-hpc/kerf/vnode"
)

// Options configure a server.
type Options struct {
	Dir   string
	Log   *slog.Logger
	Level *slog.LevelVar

	// Name and Qmgr set up a new cluster.
	Name, Qmgr string
	// Host is the server's own name: with Listen, the HOST:PORT at which other machines reach it.
	Host string

	// Listen is the address for other machines. Without one the server opens no port.
	Listen string
	// Token makes a new server join a cluster, instead of founding one.
	Token string

	// HTTP, if set, is the address of the dashboard and the metrics.
	HTTP string

	// Owner and Hosts are for a cluster in one process: who started it, and the hosts that its MOMs will report.
	Owner string
	Hosts []vnode.Host
	// Private serves no user but the one who runs the server.
	Private bool

	// Notice tells something to whoever starts the server.
	Notice func(format string, args ...any)
	// OnEntered is called once the ports, the address and the token have proved good.
	OnEntered func() error
	// OnReady is called, unless there is Beside, when the server serves, and its own replica is current.
	OnReady func()
	// OnWaiting is called at most once, before OnReady, if that depends on someone else. It is amiss unless all others are down.
	OnWaiting func(notice string, amiss bool)
	// Beside, if set, runs while the server does, for MOMs that share its process. The server
	// stops when it returns, and only then, so it can still use the server after ctx has ended.
	Beside func(ctx context.Context, local Local) error
}

// Local is a server as MOMs in its own process see it.
type Local interface {
	// Connect returns a connection to the server's bus.
	Connect() (*nats.Conn, error)
	// WaitHosts returns once the hosts take jobs.
	WaitHosts(ctx context.Context, names []string) error
	// RemoveHost forgets a host.
	RemoveHost(ctx context.Context, name string) error
	// Shutdown ends the running jobs, and starts no more.
	Shutdown(ctx context.Context) error
}

// Check returns the error that Run would meet in the settings or the ports of a new server.
func Check(options Options) error {
	if options.HTTP != "" {
		dashboard, _, err := web.Listen(options.HTTP)
		if err != nil {
			return err
		}
		defer dashboard.Close()
	}
	if options.Listen != "" {
		release, err := options.holdPorts()
		if err != nil {
			return err
		}
		release()
	}
	return core.Check(options.Name, options.Qmgr, options.Hosts)
}

// server ties a core to its journal and to the bus.
type server struct {
	Options
	*core.Core
	identity  *uplink.Identity // nil without a network
	broker    *broker.Broker
	journal   *journal.Journal
	conn      *nats.Conn
	roll      roll
	dashboard net.Listener // nil without HTTP
}

// Run serves until ctx ends. Jobs go on when it returns.
func Run(ctx context.Context, options Options) error {
	if err := takeBackup(options.Dir, options.Log); err != nil {
		return err
	}
	s := &server{Options: options}
	s.roll.changed = make(chan struct{}, 1)
	if s.HTTP != "" {
		if err := s.openDashboard(); err != nil {
			return err
		}
		defer s.dashboard.Close()
	}
	if s.Listen == "" {
		if err := s.OnEntered(); err != nil {
			return err
		}
		return s.run(ctx, nil, broker.Cluster{})
	}
	seats, err := s.enter(ctx)
	if err != nil || ctx.Err() != nil {
		return err
	}
	return s.run(ctx, &broker.Network{Listen: s.Listen, Advertise: s.Host, Own: s.identity}, seats)
}

func (s *server) openDashboard() (err error) {
	var warning string
	if s.dashboard, warning, err = web.Listen(s.HTTP); err != nil {
		return err
	}
	if warning != "" {
		s.Notice("%s", warning)
	}
	s.Notice("dashboard: http://%s/", s.dashboard.Addr())
	return nil
}

// ready says that the server serves, and what it still waits for, if anything.
func (s *server) ready(notice string) {
	if notice != "" {
		s.Notice("%s", notice)
	}
	s.OnReady()
}

func (s *server) run(ctx context.Context, network *broker.Network, seats broker.Cluster) (err error) {
	s.broker = broker.New(network, s.Log)
	s.journal, err = journal.Open(journal.Options{
		Dir: daemon.StateDir(s.Dir), Broker: s.broker, Log: s.Log, Join: seats, Format: state.Version,
		OnFull: s.refuseAll, OnCurrent: s.publish,
	})
	if err != nil {
		return err
	}
	defer s.journal.Close()
	if s.conn, err = s.Connect(); err != nil {
		return err
	}
	defer s.conn.Close()
	restore := lastRestore(s.Dir)
	s.Core, err = core.New(core.Options{
		Dir: s.Dir, Name: s.Name, Qmgr: s.Qmgr, Conn: s.conn, Host: s.Host, Owner: s.Owner,
		Log: s.Log, Level: s.Level, Hosts: s.Hosts, OnMembers: s.noteMembers,
		RestoredAt: restore.At, HighestJob: restore.HighestJob, FormerLogs: formerLogs(s.Dir),
	})
	if err != nil {
		return err
	}
	s.handleMembership()
	return errors.Join(s.serve(ctx), s.Close())
}

// Connect implements Local.
func (s *server) Connect() (*nats.Conn, error) {
	return s.broker.Connect(broker.Hosts, nats.CustomInboxPrefix(bus.Inbox.For(s.Host)))
}

func (s *server) serve(asked context.Context) error {
	// The gateway has a connection of its own, so that long answers do not queue behind hosts' reports.
	conn, err := s.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	rosters, err := answer(context.WithoutCancel(asked), s, clusterapi.GetRoster, s.roster) // also during a handover
	if err != nil {
		return err
	}
	defer rosters()
	commands, err := gateway.Listen(gateway.Options{
		Dir: s.Dir, Host: s.Host, Conn: conn, Log: s.Log, Private: s.Private, Backup: s.journal.Backup,
	})
	if err != nil {
		return err
	}
	// The journal stops first, so that this host's commands are passed on while it hands the lead over.
	running, stop := context.WithCancel(context.WithoutCancel(asked))
	defer stop()
	parts, ctx := errgroup.WithContext(running)
	journaling, leave := context.WithCancel(ctx)
	defer leave()
	parts.Go(func() error {
		err := s.journal.Run(journaling, machine{s.Core, s})
		if err == nil {
			s.sendHostsOn(ctx)
			stop()
		}
		return err
	})
	parts.Go(func() error { return commands.Serve(ctx) })
	if s.dashboard != nil {
		parts.Go(func() error { return web.Serve(ctx, s.dashboard, watched{s.Core, s.journal}, s.Log) })
	}
	if s.identity != nil {
		parts.Go(func() error { return s.keepMembership(ctx) })
		parts.Go(func() error { s.shedHosts(ctx); return nil })
	}
	parts.Go(func() error {
		defer leave()
		either, cancel := context.WithCancelCause(asked)
		defer cancel(nil)
		defer context.AfterFunc(ctx, func() { cancel(nil) })()
		if s.Beside != nil {
			if err := s.journal.Stalled(); err != nil { // its hosts would wait without a word
				return err
			}
			return s.Beside(either, s)
		}
		s.awaitService(either)
		<-either.Done()
		return nil
	})
	return parts.Wait()
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
