package broker

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	mathrand "math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type credentials struct {
	authority string
	chain     *tls.Certificate
}

func (c credentials) Authority() string             { return c.authority }
func (c credentials) Certificate() *tls.Certificate { return c.chain }

// site is a broker on loopback, with its CA and its members.
type site struct {
	*Broker
	authority pki.Authority
	registry  members.Registry
	own       *credentials
}

func newSite(t *testing.T, replicated bool) *site {
	s := &site{authority: must(pki.NewAuthority(time.Now()))}
	s.own = new(s.issue(s.authority, "server", members.Server, time.Now()))
	s.registry.Authority = members.Authority(s.authority)
	for attempt := 0; ; attempt++ {
		address := fmt.Sprint("127.0.0.1:", 10000+2*mathrand.N(5000))
		var cluster Cluster
		if replicated {
			cluster.Servers = []string{address, address, ""} // NATS insists on a route
		}
		s.Broker = New(&Network{Listen: address, Advertise: address, Own: s.own}, slog.New(slog.DiscardHandler))
		if err := s.Start(t.TempDir(), cluster); err == nil {
			t.Cleanup(s.Stop)
			return s
		} else if attempt == 10 {
			t.Fatal(err)
		}
	}
}

func (s *site) issue(by pki.Authority, name string, role members.Role, at time.Time) credentials {
	key := pki.NewKey()
	certificate := must(by.Issue(must(pki.Own(name, key)), role == members.Server, at))
	return credentials{pki.Hash(s.authority.Certificate), must(pki.Chain(key, certificate, by.Certificate))}
}

func (s *site) change(change members.Change) {
	s.registry.Apply(change)
	s.Admit(s.registry.Clone())
}

func (s *site) enrol(own credentials, role members.Role) credentials {
	s.change(members.Change{Join: &members.Host{Name: own.chain.Leaf.Subject.CommonName, Role: role, Key: pki.KeyOf(own.chain.Leaf)}})
	return own
}

func (s *site) member(name string, role members.Role) credentials {
	return s.enrol(s.issue(s.authority, name, role, time.Now()), role)
}

func (s *site) nobody() credentials {
	return credentials{pki.Hash(s.authority.Certificate), &tls.Certificate{}}
}

func (s *site) connect(t *testing.T, own credentials, more ...nats.Option) (*nats.Conn, error) {
	conn, err := nats.Connect(s.network.Listen, append(more, nats.Secure(pki.FromMember(own)), nats.TLSHandshakeFirst(), nats.NoReconnect(),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))...)
	t.Cleanup(conn.Close)
	return conn, err
}

func TestAHostUsesOnlyItsOwnSubjects(t *testing.T) {
	s, alias := newSite(t, false), "_"+rand.Text()
	mom, login := s.member("cn1.site", members.Mom), s.member("login", members.Login)
	for _, test := range []struct {
		who      credentials
		verb     string
		may, not string
	}{
		{mom, "publish", "ask.cn1%2Esite report.cn1%2Esite answer.cn1%2Esite.1",
			"ask.login report.cn2 ask.cn1 command.cn1%2Esite call.cn2 leader servers inbox.login.1 journal $JS.API.STREAM.NAMES $SYS.REQ.SERVER.PING"},
		{mom, "subscribe", "command.cn1%2Esite call.cn1%2Esite inbox.cn1%2Esite.> leader", "command.cn2 command.* inbox.> ask.* join.* > journal"},
		{login, "publish", "ask.login ping.login", "report.login answer.login.1 ask.cn2"},
		{login, "subscribe", "inbox.login.> leader servers", "command.login call.login"},
		{s.nobody(), "publish", "join." + alias, "join.other ask." + alias + " roster." + alias},
		{s.nobody(), "subscribe", "inbox." + alias + ".>", "inbox.login.> leader join.*"},
	} {
		for _, subject := range strings.Fields(test.may + " " + test.not) {
			conn := must(s.connect(t, test.who, nats.UserInfo(alias, "")))
			if test.verb == "publish" {
				must(0, conn.Publish(subject, nil))
			} else {
				must(conn.SubscribeSync(subject))
			}
			must(0, conn.Flush())
			refused := errors.Is(conn.LastError(), nats.ErrPermissionViolation)
			if want := !strings.Contains(" "+test.may+" ", " "+subject+" "); refused != want {
				t.Errorf("%s %s: refused is %v", test.verb, subject, refused)
			}
			conn.Close()
		}
	}
}

type guesser struct{ server.ClientAuthentication }

func (guesser) Kind() int                                   { return server.CLIENT }
func (guesser) GetTLSConnectionState() *tls.ConnectionState { return nil }
func (guesser) GetOpts() *server.ClientOpts {
	return &server.ClientOpts{Username: string(Store), Password: "guess"}
}

func TestWhoIsTurnedAway(t *testing.T) {
	s := newSite(t, false)
	s.member("cn1", members.Mom)
	foreign := must(pki.NewAuthority(time.Now()))
	for name, test := range map[string]struct {
		who  credentials
		user string
	}{
		"a member's name with another key": {who: s.issue(s.authority, "cn1", members.Mom, time.Now())},
		"no member":                        {who: s.issue(s.authority, "cn2", members.Mom, time.Now())},
		"another CA":                       {who: s.enrol(s.issue(foreign, "cn3", members.Mom, time.Now()), members.Mom)},
		"an expired certificate":           {who: s.enrol(s.issue(s.authority, "cn4", members.Mom, time.Now().Add(-pki.Lifetime-time.Hour)), members.Mom)},
		"a stranger under a member's name": {s.nobody(), "cn1"},
		"the store's secret, from outside": {s.nobody(), string(Store)},
	} {
		if _, err := s.connect(t, test.who, nats.UserInfo(test.user, s.door.secret)); err == nil {
			t.Errorf("%s got in", name)
		}
	}
	if s.door.Check(guesser{}) {
		t.Error("a connection without TLS got in without the secret")
	}
	if _, err := s.connect(t, credentials{pki.Hash(foreign.Certificate), &tls.Certificate{}}); !errors.Is(err, pki.ErrStranger) {
		t.Errorf("a host of another cluster got %v", err)
	}
}

func TestARevokedHostIsPutOut(t *testing.T) {
	s := newSite(t, false)
	revoked, closed := s.member("cn1", members.Mom), make(chan struct{})
	must(s.connect(t, revoked, nats.ClosedHandler(func(*nats.Conn) { close(closed) })))
	other := must(s.connect(t, s.member("cn2", members.Mom)))
	s.change(members.Change{Revoke: []string{"cn1"}})
	<-closed
	if _, err := s.connect(t, revoked); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("it connects again with %v", err)
	}
	if err := errors.Join(other.Publish(bus.Ping.For("cn2"), nil), other.Flush()); err != nil {
		t.Error(err)
	}
}

func TestOnlyServersReachThePeerPort(t *testing.T) {
	s := newSite(t, true)
	retired := s.member("old:1", members.Server)
	s.change(members.Change{Revoke: []string{"old:1"}})
	for name, who := range map[string]credentials{
		"a server": s.member("new:1", members.Server), "a MOM": s.member("cn1", members.Mom), "a retired server": retired, "a stranger": s.nobody(),
	} {
		// A route's INFO follows the handshake, and only for a peer that passed it.
		conn, err := tls.Dial("tcp", PeerAddress(s.network.Listen), pki.ToServer(who))
		if err == nil {
			_, err = io.ReadFull(conn, make([]byte, len("INFO")))
			conn.Close()
		}
		if (err == nil) != (name == "a server") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAHostThatComesWhileTheOnlyServerLoadsWaitsForIt(t *testing.T) {
	var d door
	d.open = make(chan struct{})
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for name, greet := range map[string]func(*tls.ClientHelloInfo) (*tls.Config, error){
		"with other servers": d.usher(t.Context(), true), "at a server that stops": d.usher(stopped, false),
	} {
		if _, err := greet(nil); !errors.Is(err, errLoading) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	time.AfterFunc(10*time.Millisecond, func() { close(d.open) })
	if _, err := d.usher(t.Context(), false)(&tls.ClientHelloInfo{}); err != nil {
		t.Error(err)
	}
}

// beginChange gives the site a new CA, and its server a certificate from that. No connection may be in the making.
func (s *site) beginChange() {
	former := []members.Authority{members.Authority(s.authority)}
	s.authority = must(pki.NewAuthority(time.Now()))
	*s.own = s.issue(s.authority, "server", members.Server, time.Now())
	s.change(members.Change{Begin: &members.Succession{Authority: members.Authority(s.authority), Former: former}})
}

func TestTheOldCAServesHostsUntilTheChangeIsFinished(t *testing.T) {
	s := newSite(t, false)
	old := s.authority
	s.beginChange()
	moved, unmoved := s.member("cn1", members.Mom), s.enrol(s.issue(old, "cn2", members.Mom, time.Now()), members.Mom)
	unmoved.authority = pki.Hash(old.Certificate)
	unlisted := s.issue(old, "cn1", members.Mom, time.Now())
	unlisted.authority = unmoved.authority
	for _, finished := range []bool{false, true} {
		s.change(members.Change{Finish: finished})
		for name, test := range map[string]struct {
			config *tls.Config
			getsIn bool
		}{
			"a host that has moved":            {pki.FromMember(moved), true},
			"a host that has not":              {pki.FromMember(unmoved), !finished},
			"a host that names no CA":          {pki.ToServer(unmoved), !finished},
			"a member's name with another key": {pki.FromMember(unlisted), false},
		} {
			conn, err := nats.Connect(s.network.Listen, nats.Secure(test.config), nats.TLSHandshakeFirst(), nats.NoReconnect())
			conn.Close()
			if (err == nil) != test.getsIn {
				t.Errorf("%s, with the change finished: %t, got %v", name, finished, err)
			}
		}
	}
}

func TestServersKnowEachOtherByKeyWhileTheCAChanges(t *testing.T) {
	s := &site{Broker: New(nil, slog.New(slog.DiscardHandler)), authority: must(pki.NewAuthority(time.Now())), own: &credentials{}}
	lagging, unlisted := s.member("b:1", members.Server), s.issue(s.authority, "b:1", members.Server, time.Now())
	s.TrustPeers(s.registry.ServerKeys())
	s.beginChange()
	verify := s.door.peerTLS(&Network{Own: s.own}).VerifyConnection
	for name, test := range map[string]struct {
		who    credentials
		getsIn bool
	}{
		"a server that has yet to move":   {lagging, true},
		"another key under the old CA":    {unlisted, false},
		"an unknown server under the new": {s.issue(s.authority, "c:1", members.Server, time.Now()), true},
	} {
		chain := []*x509.Certificate{test.who.chain.Leaf, must(x509.ParseCertificate(test.who.chain.Certificate[1]))}
		if err := verify(tls.ConnectionState{PeerCertificates: chain}); (err == nil) != test.getsIn {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
