// Package gateway serves the commands of one host. The kernel names each caller, and the gateway
// sends the request on to the leading server. It never sends one twice: the command does, under the same key.
package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/clusterapi"
)

// Options configure a Gateway.
type Options struct {
	Dir  string
	Host string     // this daemon's name on the bus
	Conn *nats.Conn // with its inbox under that name
	Log  *slog.Logger
	// Private serves only the user who runs the daemon.
	Private bool
	// Backup is set on a server.
	Backup Source
}

// Gateway is a daemon's socket.
type Gateway struct {
	Options
	listener *net.UnixListener
	relay    *relay
	users    users
	local    map[string]handler
}

// Listen makes the socket. Commands can connect from now on, and are answered once Serve runs.
func Listen(options Options) (g *Gateway, err error) {
	g = &Gateway{Options: options, relay: newRelay(options.Conn, options.Host)}
	g.local = map[string]handler{
		string(clusterapi.Status):  handle(clusterapi.Status, g.status),
		string(clusterapi.Profile): handle(clusterapi.Profile, g.profile),
	}
	mode := os.FileMode(0o666)
	if g.Private {
		mode = 0o600
	}
	g.listener, err = listen(g.Dir, mode)
	return g, err
}

// Serve answers commands until ctx ends. It leaves the socket's file, so that they wait for the next gateway.
func (g *Gateway) Serve(ctx context.Context) error {
	defer g.listener.Close()
	defer context.AfterFunc(ctx, func() { g.listener.Close() })()
	stopWatching, err := g.relay.watch()
	if err != nil {
		return err
	}
	defer stopWatching()
	var sessions sync.WaitGroup
	defer sessions.Wait()
	for {
		link, err := g.listener.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil
		case err != nil: // such as being out of descriptors, which passes
			g.Log.Warn("cannot accept a command", "error", err)
			time.Sleep(100 * time.Millisecond)
		default:
			sessions.Go(func() { g.converse(ctx, link) })
		}
	}
}
