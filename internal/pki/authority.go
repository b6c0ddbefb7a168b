// Package pki makes and checks a cluster's certificates and join tokens.
package pki

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"fmt"
	"time"
)

const (
	// Lifetime is how long a host's certificate lasts. It is renewed halfway.
	Lifetime = 90 * 24 * time.Hour

	authorityYears = 100
	clockSkew      = 24 * time.Hour
)

// Authority is a cluster's CA, in DER.
type Authority struct {
	Certificate []byte
	Key         []byte
}

// NewKey returns a private key, in DER.
func NewKey() []byte {
	// Neither call can fail: crypto/rand ends the program rather than return an error.
	_, key, _ := ed25519.GenerateKey(nil)
	der, _ := x509.MarshalPKCS8PrivateKey(key)
	return der
}

func parseKey(der []byte) (crypto.Signer, error) {
	key, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		return nil, fmt.Errorf("the private key is damaged: %w", err)
	}
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("a private key of type %T cannot sign", key)
	}
	return signer, nil
}

// Hash names a certificate, a public key or a secret.
func Hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// KeyOf names the key of a certificate.
func KeyOf(certificate *x509.Certificate) string { return Hash(certificate.RawSubjectPublicKeyInfo) }

// Made returns when a certificate was signed.
func Made(certificate *x509.Certificate) time.Time { return certificate.NotBefore.Add(clockSkew) }

// NewAuthority makes a CA.
func NewAuthority(now time.Time) (Authority, error) {
	der := NewKey()
	key, err := parseKey(der)
	if err != nil {
		return Authority{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Kerf cluster CA"},
		NotBefore: now.Add(-clockSkew), NotAfter: now.AddDate(authorityYears, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return Authority{Certificate: certificate, Key: der}, err
}

// Own returns the applicant that holds a private key.
func Own(name string, key []byte) (Applicant, error) {
	request, err := Apply(name, key)
	if err != nil {
		return Applicant{}, err
	}
	return ReadApplication(request)
}

// Applicant is a host that has shown that it holds a key.
type Applicant struct {
	Name   string
	Key    string // as KeyOf names it
	public any
}

// Apply returns a request for a certificate.
func Apply(name string, key []byte) ([]byte, error) {
	signer, err := parseKey(key)
	if err != nil {
		return nil, err
	}
	return x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: name}}, signer)
}

// ReadApplication checks the signature of what Apply returned.
func ReadApplication(der []byte) (Applicant, error) {
	request, err := x509.ParseCertificateRequest(der)
	if err == nil {
		err = request.CheckSignature()
	}
	if err != nil {
		return Applicant{}, fmt.Errorf("bad certificate request: %w", err)
	}
	return Applicant{request.Subject.CommonName, Hash(request.RawSubjectPublicKeyInfo), request.PublicKey}, nil
}

// Issue signs a certificate. Only a server's can stand at the accepting end of a connection.
func (a Authority) Issue(to Applicant, server bool, now time.Time) ([]byte, error) {
	key, err := parseKey(a.Key)
	if err != nil {
		return nil, err
	}
	parent, err := x509.ParseCertificate(a.Certificate)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: to.Name},
		NotBefore: now.Add(-clockSkew), NotAfter: now.Add(Lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if server {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	return x509.CreateCertificate(rand.Reader, template, parent, to.public, key)
}
