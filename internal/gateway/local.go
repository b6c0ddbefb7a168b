package gateway

import (
	"bytes"
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/wire"
)

const longestProfile = 3 * time.Minute

// handler answers a request without passing it on. It returns an encoded api.Reply.
type handler func(context.Context, api.Forwarded) ([]byte, error)

func handle[Q, A any](_ api.Op[Q, A], answer func(context.Context, api.Caller, Q) (A, error)) handler {
	return func(ctx context.Context, ask api.Forwarded) ([]byte, error) {
		var question Q
		if err := wire.Decode(ask.Request.Body, &question); err != nil {
			return nil, malformed(err)
		}
		return api.Answer(answer(ctx, ask.Caller, question)), nil
	}
}

// ownsDaemon reports whether a user could read the daemon's files and memory anyway.
func ownsDaemon(uid uint32) bool { return uid == 0 || int(uid) == os.Geteuid() }

// status needs no leader to tell how the servers are.
func (g *Gateway) status(ctx context.Context, _ api.Caller, _ api.None) (overview clusterapi.Overview, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*pingLimit)
	defer cancel()
	if overview.Roster, err = clusterapi.Ask(ctx, g.Conn, g.Host, clusterapi.GetRoster, clusterapi.RosterQuery{Probe: true}); err != nil {
		return overview, err
	}
	overview.Pulse, _ = clusterapi.Ask(ctx, g.Conn, g.Host, clusterapi.Ping, clusterapi.PulseQuery{Count: true})
	return overview, nil
}

func (g *Gateway) profile(ctx context.Context, caller api.Caller, order clusterapi.ProfileOrder) ([]byte, error) {
	if !ownsDaemon(caller.UID) {
		if _, err := forward(ctx, g.relay, caller, clusterapi.Authorize, api.None{}); err != nil {
			return nil, err
		}
	}
	var out bytes.Buffer
	if order.Kind != "cpu" {
		profile := pprof.Lookup(order.Kind)
		if profile == nil {
			return nil, api.Errorf(api.BadValue, "there is no profile %+.40q: ask for cpu, heap, allocs or goroutine", order.Kind)
		}
		runtime.GC() // the heap's profile is as of the last collection
		err := profile.WriteTo(&out, 0)
		return out.Bytes(), err
	}
	if order.Duration <= 0 || order.Duration > longestProfile {
		return nil, api.Errorf(api.BadValue, "a CPU profile lasts up to %v, not %v", longestProfile, order.Duration)
	}
	if err := pprof.StartCPUProfile(&out); err != nil {
		return nil, api.Errorf(api.Busy, "another CPU profile is being taken: wait for it to end")
	}
	select {
	case <-ctx.Done():
	case <-time.After(order.Duration):
	}
	pprof.StopCPUProfile()
	return out.Bytes(), nil
}
