package server

import (
	"context"
	"time"

	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/internal/uplink"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

// found makes this server the only one: of a new cluster, or of one that was restored or salvaged.
func (s *server) found(ctx context.Context) error {
	self, err := pki.Own(s.Host, s.identity.Papers().Key)
	if err != nil {
		return err
	}
	fresh, err := pki.NewAuthority(time.Now())
	if err != nil {
		return err
	}
	err = s.ChangeMembers(ctx, func(registry members.Registry) (members.Change, error) {
		change := members.Change{Replicated: new(false)}
		if registry.Authority.Key == nil {
			change.Authority = new(members.Authority(fresh))
		}
		for _, name := range registry.Servers {
			if name != "" && registry.Hosts[name].Key != self.Key {
				change.Revoke = append(change.Revoke, name)
			}
		}
		if registry.Hosts[s.Host].Key != self.Key {
			change.Join = &members.Host{Name: s.Host, Role: members.Server, Key: self.Key}
		}
		return change, nil
	})
	if err == nil {
		err = s.renew(s.Members())
	}
	if err != nil {
		return err
	}
	return s.identity.Update(func(p *uplink.Papers) { p.Founding = false })
}
