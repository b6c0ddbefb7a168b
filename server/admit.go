package server

import (
	"context"
	"crypto/rand"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/hostname"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/server/internal/broker"
	"github.com/kerf-hpc/kerf/server/internal/core"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

var (
	hostName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$`)

	errNoNetwork = api.Errorf(api.InvalidRequest, `a cluster from "kerf up" has no other machines: start one with "kerf server"`)
)

func unauthorized(format string, args ...any) error {
	return api.Errorf(api.Unauthorized, format, args...)
}

func (s *server) handleMembership() {
	core.HandleManager(s.Core, clusterapi.MakeToken, s.makeToken)
	core.HandleManager(s.Core, clusterapi.Revoke, s.revoke)
	core.HandleManager(s.Core, clusterapi.Authorize, authorize)
}

func authorize(context.Context, api.Caller, api.None) (api.None, error) { return api.None{}, nil }

func (s *server) makeToken(ctx context.Context, caller api.Caller, order clusterapi.TokenOrder) (string, error) {
	role, now, secret := members.Role(order.Role), time.Now(), rand.Text()
	switch {
	case s.identity == nil:
		return "", errNoNetwork
	case !slices.Contains([]members.Role{members.Mom, members.Login, members.Server}, role):
		return "", api.Errorf(api.BadValue, "there is no role %+.40q: ask for mom, login or server", order.Role)
	case role == members.Server && len(order.Hosts) > 0:
		return "", api.Errorf(api.BadValue, "--hosts is for mom and login tokens: a new server takes the seat of one that is down by itself")
	case order.Lifetime == 0 && len(order.Hosts) == 0:
		return "", api.Errorf(api.BadValue, "a token that never expires must be for named hosts: add --hosts")
	}
	token := members.Token{Hash: pki.Hash([]byte(secret)), Role: role, Hosts: order.Hosts}
	if order.Lifetime != 0 {
		token.Expires = now.Add(order.Lifetime).Unix()
	}
	text := pki.Token{Authority: s.identity.Authority(), Role: order.Role, Secret: secret}
	err := s.ChangeMembers(ctx, func(registry members.Registry) (members.Change, error) {
		if !slices.ContainsFunc(registry.Servers[:], func(name string) bool { return members.Machine(name) == caller.Host }) {
			return members.Change{}, unauthorized("Unauthorized Request: tokens are made on a server's own host, with its folder as --dir")
		}
		change := members.Change{Token: &token}
		for hash, old := range registry.Tokens {
			if old.Expired(now.Unix()) {
				change.DropTokens = append(change.DropTokens, hash)
			}
		}
		text.Servers = slices.DeleteFunc(registry.Servers[:], func(name string) bool { return name == "" })
		return change, nil
	})
	if err != nil {
		return "", err
	}
	s.Log.Info("made a token", "role", role, "by", caller.User, "lifetime", order.Lifetime, "hosts", len(order.Hosts))
	return text.String(), nil
}

// admit signs a certificate for a member's key, or for a new host that shows a token.
func (s *server) admit(ctx context.Context, _ string, application clusterapi.Application) (admission clusterapi.Admission, err error) {
	applicant, err := pki.ReadApplication(application.Request)
	if err != nil {
		return admission, api.Errorf(api.InvalidRequest, "%v", err)
	}
	if s.registry().Hosts[applicant.Name].Key != applicant.Key {
		if err := s.enrol(ctx, applicant, application.Secret); err != nil {
			return admission, err
		}
	}
	registry := s.Members()
	role := registry.Role(applicant.Name)
	certificate, err := pki.Authority(registry.Authority).Issue(applicant, role == members.Server, time.Now())
	return clusterapi.Admission{
		Certificate: certificate, Authority: registry.Authority.Certificate, Role: string(role),
		Roster: rosterOf(registry),
	}, err
}

func (s *server) enrol(ctx context.Context, applicant pki.Applicant, secret string) error {
	// Checked here first, so that a stranger without a token costs the core nothing.
	token, err := checkToken(s.registry(), applicant.Name, secret)
	if err != nil {
		return err
	}
	var silent []string
	if token.Role == members.Server {
		silent = s.silent(ctx)
	}
	err = s.ChangeMembers(ctx, func(registry members.Registry) (members.Change, error) {
		return decideJoin(registry, applicant, secret, silent)
	})
	switch {
	case errors.Is(err, errMember):
		return nil
	case err == nil:
		s.Log.Info("a host has joined", "host", applicant.Name, "role", token.Role)
	}
	return err
}

func checkToken(registry members.Registry, name, secret string) (members.Token, error) {
	token, known := registry.Tokens[pki.Hash([]byte(secret))]
	switch {
	case secret == "":
		return token, unauthorized(`%.253s is no longer a member of the cluster: give --join a new token from "kerf token"`, name)
	case !known || token.Expired(time.Now().Unix()):
		return token, unauthorized(`the token has expired or was withdrawn: make a new one with "kerf token"`)
	case len(token.Hosts) > 0 && hostname.Find(token.Hosts, name) == "":
		return token, unauthorized(`the token is not for %+.253q: make one with "kerf token %s --hosts NAME"`, name, token.Role)
	}
	return token, nil
}

// errMember is met by an application that was sent twice.
var errMember = errors.New("the host is a member")

// decideJoin lets a host in. A server may take the seat of one that is silent.
func decideJoin(registry members.Registry, applicant pki.Applicant, secret string, silent []string) (change members.Change, err error) {
	name := applicant.Name
	old, taken := registry.Hosts[name]
	if old.Key == applicant.Key {
		return change, errMember
	}
	token, err := checkToken(registry, name, secret)
	if err != nil {
		return change, err
	}
	change.Join = &members.Host{Name: name, Role: token.Role, Key: applicant.Key}
	if token.Role != members.Server {
		switch {
		case !hostName.MatchString(name):
			err = unauthorized("%+.80q is no host name: give one of letters, digits, dots and dashes with --host", name)
		case !taken && registry.Find(name) != "":
			err = unauthorized("%s has joined already, and %s would be another name for it: give that name, or a different one, with --host", registry.Find(name), name)
		case taken && len(token.Hosts) == 0:
			err = unauthorized(`%[1]s has joined already: run "kerf revoke %[1]s" first, join with a token from `+
				`"kerf token %[2]s --hosts %[1]s", or give another name with --host`, name, token.Role)
		}
		return change, err
	}
	if _, _, err := broker.SplitAddress(name); err != nil {
		return change, unauthorized("%v", err)
	}
	switch {
	case slices.Contains(registry.Retired, applicant.Key):
		err = unauthorized("this server has been replaced or revoked: to bring it back, join with an empty folder")
	case taken && !slices.Contains(silent, name):
		err = unauthorized("the server at %s is running: give this one another address", name)
	case taken || registry.Seat("") >= 0:
	case len(silent) == 1:
		change.Revoke = silent
	default:
		err = unauthorized("the cluster has its three servers, %s: stop the one that this replaces first", strings.Join(registry.Servers[:], ", "))
	}
	return change, err
}
