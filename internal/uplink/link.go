package uplink

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/pki"
)

const (
	// A server that has not answered a ping within pingLimit is left for another.
	pingLimit = 5 * time.Second
	// longestPause bounds the random wait between rounds of reconnecting.
	longestPause = 3 * time.Second
	// checkEvery is how often a host looks at its certificate's age, and asks for the list of servers unprompted.
	checkEvery = 10 * time.Minute
	retryAfter = 2 * time.Second
)

// Link is a member's connection to the servers. It mends itself for as long as Keep runs.
type Link struct {
	Conn *nats.Conn

	id       *Identity
	token    *pki.Token
	log      *slog.Logger
	level    *slog.LevelVar
	warnings rate.Sometimes // of servers that are not the cluster's
	asking   sync.Mutex     // guards pool and moved
	pool     []string
	moved    move
	news     chan struct{} // the list of servers may have changed
	refused  chan struct{} // a server would not let this host in
}

// move is the last change of the CA of which this host has told the leader.
type move struct {
	authority  string
	reconnects uint64 // of the connection, by then
}

// Dial returns at once, even if no server answers. With a token, a host that the cluster has lost joins again.
// The level follows the server's log_level.
func Dial(id *Identity, token *pki.Token, log *slog.Logger, level *slog.LevelVar) (*Link, error) {
	papers := id.Papers()
	l := &Link{id: id, token: token, log: log, level: level, pool: papers.Servers, news: make(chan struct{}, 1), refused: make(chan struct{}, 1)}
	l.warnings.Interval = checkEvery
	connected := func(conn *nats.Conn) {
		log.Info("connected", "server", conn.ConnectedAddr())
		nudge(l.news)
	}
	var err error
	l.Conn, err = dialer{id.credentials, l.warnOfStranger}.connect(l.pool, papers.Name,
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.CustomReconnectDelay(backOff),
		nats.ReconnectBufSize(-1), // what was not sent is stale by the time it could be
		nats.FlusherTimeout(handshakeLimit), nats.ReconnectOnFlusherError(),
		nats.ConnectHandler(connected), nats.ReconnectHandler(connected), nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn("lost the server", "cause", err) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { l.complain(err) }))
	if err != nil {
		return nil, err
	}
	for subject, handler := range map[string]nats.MsgHandler{
		bus.Servers:   func(*nats.Msg) { nudge(l.news) },
		bus.LogLevel:  func(msg *nats.Msg) { _ = level.UnmarshalText(msg.Data) },
		bus.Elsewhere: l.moveOn,
	} {
		if _, err := l.Conn.Subscribe(subject, handler); err != nil {
			l.Conn.Close()
			return nil, err
		}
	}
	go l.ping(papers.Name)
	return l, nil
}

// ping finds out about a server that hangs or is cut off. NATS's own pings would not keep time with the host's beat.
func (l *Link) ping(host string) {
	for !l.Conn.IsClosed() {
		time.Sleep(momapi.UntilBeat(host, time.Now()))
		if l.Conn.IsConnected() && errors.Is(l.Conn.FlushTimeout(pingLimit), nats.ErrTimeout) {
			l.log.Warn("the server does not answer pings")
			_ = l.Conn.ForceReconnect() // fails only on a closed connection
		}
	}
}

func (l *Link) warnOfStranger(address string) {
	l.warnings.Do(func() {
		l.log.Warn("refusing a server that is not under this host's CA; if it was restored from an old backup, see docs/security.md", "server", address)
	})
}

func (l *Link) moveOn(msg *nats.Msg) {
	if string(msg.Data) == l.Conn.ConnectedServerName() {
		l.log.Info("this server reaches no leader; trying the others")
		_ = l.Conn.ForceReconnect() // fails only on a closed connection
	}
}

// backOff spreads the hosts out, since thousands lose a server at the same moment.
func backOff(round int) time.Duration {
	return rand.N(min(longestPause, time.Duration(round+1)*300*time.Millisecond))
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (l *Link) complain(err error) {
	if errors.Is(err, nats.ErrAuthorization) {
		l.log.Debug("a server does not let this host in")
		nudge(l.refused)
		return
	}
	l.log.Warn("trouble on the message bus", "error", err)
}

// Keep renews the certificate and follows the list of servers, until ctx ends. Its only error is that the host is no member.
func (l *Link) Keep(ctx context.Context) error {
	for doubted, admitted := false, false; ; {
		var err error
		if admitted = admitted || l.Conn.IsConnected(); doubted || l.id.Due(time.Now()) {
			// A server that is still loading refuses members too. Only the leader's word counts.
			err = l.id.enroll(ctx, l.token)
			if IsRefusal(err) {
				return err
			}
		}
		if err == nil && l.Conn.IsConnected() {
			_, err = l.Roster(ctx)
		}
		wait, refused := checkEvery, l.refused
		if err != nil {
			l.log.Debug("cannot check this host's membership", "error", err)
			wait = retryAfter
		}
		if doubted || !admitted { // ask the leader at most once in a while
			wait, refused = retryAfter, nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-refused:
			doubted = true
		case <-l.news:
			doubted = false
		case <-time.After(wait):
			doubted = !admitted // NATS reports no refusal before the first connection
		}
	}
}

// Roster asks for the list of servers, and from then on reconnects to those. It takes part in a change of the CA.
func (l *Link) Roster(ctx context.Context) (clusterapi.Roster, error) {
	l.asking.Lock()
	defer l.asking.Unlock()
	brief, cancel := context.WithTimeout(ctx, retryAfter)
	defer cancel()
	roster, err := clusterapi.Ask(brief, l.Conn, l.id.Papers().Name, clusterapi.GetRoster, clusterapi.RosterQuery{})
	if err != nil {
		return roster, err
	}
	l.level.Set(roster.LogLevel)
	return roster, errors.Join(l.followServers(addresses(roster.Servers)), l.followTrust(ctx, roster.Trust))
}

func (l *Link) followTrust(ctx context.Context, trust clusterapi.Trust) error {
	if l.id.Papers().Role == "server" {
		if err := l.id.Update(func(p *Papers) { p.Peers = trust.Keys }); err != nil {
			return err
		}
	}
	// After a reconnection the leader is told again, since it may have been restored from a backup.
	now := move{trust.Incoming, l.Conn.Stats().Reconnects}
	if trust.Incoming == "" || l.moved == now {
		return nil
	}
	if err := l.id.Move(ctx, l.Conn, trust.Incoming); err != nil {
		return err
	}
	l.log.Info("this host has moved to the new CA", "ca", l.id.Authority())
	l.moved = now
	return nil
}

func (l *Link) followServers(servers []string) error {
	if slices.Equal(servers, l.pool) {
		return nil
	}
	l.log.Info("the list of servers has changed", "servers", servers)
	l.pool = servers
	return errors.Join(l.Conn.SetServerPool(servers), l.id.Update(func(p *Papers) { p.Servers = servers }))
}
