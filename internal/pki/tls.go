package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"
)

// ErrStranger means that the other end is not of this cluster.
var ErrStranger = errors.New("the certificate is not from this cluster's CA")

// Chain returns a host's certificate, followed by the CA's, for TLS.
func Chain(key, certificate, authority []byte) (*tls.Certificate, error) {
	signer, err := parseKey(key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(certificate)
	if err != nil {
		return nil, fmt.Errorf("the certificate is damaged: %w", err)
	}
	return &tls.Certificate{Certificate: [][]byte{certificate, authority}, PrivateKey: signer, Leaf: leaf}, nil
}

// Verify checks that the peer's certificate is valid, for that use, under the CA with that hash.
func Verify(peer []*x509.Certificate, authority string, use x509.ExtKeyUsage) error {
	if len(peer) != 2 || Hash(peer[1].Raw) != authority {
		return ErrStranger
	}
	roots := x509.NewCertPool()
	roots.AddCert(peer[1])
	_, err := peer[0].Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{use}})
	return err
}

// Credentials are what one end of a connection trusts and shows. They are read at each handshake.
type Credentials interface {
	// Authority returns the Hash of the CA's certificate.
	Authority() string
	// Certificate returns this end's chain, or an empty one before the host has joined.
	Certificate() *tls.Certificate
}

// ToServer returns the configuration of a connection whose other end must be a server of the cluster.
func ToServer(own Credentials) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		// A server is known by its CA and its role, not by its address, so VerifyConnection does the checking.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			return Verify(state.PeerCertificates, own.Authority(), x509.ExtKeyUsageServerAuth)
		},
		GetClientCertificate:   func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own.Certificate(), nil },
		GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return own.Certificate(), nil },
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
	}
}

// trustPrefix begins the ALPN name by which a host says which CA it trusts.
const trustPrefix = "kerf-ca/"

// FromMember is ToServer for one connection to a server's port. It names the CA that it trusts,
// since during a change of the CA a server has a certificate from each.
func FromMember(own Credentials) *tls.Config {
	config := ToServer(own)
	config.NextProtos = []string{trustPrefix + own.Authority()}
	return config
}

// Trusted returns the Hash of the CA that a host has named, or "" for a host of release 0.1.0, which names none.
func Trusted(hello *tls.ClientHelloInfo) string {
	for _, name := range hello.SupportedProtos {
		if authority, ok := strings.CutPrefix(name, trustPrefix); ok {
			return authority
		}
	}
	return ""
}

// Fixed are credentials that do not change.
type Fixed struct {
	Trusts string
	Shows  *tls.Certificate
}

// Authority implements Credentials.
func (f Fixed) Authority() string { return f.Trusts }

// Certificate implements Credentials.
func (f Fixed) Certificate() *tls.Certificate { return f.Shows }

// Adopt returns the credentials that a server, with the same name and key, has under this CA.
func (a Authority) Adopt(server *tls.Certificate, now time.Time) (Fixed, error) {
	if server.Leaf == nil {
		return Fixed{}, errors.New("this server has no certificate yet")
	}
	certificate, err := a.Issue(Applicant{Name: server.Leaf.Subject.CommonName, public: server.Leaf.PublicKey}, true, now)
	chain := &tls.Certificate{Certificate: [][]byte{certificate, a.Certificate}, PrivateKey: server.PrivateKey}
	return Fixed{Hash(a.Certificate), chain}, err
}

// FromHosts returns the configuration of a server's port. It lets in a peer
// with no certificate, who may only ask to join.
func FromHosts(own Credentials) *tls.Config {
	config := ToServer(own)
	config.ClientAuth = tls.RequestClientCert
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return nil
		}
		return Verify(state.PeerCertificates, own.Authority(), x509.ExtKeyUsageClientAuth)
	}
	return config
}
