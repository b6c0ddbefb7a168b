package server

import (
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/server/internal/members"
	"github.com/kerf-hpc/kerf/vnode"
)

// farewellSeconds is how long the outgoing CA outlasts a revocation. A host of release 0.1.0 can hear of its own
// only under that CA, and would otherwise never end its jobs.
const farewellSeconds = 10

// errNothingToDo leaves the registry as it is.
var errNothingToDo = errors.New("there is nothing to change")

// changeMembersIfNeeded is ChangeMembers for a decision that may return errNothingToDo.
func (s *server) changeMembersIfNeeded(ctx context.Context, decide func(members.Registry) (members.Change, error)) (changed bool, err error) {
	err = s.ChangeMembers(ctx, decide)
	if errors.Is(err, errNothingToDo) {
		return false, nil
	}
	return err == nil, err
}

// changeAuthority begins to replace the CA with that hash, unless that has begun. The members do the rest by themselves.
func (s *server) changeAuthority(ctx context.Context, caller api.Caller, outgoing string) (none api.None, err error) {
	if s.identity == nil {
		return none, errNoNetwork
	}
	if s.identity.Papers().Founding {
		return none, errFounding
	}
	now := time.Now()
	fresh, err := pki.NewAuthority(now)
	if err != nil {
		return none, err
	}
	begun, err := s.changeMembersIfNeeded(ctx, func(registry members.Registry) (change members.Change, err error) {
		switch {
		case s.Format() < recordingFormat:
			return change, api.Errorf(api.BadState, `a change of the CA must wait until every server is upgraded; "kerf status" shows which is not`)
		case registry.Changeover != nil || registry.Authority.Hash() != outgoing:
			return change, errNothingToDo
		}
		former := append(slices.Clip(registry.Former), registry.Authority)
		change.Begin = &members.Succession{Authority: members.Authority(fresh), Former: former, Time: now.Unix()}
		return change, nil
	})
	if begun {
		s.Log.Info("changing the CA", "from", outgoing, "to", pki.Hash(fresh.Certificate), "by", caller.User)
	}
	return none, err
}

// noteMove records that a member trusts the new CA alone.
func (s *server) noteMove(ctx context.Context, c candidate) error {
	_, err := s.changeMembersIfNeeded(ctx, func(registry members.Registry) (members.Change, error) {
		if !registry.Awaits(c.Name) || registry.Hosts[c.Name].Key != c.Key || registry.Authority.Hash() != c.Trusts {
			return members.Change{}, errNothingToDo
		}
		return members.Change{Moved: c.Name}, nil
	})
	return err
}

// finishIfDone gives up the old CA once nothing needs it.
func (s *server) finishIfDone(ctx context.Context) error {
	if !isDone(s.Members(), time.Now().Unix()) {
		return nil
	}
	finished, err := s.changeMembersIfNeeded(ctx, func(registry members.Registry) (members.Change, error) {
		if !isDone(registry, time.Now().Unix()) {
			return members.Change{}, errNothingToDo
		}
		return members.Change{Finish: true}, nil
	})
	if finished {
		s.Log.Info("the CA has been changed")
	}
	return err
}

func isDone(registry members.Registry, now int64) bool {
	changeover := registry.Changeover
	return changeover != nil && len(changeover.Waiting) == 0 && len(registry.AwaitedTokens(now)) == 0 && farewellLeft(registry, now) == 0
}

// farewellLeft returns for how many more seconds a revoked compute host may need the outgoing CA.
func farewellLeft(registry members.Registry, now int64) (seconds int64) {
	if registry.Changeover == nil {
		return 0
	}
	for _, revoked := range registry.Revoked {
		if revoked.Host.Role == members.Mom && !revoked.LeftOut && revoked.Time <= now {
			seconds = max(seconds, revoked.Time+farewellSeconds-now)
		}
	}
	return seconds
}

// finishChange gives up the old CA now. Those that still trust it are put out, since a thief of its key could lead them.
func (s *server) finishChange(ctx context.Context, caller api.Caller, _ api.None) (leftOut []string, err error) {
	if s.identity == nil {
		return nil, errNoNetwork
	}
	pause(ctx, time.Duration(farewellLeft(s.Members(), time.Now().Unix()))*time.Second)
	awaited, err := s.awaited(ctx, s.Members())
	if err != nil {
		return nil, err
	}
	var running []string
	for _, member := range awaited {
		if member.State == clusterapi.Up {
			running = append(running, member.Name)
		}
	}
	if len(running) > 0 {
		return nil, api.Errorf(api.Busy, `these are up, and have yet to move to the new CA: %.400s; wait for them, upgrade them, or put them out with "kerf revoke"`,
			vnode.CompressNames(running))
	}
	finished, err := s.changeMembersIfNeeded(ctx, func(registry members.Registry) (change members.Change, err error) {
		if registry.Changeover == nil {
			return change, errNothingToDo
		}
		for _, name := range registry.Awaited() {
			if _, seen := slices.BinarySearchFunc(awaited, name, byName); !seen {
				return change, api.Errorf(api.Unavailable, "%s has just joined, and has yet to move to the new CA", name)
			}
			leftOut = append(leftOut, name)
			change.Bar = append(change.Bar, members.Revoked{
				Host: registry.Hosts[name], Round: registry.Changeover.Round, Time: time.Now().Unix(), By: caller.User + "@" + caller.Host, LeftOut: true,
			})
		}
		change.Finish = true
		return change, nil
	})
	if err != nil {
		return nil, err
	}
	if finished {
		s.Log.Info("the CA has been changed", "left_out", leftOut, "by", caller.User)
	}
	return leftOut, s.RetireHosts(ctx, leftOut)
}

func byName(member clusterapi.Awaited, name string) int { return strings.Compare(member.Name, name) }

func (s *server) showAuthority(ctx context.Context, _ api.Caller, _ api.None) (shown clusterapi.Authority, err error) {
	if s.identity == nil {
		return shown, errNoNetwork
	}
	if s.identity.Papers().Founding {
		return shown, errFounding
	}
	registry := s.Members()
	certificate, err := x509.ParseCertificate(registry.Authority.Certificate)
	if err != nil {
		return shown, err
	}
	shown = clusterapi.Authority{Hash: registry.Authority.Hash(), Made: pki.Made(certificate).Unix(), Members: len(registry.Hosts)}
	if outgoing, serves := registry.Outgoing(); serves {
		shown.Outgoing = outgoing.Hash()
	}
	for _, token := range registry.AwaitedTokens(time.Now().Unix()) {
		shown.Tokens = append(shown.Tokens, token.Hosts)
	}
	shown.Waiting, err = s.awaited(ctx, registry)
	return shown, err
}

// awaited describes the members that a change of the CA waits for, by name.
func (s *server) awaited(ctx context.Context, registry members.Registry) (awaited []clusterapi.Awaited, err error) {
	names := registry.Awaited()
	hosts, err := s.Presence(names)
	if err != nil {
		return nil, err
	}
	var silent []string
	if slices.ContainsFunc(registry.Servers[:], registry.Awaits) {
		silent = s.silent(ctx)
	}
	for i, name := range names {
		role := registry.Role(name)
		member := clusterapi.Awaited{Name: name, Role: string(role), State: clusterapi.Down, Build: hosts[i].Build}
		switch {
		case role == members.Login:
			member.State = ""
		case role == members.Mom && hosts[i].Up, role == members.Server && !slices.Contains(silent, name):
			member.State = clusterapi.Up
		}
		awaited = append(awaited, member)
	}
	return awaited, nil
}
