package uplink

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/pki"
)

const handshakeLimit = 10 * time.Second

// dialer makes the TLS handshake in place of NATS, which would use one configuration for every reconnection.
// A host names the CA that it trusts, and that can change.
type dialer struct {
	credentials func() pki.Fixed
	onStranger  func(address string)
}

// Dial implements nats.CustomDialer.
func (d dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: handshakeLimit}, network, address, pki.FromMember(d.credentials()))
	if errors.Is(err, pki.ErrStranger) {
		d.onStranger(address)
	}
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// SkipTLSHandshake tells NATS that the connection is encrypted already.
func (dialer) SkipTLSHandshake() bool { return true }

func (d dialer) connect(servers []string, name string, more ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(strings.Join(servers, ","), append([]nats.Option{
		nats.SetCustomDialer(d), nats.SkipHostLookup(), nats.TLSHandshakeFirst(), nats.Timeout(handshakeLimit),
		nats.CustomInboxPrefix(bus.Inbox.For(name)), nats.IgnoreDiscoveredServers(),
	}, more...)...)
}
