package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/version"
)

const (
	dialLimit   = 3 * time.Second
	answerLimit = client.Patience
)

// answer is what the daemon says about the cluster.
type answer struct {
	clusterapi.Overview
	asked, heard time.Time
	err          error
}

func (h *host) ask() (a answer) {
	a.asked = time.Now()
	a.Overview, a.err = callOnce(h.Dir, clusterapi.Status, api.None{})
	a.heard = time.Now()
	return a
}

// callOnce neither retries nor waits long, as commands do.
func callOnce[Q, A any](dir string, op api.Op[Q, A], question Q) (answer A, err error) {
	conn, err := client.DialDir(dir)
	if err != nil {
		return answer, err
	}
	defer conn.Close()
	conn.Patience = 0
	limit := time.AfterFunc(answerLimit, func() { conn.Close() })
	if answer, err = client.Call(conn, op, question); !limit.Stop() {
		err = fmt.Errorf("the daemon did not answer within %v", answerLimit)
	}
	return answer, err
}

func (h *host) checkServer(ctx context.Context, r *report) {
	servers := h.papers.Servers
	if h.Token != nil {
		servers = h.Token.Servers
	}
	if h.pid == 0 || h.Token != nil {
		reach(ctx, r, servers)
		return
	}
	a := h.cluster()
	if a.err != nil {
		r.fail(a.err.Error(), "see the logs of this daemon and of the server")
		reach(ctx, r, servers)
		return
	}
	for seat, state := range a.Roster.States {
		if address := a.Roster.Servers[seat]; address != "" && state.State == clusterapi.Down {
			r.warn("the server "+address+" is down", "start or replace it")
		}
	}
	if a.Pulse.Build == "" {
		r.fail("no server leads", "start those that are down, or see the servers' logs")
		return
	}
	r.ok("%s leads %s", cmp.Or(a.Pulse.Leader, "this host"), a.Pulse.Counts.Name)
	if a.Pulse.Build != version.Number {
		r.warn("it runs Kerf "+a.Pulse.Build+", and this host "+version.Number, "finish the upgrade: servers first, then hosts")
	}
	if h.noJobsBecause() == "" {
		h.checkStanding(r)
	}
}

// checkStanding reports the vnodes of this host to which the server gives no work.
func (h *host) checkStanding(r *report) {
	page, err := callOnce(h.Dir, api.ListObjects, api.ObjectQuery{Object: api.Vnode, Names: []string{h.settings.Host}})
	switch {
	case err != nil && api.AsError(err).Code == api.Unauthorized: // a compute host may ask only for managers, and users with a job on it
	case err != nil:
		r.fail(err.Error(), "see the logs of this daemon and of the server")
	case len(page.Records) == 0:
		r.fail("it does not list this host, "+h.settings.Host, "see the daemon's log")
	}
	for _, vnode := range page.Records {
		if state := vnode.Attrs.Get("state", ""); strings.Contains(state, "offline") || strings.Contains(state, "down") {
			r.warn(fmt.Sprintf("it has %s as %s: %s", vnode.Name, state, cmp.Or(vnode.Attrs.Get("comment", ""), "no comment")),
				`once that is mended, run "pbsnodes -r '`+vnode.Name+`'"`)
		}
	}
}

// reach tries each server's port, to tell the name service from a firewall and from a server that is down.
func reach(ctx context.Context, r *report, servers []string) {
	results := make([]error, len(servers))
	var all sync.WaitGroup
	for i, address := range servers {
		all.Go(func() {
			var conn net.Conn
			if conn, results[i] = (&net.Dialer{Timeout: dialLimit}).DialContext(ctx, "tcp", address); results[i] == nil {
				conn.Close()
			}
		})
	}
	all.Wait()
	for i, address := range servers {
		unknown, byName := errors.AsType[*net.DNSError](results[i])
		switch {
		case results[i] == nil:
			r.ok("%s takes connections", address)
		case byName:
			r.fail(fmt.Sprintf("cannot find the address of %s: %s", unknown.Name, unknown.Err), "add it to DNS or /etc/hosts")
		case errors.Is(results[i], syscall.ECONNREFUSED):
			r.fail(address+" refuses connections", "start the server there, or open the port in its firewall")
		default:
			r.fail(fmt.Sprintf("cannot reach %s: %v", address, errors.Unwrap(results[i])), "check that it is up, and that routes and firewalls let TCP through to that port")
		}
	}
}
