package server

import (
	"context"
	"errors"
	"fmt"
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
	errFounding  = api.Errorf(api.Unavailable, "the server has yet to enter itself in its cluster")
)

func unauthorized(format string, args ...any) error {
	return api.Errorf(api.Unauthorized, format, args...)
}

func (s *server) handleMembership() {
	core.HandleManager(s.Core, clusterapi.MakeToken, s.makeToken)
	core.HandleManager(s.Core, clusterapi.Revoke, s.revoke)
	core.HandleManager(s.Core, clusterapi.ListRevoked, s.listRevoked)
	core.HandleManager(s.Core, clusterapi.ShowAuthority, s.showAuthority)
	core.HandleManager(s.Core, clusterapi.ChangeAuthority, s.changeAuthority)
	core.HandleManager(s.Core, clusterapi.FinishChange, s.finishChange)
	core.HandleManager(s.Core, clusterapi.Authorize, authorize)
}

func authorize(context.Context, api.Caller, api.None) (api.None, error) { return api.None{}, nil }

// candidate is a host that asks for a certificate.
type candidate struct {
	pki.Applicant
	clusterapi.Application
}

// admit signs a certificate for a member's key, or for a new host that shows a token.
// The sender is the member itself on its own connection, and otherwise a stranger's alias.
func (s *server) admit(ctx context.Context, sender string, application clusterapi.Application) (none clusterapi.Admission, err error) {
	if application.Version > clusterapi.JoinVersion {
		return none, api.Errorf(api.InvalidRequest, "this host's Kerf is newer than the server's: upgrade the servers first")
	}
	applicant, err := pki.ReadApplication(application.Request)
	if err != nil {
		return none, api.Errorf(api.InvalidRequest, "%v", err)
	}
	c, registry := candidate{applicant, application}, s.Members()
	switch {
	case s.identity.Papers().Founding: // a restored registry may lack revocations until then
		err = errFounding
	case registry.HasGivenUp(c.Trusts):
		err = outdatedRefusal(registry, c)
	case registry.Hosts[c.Name].Key != c.Key:
		err = s.enrol(ctx, c)
	case sender == c.Name && registry.Awaits(c.Name) && c.Trusts == registry.Authority.Hash():
		err = s.noteMove(ctx, c)
	}
	if err != nil {
		return none, err
	}
	return admission(s.Members(), c)
}

func admission(registry members.Registry, c candidate) (clusterapi.Admission, error) {
	authority, former, role := registry.Authority, registry.FormerHashes(), registry.Role(c.Name)
	// A host of release 0.1.0 cannot say which CA it trusts, so the servers would go on showing it the outgoing one.
	if outgoing, serves := registry.Outgoing(); serves && c.Trusts == "" {
		authority, former = outgoing, nil
	}
	certificate, err := pki.Authority(authority).Issue(c.Applicant, role == members.Server, time.Now())
	return clusterapi.Admission{
		Version: c.Version, Certificate: certificate, Authority: authority.Certificate, Former: former, Role: string(role), Roster: rosterOf(registry),
	}, err
}

func (s *server) enrol(ctx context.Context, c candidate) error {
	// Checked here first, so that a stranger without a token costs the core nothing.
	token, err := checkToken(s.Members(), c)
	if err != nil {
		return err
	}
	var silent []string
	if token.Role == members.Server {
		silent = s.silent(ctx)
	}
	err = s.ChangeMembers(ctx, func(registry members.Registry) (members.Change, error) {
		return decideJoin(registry, c, silent, s.Format())
	})
	switch {
	case errors.Is(err, errMember):
		return nil
	case err == nil:
		s.Log.Info("a host has joined", "host", c.Name, "role", token.Role)
	}
	return err
}

func checkToken(registry members.Registry, c candidate) (members.Token, error) {
	token, known := registry.Tokens[pki.Hash([]byte(c.Secret))]
	usable := known && !token.Expired(time.Now().Unix())
	revoked, barred := registry.Bars(c.Name, c.Key)
	switch {
	case barred && (!usable || token.Round < revoked.Round):
		return token, revokedRefusal(revoked)
	case c.Secret == "":
		return token, unauthorized(`%.253s is no longer a member of the cluster: give --join a new token from "kerf token"`, c.Name)
	case !usable:
		return token, unauthorized(`the token has expired or was withdrawn: make a new one with "kerf token"`)
	case len(token.Hosts) > 0 && hostname.Find(token.Hosts, c.Name) == "":
		return token, unauthorized(`the token is not for %+.253q: make one with "kerf token %s --hosts NAME"`, c.Name, token.Role)
	}
	return token, nil
}

func revokedRefusal(revoked members.Revoked) error {
	host, fate := revoked.Host, "was revoked"
	if revoked.LeftOut {
		fate = "missed the change of the CA"
	}
	way := fmt.Sprintf(`"kerf token %s --hosts %s"`, host.Role, host.Name)
	if host.Role == members.Server {
		way = `"kerf token server", and an empty folder`
	}
	return unauthorized(`%s %s, and is no longer a member of the cluster: a manager lets it in by giving --join a new token from %s`, host.Name, fate, way)
}

// outdatedRefusal is for a host or a token that pins a CA which has been given up.
func outdatedRefusal(registry members.Registry, c candidate) error {
	if revoked, barred := registry.Bars(c.Name, c.Key); barred {
		return revokedRefusal(revoked)
	}
	return unauthorized(`the cluster has changed its CA, and %.253s or its token knows only the old one: give --join a new token from "kerf token"`, c.Name)
}

// errMember is met by an application that was sent twice.
var errMember = errors.New("the host is a member")

// decideJoin lets a host in. A server may take the seat of one that is silent, if it reads the cluster's format.
func decideJoin(registry members.Registry, c candidate, silent []string, format int) (change members.Change, err error) {
	if registry.Hosts[c.Name].Key == c.Key {
		return change, errMember
	}
	token, err := checkToken(registry, c)
	if err != nil {
		return change, err
	}
	change.Join = &members.Host{Name: c.Name, Role: token.Role, Key: c.Key}
	switch reads := max(c.Format, 1); {
	case slices.Contains(registry.Retired, c.Key):
		err = unauthorized("this server has been replaced or was revoked: to bring it back, join with an empty folder")
	case token.Role != members.Server:
		err = checkName(registry, c.Name, token)
	case reads < format:
		err = unauthorized("the cluster's state has format %d, and this server's Kerf reads up to %d: upgrade it, and join again", format, reads)
	default:
		change.Revoke, err = findSeat(registry, c.Name, silent)
	}
	return change, err
}

func checkName(registry members.Registry, name string, token members.Token) error {
	if !hostName.MatchString(name) {
		return unauthorized("%+.80q is no host name: give one of letters, digits, dots and dashes with --host", name)
	}
	if _, taken := registry.Hosts[name]; taken {
		if len(token.Hosts) > 0 {
			return nil
		}
		return unauthorized(`%[1]s has joined already: join with a token from "kerf token %[2]s --hosts %[1]s", `+
			`run "kerf revoke %[1]s" and then make a new token, or give another name with --host`, name, token.Role)
	}
	if namesakes := registry.Namesakes(name); len(namesakes) > 0 {
		return unauthorized("%s has joined already, and %s would be another name for it: give that name, or a different one, with --host", namesakes[0], name)
	}
	return nil
}

// findSeat returns the servers that must give up their seat to a new one.
func findSeat(registry members.Registry, address string, silent []string) (replaced []string, err error) {
	if _, _, err := broker.SplitAddress(address); err != nil {
		return nil, unauthorized("%v", err)
	}
	switch _, taken := registry.Hosts[address]; {
	case taken && !slices.Contains(silent, address):
		return nil, unauthorized("the server at %s is running: give this one another address", address)
	case taken || registry.Seat("") >= 0:
		return nil, nil
	case len(silent) == 1:
		return silent, nil
	}
	return nil, unauthorized("the cluster has its three servers, %s: stop the one that this replaces first", strings.Join(registry.Servers[:], ", "))
}
