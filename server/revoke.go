package server

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/hostname"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

// recordingFormat is the first format of the state that can record a revocation, or a change of the CA.
const recordingFormat = 2

// revocation is a manager's order, with the facts that deciding it takes.
type revocation struct {
	clusterapi.Revocation
	by     string
	now    int64
	silent []string // the servers that do not answer
	format int
}

// revoke applies whole or not at all. The broker puts a revoked host out at once.
func (s *server) revoke(ctx context.Context, caller api.Caller, order clusterapi.Revocation) (aftermath clusterapi.Aftermath, err error) {
	if s.identity == nil {
		return aftermath, errNoNetwork
	}
	if len(order.Names) > clusterapi.MostNames {
		return aftermath, api.Errorf(api.OverLimit, "that is over the limit of %d hosts at once: revoke them in parts", clusterapi.MostNames)
	}
	r := revocation{Revocation: order, by: caller.User + "@" + caller.Host, now: time.Now().Unix(), silent: s.silent(ctx)}
	var hosts []members.Host
	err = s.ChangeMembers(ctx, func(registry members.Registry) (change members.Change, err error) {
		r.format = s.Format()
		hosts, err = r.hosts(registry)
		if err != nil {
			return change, err
		}
		change, aftermath, err = r.decide(registry, hosts)
		return change, err
	})
	if err != nil {
		return aftermath, err
	}
	s.Log.Info("revoked", "hosts", order.Names, "tokens", len(order.Secrets), "all_tokens", order.AllTokens, "by", caller.User)
	return aftermath, s.RetireHosts(ctx, computeHosts(hosts))
}

// hosts finds those that are named. One that is out already can be revoked again, which bars the tokens made since.
func (r revocation) hosts(registry members.Registry) (hosts []members.Host, err error) {
	known := map[string]members.Host{}
	for name, revoked := range registry.Revoked {
		known[name] = revoked.Host
	}
	maps.Copy(known, registry.Hosts)
	spellings := map[string][]string{}
	for name, host := range known {
		if host.Role != members.Server {
			spellings[hostname.Key(name)] = append(spellings[hostname.Key(name)], name)
		}
	}
	for _, typed := range r.Names {
		host, found := known[typed]
		if !found {
			host, found = known[hostname.Find(spellings[hostname.Key(typed)], typed)]
		}
		switch {
		case !found:
			return nil, api.Errorf(api.UnknownNode, `Unknown node %+.80q: give a name from "pbsnodes -a", a login host's, or a server's HOST:PORT`, typed)
		case registry.Role(host.Name) == members.Server && !slices.Contains(r.silent, host.Name):
			return nil, api.Errorf(api.Busy, "the server at %s is running: stop it first", host.Name)
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}

func (r revocation) decide(registry members.Registry, hosts []members.Host) (change members.Change, aftermath clusterapi.Aftermath, err error) {
	withdrawn := map[string]bool{}
	for _, secret := range r.Secrets {
		hash := pki.Hash([]byte(secret))
		if _, known := registry.Tokens[hash]; !known {
			return change, aftermath, api.Errorf(api.BadValue, "the cluster has no such token: it has expired, or was withdrawn")
		}
		withdrawn[hash] = true
	}
	roles, names := map[members.Role]bool{}, map[string]bool{}
	for _, host := range hosts {
		roles[host.Role], names[hostname.Key(host.Name)] = true, true
		if host.Role == members.Server {
			aftermath.Servers = append(aftermath.Servers, host.Name)
		}
		if r.format < recordingFormat {
			change.Revoke = append(change.Revoke, host.Name)
		} else {
			change.Bar = append(change.Bar, members.Revoked{Host: host, Round: registry.Round + 1, Time: r.now, By: r.by})
		}
	}
	isRevoked := func(name string) bool { return names[hostname.Key(name)] }
	for hash, token := range registry.Tokens {
		ordinary := len(token.Hosts) == 0
		switch {
		case r.AllTokens || withdrawn[hash] || token.Expired(r.now):
			change.DropTokens = append(change.DropTokens, hash)
		case len(hosts) == 0:
		// A server has no name to be kept out by, since it can come back at another address.
		// Nor has any host, while the state cannot record it.
		case token.Role == members.Server && roles[members.Server], token.Role != members.Server && ordinary && r.format < recordingFormat:
			change.DropTokens = append(change.DropTokens, hash)
			aftermath.Withdrawn++
		case ordinary && roles[token.Role], slices.ContainsFunc(token.Hosts, isRevoked) && !all(token.Hosts, isRevoked):
			aftermath.OpenTokens++
		}
	}
	return change, aftermath, nil
}

func computeHosts(hosts []members.Host) (names []string) {
	for _, host := range hosts {
		if host.Role == members.Mom {
			names = append(names, host.Name)
		}
	}
	return names
}

func all(names []string, holds func(string) bool) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !holds(name) })
}

func (s *server) listRevoked(context.Context, api.Caller, api.None) (list []clusterapi.Revoked, err error) {
	if s.identity == nil {
		return nil, errNoNetwork
	}
	for name, revoked := range s.Members().Revoked {
		list = append(list, clusterapi.Revoked{Name: name, Role: string(revoked.Host.Role), Time: revoked.Time, By: revoked.By, LeftOut: revoked.LeftOut})
	}
	slices.SortFunc(list, func(a, b clusterapi.Revoked) int { return cmp.Compare(a.Name, b.Name) })
	return list, nil
}
