package uplink

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/pki"
)

const (
	handshakeLimit = 10 * time.Second
	// joinPatience is how long a host's first start waits for a server.
	joinPatience = 30 * time.Second
)

// stranger knows a cluster's CA, and shows no certificate.
type stranger string

func (s stranger) Authority() string           { return string(s) }
func (stranger) Certificate() *tls.Certificate { return &tls.Certificate{} }

// Join makes sure that the host has a certificate. The token, which may be nil, is needed only for its first.
// A later one only tells it of more servers.
func (id *Identity) Join(ctx context.Context, token *pki.Token) error {
	switch joined := id.Joined(); {
	case joined && token == nil:
		return nil
	case joined && token.Authority != id.Authority():
		return errors.New("the folder belongs to another cluster than the token: leave the token out, or give a new folder with --dir")
	case joined:
		return id.Update(func(p *Papers) { p.Servers = addresses(slices.Concat(p.Servers, token.Servers)) })
	case token == nil:
		return errors.New(`this host has not joined a cluster: give --join a token from "kerf token" on a server`)
	}
	// The key is stored first, so that a host that misses the answer can ask again under its name.
	if err := id.Update(func(p *Papers) { p.Role, p.Founding = token.Role, false }); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, joinPatience)
	defer cancel()
	return clusterapi.Persist(ctx, func() error { return id.enroll(ctx, token) })
}

// enroll asks once for a certificate. It comes as a stranger, so it works after the last one has expired.
func (id *Identity) enroll(ctx context.Context, token *pki.Token) error {
	papers, authority := id.Papers(), id.Authority()
	request, err := pki.Apply(papers.Name, papers.Key)
	if err != nil {
		return err
	}
	application, servers := clusterapi.Application{Request: request}, papers.Servers
	if token != nil {
		application.Secret, authority = token.Secret, token.Authority
		servers = addresses(slices.Concat(servers, token.Servers))
	}
	alias, where := "_"+rand.Text(), strings.Join(servers, ", ")
	conn, err := dial(servers, stranger(authority), alias, nats.UserInfo(alias, ""), nats.NoReconnect())
	switch {
	case errors.Is(err, pki.ErrStranger):
		return fmt.Errorf("the server at %s belongs to another cluster: make a new token there", where)
	case err != nil:
		return api.Errorf(api.Unavailable, "cannot reach a server at %s: %v; check that it runs, and that no firewall is in the way", where, err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	admission, err := clusterapi.Ask(ctx, conn, alias, clusterapi.Join, application)
	if err != nil {
		return err
	}
	return id.Update(func(p *Papers) {
		p.Certificate, p.Authority, p.Role = admission.Certificate, admission.Authority, admission.Role
		p.Servers = addresses(admission.Roster.Servers)
	})
}

// addresses drops free seats and repeats.
func addresses(servers []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(servers))), func(s string) bool { return s == "" })
}

func dial(servers []string, credentials pki.Credentials, name string, more ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(strings.Join(servers, ","), append([]nats.Option{
		nats.Secure(pki.ToServer(credentials)), nats.TLSHandshakeFirst(), nats.Timeout(handshakeLimit),
		nats.CustomInboxPrefix(bus.Inbox.For(name)), nats.IgnoreDiscoveredServers(),
	}, more...)...)
}
