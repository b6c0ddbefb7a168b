package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/gateway"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/internal/uplink"
	"github.com/kerf-hpc/kerf/server/internal/broker"
	"github.com/kerf-hpc/kerf/server/internal/journal"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

const (
	standbyAsksEvery = 200 * time.Millisecond
	// peerPatience is how long a starting server waits for the others before it says so.
	peerPatience = 30 * time.Second
)

// enter finds out what part this server has in its cluster. A new one that joins is a standby until there
// are three, and enter then returns their seats.
func (s *server) enter(ctx context.Context) (seats broker.Cluster, err error) {
	release, err := s.holdPorts()
	if err != nil {
		return seats, err
	}
	defer release()
	if s.identity, err = uplink.Open(s.Dir, s.Host); err != nil {
		return seats, err
	}
	papers, journaled := s.identity.Papers(), journal.Exists(daemon.StateDir(s.Dir))
	if papers.Name != s.Host {
		return seats, fmt.Errorf("this server is known to its cluster as %s: keep that address, or restore a backup in a new folder", papers.Name)
	}
	var token *pki.Token
	if s.Token != "" {
		parsed, err := pki.ParseToken(s.Token)
		if err != nil {
			return seats, err
		}
		if token = &parsed; token.Role != string(members.Server) {
			return seats, fmt.Errorf(`the token is for a %s host: make one with "kerf token server"`, token.Role)
		}
	}
	if papers.Founding || papers.Role == "" && (token == nil || journaled) {
		err = s.identity.Update(func(p *uplink.Papers) { p.Role, p.Founding = string(members.Server), true })
	} else {
		err = s.identity.Join(ctx, token)
	}
	if err == nil {
		err = s.OnEntered()
	}
	if err != nil || journaled || s.identity.Papers().Founding {
		return seats, err
	}
	if len(s.identity.Papers().Servers) == 0 {
		return seats, fmt.Errorf(`the journal in %s is gone: bring back a backup with "kerf restore FILE"`, daemon.StateDir(s.Dir))
	}
	return s.standBy(ctx, token)
}

// holdPorts takes both of a server's ports, so that a clash shows now and not when the third server joins.
// The leader finds out that a standby is there by connecting to one.
func (o Options) holdPorts() (release func(), err error) {
	for _, address := range []string{o.Listen, o.Host} {
		if _, _, err := broker.SplitAddress(address); err != nil {
			return nil, err
		}
	}
	var listeners []net.Listener
	release = func() {
		for _, listener := range listeners {
			listener.Close()
		}
	}
	for _, address := range []string{o.Listen, broker.PeerAddress(o.Listen)} {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			release()
			if errno, ok := errors.AsType[syscall.Errno](err); ok {
				err = errno
			}
			return nil, fmt.Errorf("cannot listen on %s: %w; give --listen an address of this host, with a free port and a free port above it", address, err)
		}
		listeners = append(listeners, listener)
		go turnAway(listener)
	}
	return release, nil
}

func turnAway(listener net.Listener) {
	for {
		visitor, err := listener.Accept()
		if err != nil {
			return
		}
		visitor.Close()
	}
}

// standBy serves this host's commands as a login host would, until the journal is to be replicated.
func (s *server) standBy(ctx context.Context, token *pki.Token) (seats broker.Cluster, err error) {
	link, err := uplink.Dial(s.identity, token, s.Log, s.Level)
	if err != nil {
		return seats, err
	}
	defer link.Conn.Close()
	commands, err := gateway.Listen(gateway.Options{Dir: s.Dir, Host: s.Host, Conn: link.Conn, Log: s.Log})
	if err != nil {
		return seats, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return commands.Serve(ctx) })
	parts.Go(func() error { return link.Keep(ctx) })
	parts.Go(func() (err error) {
		defer stop()
		seats, err = s.awaitSeats(ctx, link)
		return err
	})
	err = parts.Wait()
	return seats, err
}

func (s *server) awaitSeats(ctx context.Context, link *uplink.Link) (broker.Cluster, error) {
	for began, told := time.Now(), false; ctx.Err() == nil; pause(ctx, standbyAsksEvery) {
		roster, err := link.Roster(ctx)
		seat, late := slices.Index(roster.Servers, s.Host), time.Since(began) > peerPatience
		switch {
		case roster.Replicated && seat >= 0:
			return broker.Cluster{Seat: seat, Servers: roster.Servers}, nil
		case told:
		case slices.Contains(roster.Servers, ""):
			told = true
			s.ready("this server is a standby, and keeps no copy of the journal until a third has joined")
		case late && err != nil:
			told = true
			s.ready("no server answers; this standby goes on trying")
		case late:
			return broker.Cluster{}, errors.New(`the leader does not reach both other servers on the port above --listen: ` +
				`see "kerf status" there, start the one that is down or open the port, and start this one again`)
		}
	}
	return broker.Cluster{}, nil
}
