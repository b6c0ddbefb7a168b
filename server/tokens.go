package server

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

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
	case s.identity.Papers().Founding:
		return "", errFounding
	}
	token := members.Token{Hash: pki.Hash([]byte(secret)), Role: role, Hosts: order.Hosts}
	if order.Lifetime != 0 {
		token.Expires = now.Add(order.Lifetime).Unix()
	}
	text := pki.Token{Role: order.Role, Secret: secret}
	err := s.ChangeMembers(ctx, func(registry members.Registry) (members.Change, error) {
		if !slices.ContainsFunc(registry.Servers[:], func(name string) bool { return members.Machine(name) == caller.Host }) {
			return members.Change{}, unauthorized("Unauthorized Request: tokens are made on a server's own host, with its folder as --dir")
		}
		token.Round = registry.Round
		change := members.Change{Token: &token}
		for hash, old := range registry.Tokens {
			if old.Expired(now.Unix()) {
				change.DropTokens = append(change.DropTokens, hash)
			}
		}
		text.Servers = slices.DeleteFunc(registry.Servers[:], func(name string) bool { return name == "" })
		text.Authority = registry.Authority.Hash()
		if len(registry.Former) > 0 {
			text.Origin = registry.Origin()
		}
		return change, nil
	})
	if err != nil {
		return "", err
	}
	s.Log.Info("made a token", "role", role, "by", caller.User, "lifetime", order.Lifetime, "hosts", len(order.Hosts))
	return text.String(), nil
}
