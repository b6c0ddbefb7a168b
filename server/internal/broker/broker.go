// Package broker runs the embedded NATS server, and decides who may say what on it.
package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// Account is a space of subjects. No message passes from one to another.
type Account string

// The accounts. Only a server's own process enters Store.
const (
	Hosts Account = "HOSTS"
	Store Account = "STORE"
)

const accounts = `accounts { HOSTS: {}, STORE: {jetstream: enabled} }`

// Network opens a broker to other machines.
type Network struct {
	Listen    string // HOST:PORT for hosts; servers use the port above
	Advertise string // HOST:PORT, as other machines reach Listen
	Own       pki.Credentials
}

// Cluster is a broker's place among three. The zero value stands alone.
type Cluster struct {
	Seat    int      `json:"seat"`
	Servers []string `json:"servers"` // by seat; "" for a free one
}

// Replicated reports whether there are other servers.
func (c Cluster) Replicated() bool { return len(c.Servers) > 0 }

// Equal reports whether both have the same servers in the same seats.
func (c Cluster) Equal(d Cluster) bool { return c.Seat == d.Seat && slices.Equal(c.Servers, d.Servers) }

// Broker is a NATS server that can be stopped and started again under its in-process connections.
type Broker struct {
	log     *slog.Logger
	network *Network
	door    door
	running atomic.Pointer[server.Server]
	turn    sync.Mutex // held to start or stop
	dismiss func()     // ends the handshakes that wait at the door
}

// New returns a stopped broker. With no network it opens no port.
func New(network *Network, log *slog.Logger) *Broker {
	b := &Broker{log: log, network: network}
	b.door.secret, b.door.running, b.door.open = rand.Text(), &b.running, make(chan struct{})
	return b
}

// Start runs the server on a store, in place of any that is running.
func (b *Broker) Start(store string, cluster Cluster) error {
	b.Stop()
	b.turn.Lock()
	defer b.turn.Unlock()
	var serving context.Context
	serving, b.dismiss = context.WithCancel(context.Background())
	options, err := b.options(serving, store, cluster)
	if err != nil {
		return err
	}
	ns, err := server.NewServer(options)
	if err != nil {
		return err
	}
	log := &logger{log: b.log}
	ns.SetLogger(log, false, false)
	b.running.Store(ns)
	ns.Start()
	for !ns.ReadyForConnections(time.Millisecond) && log.fatal.Load() == nil {
		time.Sleep(time.Millisecond)
	}
	if cause := log.fatal.Load(); cause != nil {
		b.running.Store(nil)
		ns.Shutdown()
		return errors.New(*cause)
	}
	return nil
}

// Stop ends the server, if it runs.
func (b *Broker) Stop() {
	b.turn.Lock()
	defer b.turn.Unlock()
	if ns := b.running.Swap(nil); ns != nil {
		b.dismiss()
		ns.Shutdown()
		ns.WaitForShutdown()
		b.door.forgetAll()
	}
}

func (b *Broker) options(serving context.Context, store string, cluster Cluster) (*server.Options, error) {
	const handshakeSeconds = 30 // thousands of hosts come back at once after a restart
	o := &server.Options{
		ServerName: "kerf", NoSigs: true, DontListen: b.network == nil,
		JetStream: true, StoreDir: store, SyncAlways: true,
		// The default is a share of the space that is free at the start, which would outlast a full disk.
		JetStreamMaxStore: 1 << 50,
		MaxPayload:        wire.MaxMessage + 64<<10, MaxPending: 256 << 20,
		TLSTimeout: handshakeSeconds, AuthTimeout: handshakeSeconds,
		CustomClientAuthentication: &b.door, DisableJetStreamBanner: true,
	}
	if err := o.ProcessConfigString(accounts); err != nil || b.network == nil {
		return o, err
	}
	var err error
	if o.Host, o.Port, err = SplitAddress(b.network.Listen); err != nil {
		return nil, err
	}
	o.TLSConfig, o.TLSHandshakeFirst = pki.FromHosts(b.network.Own), true
	o.TLSConfig.GetConfigForClient = b.door.usher(serving, cluster.Replicated())
	o.MaxSubs = 1000 // on one connection
	if !cluster.Replicated() {
		return o, nil
	}
	// JetStream knows its peers by name, so a new server in a dead one's seat is that peer with an empty disk.
	o.ServerName = seatName(cluster.Seat)
	o.ReconnectErrorReports = 3600 // log a server that is away once an hour, and not at each try
	o.Cluster = server.ClusterOpts{
		Name: "kerf", Host: o.Host, Port: o.Port + 1, Advertise: PeerAddress(b.network.Advertise), NoAdvertise: true,
		TLSConfig: b.door.peerTLS(b.network), TLSTimeout: 5, AuthTimeout: 5,
		PingInterval: 2 * time.Second, MaxPingsOut: 3,
	}
	for seat, address := range cluster.Servers {
		if seat != cluster.Seat && address != "" {
			o.Routes = append(o.Routes, &url.URL{Scheme: "nats-route", Host: PeerAddress(address)})
		}
	}
	return o, nil
}

func seatName(seat int) string { return "seat" + strconv.Itoa(seat) }

// Reaches reports whether a seat is this broker's own, or that of one which it is connected to.
func (b *Broker) Reaches(seat int) bool {
	ns := b.running.Load()
	if ns == nil {
		return false
	}
	if ns.Name() == seatName(seat) {
		return true
	}
	routes, err := ns.Routez(nil)
	return err == nil && slices.ContainsFunc(routes.Routes, func(route *server.RouteInfo) bool { return route.RemoteName == seatName(seat) })
}

// SplitAddress reads HOST:PORT, where the port above must exist too.
func SplitAddress(address string) (host string, port int, err error) {
	host, digits, err := net.SplitHostPort(address)
	if err == nil {
		port, err = strconv.Atoi(digits)
	}
	if err != nil || port < 1 || port > 65534 {
		return "", 0, fmt.Errorf("%+q is no address: give HOST:PORT, with a port from 1 to 65534", address)
	}
	return host, port, nil
}

// PeerAddress returns where the server at a valid address meets other servers.
func PeerAddress(address string) string {
	host, port, _ := SplitAddress(address)
	return net.JoinHostPort(host, strconv.Itoa(port+1))
}

// Name returns the name that connected hosts know this broker by.
func (b *Broker) Name() string {
	if ns := b.running.Load(); ns != nil {
		return ns.Name()
	}
	return ""
}

// Storing reports whether JetStream runs. It turns itself off when the disk is full.
func (b *Broker) Storing() bool {
	ns := b.running.Load()
	return ns != nil && ns.JetStreamEnabled()
}

// InProcessConn serves nats.InProcessServer.
func (b *Broker) InProcessConn() (net.Conn, error) {
	ns := b.running.Load()
	if ns == nil {
		return nil, errors.New("the broker is stopped")
	}
	return ns.InProcessConn()
}

// Connect returns a connection with full rights in an account. It waits out every restart of the broker.
func (b *Broker) Connect(account Account, more ...nats.Option) (*nats.Conn, error) {
	return nats.Connect("", append([]nats.Option{
		nats.InProcessServer(b), nats.UserInfo(string(account), b.door.secret),
		nats.Timeout(30 * time.Second), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(20 * time.Millisecond), nats.ReconnectJitter(0, 0), nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			b.log.Warn("trouble on the message bus", "error", err)
		}),
	}, more...)...)
}
