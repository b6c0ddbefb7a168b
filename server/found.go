package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/internal/uplink"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

// found makes this server the only one: of a new cluster, or of one that was restored or salvaged.
// A restored one keeps the CA and the revocations that its folder has seen since the backup.
func (s *server) found(ctx context.Context) error {
	self, err := pki.Own(s.Host, s.identity.Papers().Key)
	if err != nil {
		return err
	}
	fresh, err := pki.NewAuthority(time.Now())
	if err != nil {
		return err
	}
	kept, revoked, err := loadKept(s.Dir)
	if err != nil {
		return err
	}
	err = s.ChangeMembers(ctx, func(registry members.Registry) (members.Change, error) {
		change := members.Change{Replicated: new(false)}
		revoked.repeat(registry, &change)
		kept.repeat(registry, &change)
		if (change.Begin != nil || change.Bar != nil) && s.Format() < recordingFormat {
			return change, api.Errorf(api.Unavailable, "the restored state has yet to take this Kerf's format")
		}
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

// loadKept reads what a folder holds beside the store, against a restore.
func loadKept(dir string) (lineage, revokedList, error) {
	kept, lineageErr := loadLineage(dir)
	revoked, listErr := loadRevokedList(dir)
	if err := errors.Join(lineageErr, listErr); err != nil {
		return kept, revoked, fmt.Errorf("%w; copy that file from another server, or move it away to go on with what the backup says", err)
	}
	return kept, revoked, nil
}
