package broker

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/time/rate"

	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

// A stranger names itself at random, so that nobody else can listen for its answer.
// The name begins with a character that no member's does.
var strangerName = regexp.MustCompile(`^_[A-Z2-7]{26}$`)

const (
	strangerStay = time.Minute
	// longestWait leaves a host time for its handshake, which it gives up after 10 s.
	longestWait                         = 8 * time.Second
	handshakesPerCore, handshakesAtOnce = 400, 16 // the first is in a second
	// visitsPerHost bounds one host's connections. It has more than one only while old ones time out.
	visitsPerHost = 4
)

// door admits connections, and remembers them so that a revoked host can be put out.
type door struct {
	secret  string // of in-process connections
	running *atomic.Pointer[server.Server]
	open    chan struct{} // closed once it has been told the members
	opening sync.Once

	mu      sync.Mutex
	members members.Registry
	own     pki.Credentials
	peers   []string // the keys of the cluster's servers
	visits  map[string][]visit
}

type visit struct {
	client uint64
	key    string
}

var errLoading = errors.New("this server is still loading its journal")

// usher returns the step of a handshake before its dear part. After a restart thousands of hosts come at once,
// and would take the cores that load the queue and answer users. So they wait until members can get in,
// unless there are other servers to try, and then come in at a steady rate.
func (d *door) usher(serving context.Context, others bool) func(*tls.ClientHelloInfo) (*tls.Config, error) {
	turns := rate.NewLimiter(rate.Limit(handshakesPerCore*runtime.NumCPU()), handshakesAtOnce)
	return func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		ctx, cancel := context.WithTimeout(serving, longestWait)
		defer cancel()
		if !others {
			select {
			case <-d.open:
			case <-ctx.Done():
			}
		}
		select {
		case <-d.open:
		default:
			return nil, errLoading
		}
		if err := turns.Wait(ctx); err != nil {
			return nil, err
		}
		return d.greet(pki.Trusted(hello))
	}
}

// greet returns the configuration for a host that trusts another of the cluster's CAs than this server does, or else nil.
// Under a CA that has been given up a host can only ask to join, and so learns why it is out.
func (d *door) greet(trusted string) (*tls.Config, error) {
	d.mu.Lock()
	registry, own := d.members, d.own
	d.mu.Unlock()
	authority, found := registry.Outgoing() // for a host that names none
	switch {
	case trusted == "":
	case trusted == registry.Authority.Hash() && trusted != own.Authority(): // this server is about to move
		authority, found = registry.Authority, true
	default:
		authority, found = registry.FormerAuthority(trusted)
	}
	if !found {
		return nil, nil
	}
	credentials, err := pki.Authority(authority).Adopt(own.Certificate(), time.Now())
	if err != nil {
		return nil, err
	}
	return pki.FromHosts(credentials), nil
}

// Check implements server.Authentication.
func (d *door) Check(c server.ClientAuthentication) bool {
	ns := d.running.Load()
	if ns == nil || c.Kind() != server.CLIENT {
		return false
	}
	account, user := Hosts, &server.User{}
	switch given, state := c.GetOpts(), c.GetTLSConnectionState(); {
	case state == nil:
		if subtle.ConstantTimeCompare([]byte(given.Password), []byte(d.secret)) != 1 {
			return false
		}
		account = Account(given.Username)
	case len(state.PeerCertificates) == 0:
		if !strangerName.MatchString(given.Username) {
			return false
		}
		user.Permissions = permit([]string{bus.Join.For(given.Username)}, []string{beneath(bus.Inbox, given.Username)})
		user.ConnectionDeadline = time.Now().Add(strangerStay)
	default:
		certificate := state.PeerCertificates[0]
		host, ok := d.admit(certificate, state.PeerCertificates[1], c.GetID()) // pki.Verify has seen that there are two
		if !ok {
			return false
		}
		user.Username, user.Permissions, user.ConnectionDeadline = host.Name, rights(host), certificate.NotAfter
	}
	var err error
	if user.Account, err = ns.LookupAccount(string(account)); err != nil {
		return false
	}
	c.RegisterUser(user)
	return true
}

func rights(host members.Host) *server.Permissions {
	name := host.Name
	publish := []string{bus.Ask.For(name), bus.Roster.For(name), bus.Ping.For(name), bus.Join.For(name)}
	subscribe := []string{beneath(bus.Inbox, name), bus.Leader, bus.Servers, bus.Elsewhere, bus.LogLevel}
	if host.Role == members.Mom {
		publish = append(publish, bus.Report.For(name), beneath(bus.Answer, name))
		subscribe = append(subscribe, bus.Command.For(name), bus.Call.For(name))
	}
	return permit(publish, subscribe)
}

func permit(publish, subscribe []string) *server.Permissions {
	return &server.Permissions{
		Publish:   &server.SubjectPermission{Allow: publish},
		Subscribe: &server.SubjectPermission{Allow: subscribe},
	}
}

func beneath(family bus.Subject, host string) string { return family.For(host) + ".>" }

func (d *door) admit(certificate, authority *x509.Certificate, client uint64) (members.Host, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	host := d.members.Hosts[certificate.Subject.CommonName]
	if host.Key != pki.KeyOf(certificate) || d.members.HasGivenUp(pki.Hash(authority.Raw)) {
		return host, false
	}
	if d.visits == nil {
		d.visits = map[string][]visit{}
	}
	visits := append(d.visits[host.Name], visit{client, host.Key})
	if len(visits) > visitsPerHost {
		d.putOut(visits[0])
		visits = visits[1:]
	}
	d.visits[host.Name] = visits
	return host, true
}

func (d *door) putOut(v visit) {
	if ns := d.running.Load(); ns != nil {
		go ns.DisconnectClientByID(v.client) //nolint:errcheck // fails only if the client has gone already
	}
}

// forgetAll is for a stopped server: the next one numbers its clients afresh.
func (d *door) forgetAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.visits = nil
}

// Admit sets who may connect, and disconnects everyone else. It does not block.
func (b *Broker) Admit(registry members.Registry) {
	d := &b.door
	d.mu.Lock()
	defer d.mu.Unlock()
	d.members = registry
	if b.network != nil {
		d.own = b.network.Own
	}
	d.opening.Do(func() { close(d.open) })
	for name, visits := range d.visits {
		d.visits[name] = slices.DeleteFunc(visits, func(v visit) bool {
			revoked := v.key != registry.Hosts[name].Key
			if revoked {
				d.putOut(v)
			}
			return revoked
		})
	}
}

// TrustPeers names the keys of the cluster's servers.
func (b *Broker) TrustPeers(keys []string) {
	b.door.mu.Lock()
	defer b.door.mu.Unlock()
	b.door.peers = keys
}

// peerTLS serves both ends of a route. It takes a server whose key it knows, whatever its CA, so that servers
// change the CA one by one, and the old one's key opens nothing here from the first moment. Under its own CA
// it takes any server that is not known to be retired, since one that has been away must be able to learn of new ones.
func (d *door) peerTLS(n *Network) *tls.Config {
	config := pki.ToServer(n.Own)
	isServer := config.VerifyConnection
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return pki.ErrStranger
		}
		key := pki.KeyOf(state.PeerCertificates[0])
		d.mu.Lock()
		retired, known := slices.Contains(d.members.Retired, key), slices.Contains(d.peers, key)
		d.mu.Unlock()
		switch {
		case retired:
			return errors.New("the server has been revoked")
		case known:
			return nil
		}
		return isServer(state)
	}
	return config
}
