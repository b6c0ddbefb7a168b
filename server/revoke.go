package server

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

// revoke applies whole or not at all. The broker puts a revoked host out at once.
func (s *server) revoke(ctx context.Context, caller api.Caller, order clusterapi.Revocation) (none api.None, err error) {
	if s.identity == nil {
		return none, errNoNetwork
	}
	silent := s.silent(ctx)
	var moms []string
	err = s.ChangeMembers(ctx, func(registry members.Registry) (change members.Change, err error) {
		for _, typed := range order.Names {
			name := cmp.Or(registry.Find(typed), typed)
			change.Revoke = append(change.Revoke, name)
			switch role := registry.Role(name); {
			case role == "":
				return change, api.Errorf(api.UnknownNode, `Unknown node %+.80q: give a name from "pbsnodes -a", a login host's, or a server's HOST:PORT`, name)
			case role == members.Server && !slices.Contains(silent, name):
				return change, api.Errorf(api.Busy, "the server at %s is running: stop it first", name)
			case role == members.Mom:
				moms = append(moms, name)
			}
		}
		for _, secret := range order.Secrets {
			hash := pki.Hash([]byte(secret))
			if _, known := registry.Tokens[hash]; !known {
				return change, api.Errorf(api.BadValue, "the cluster has no such token: it has expired, or was withdrawn")
			}
			change.DropTokens = append(change.DropTokens, hash)
		}
		if order.AllTokens {
			change.DropTokens = slices.Collect(maps.Keys(registry.Tokens))
		}
		return change, nil
	})
	if err != nil {
		return none, err
	}
	s.Log.Info("revoked", "hosts", order.Names, "tokens", len(order.Secrets), "all_tokens", order.AllTokens, "by", caller.User)
	for _, name := range moms {
		// A host that joined and never reported is unknown to the core.
		if err := s.RemoveHost(ctx, name); err != nil && api.AsError(err).Code != api.UnknownNode {
			return none, err
		}
	}
	return none, nil
}
