package server

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

const revokedListFormat = 1

// revokedList is a server's copy of who is out. Like the lineage it lies beside the store,
// so that restoring a backup lets no host back in that has been revoked since.
type revokedList struct {
	Origin string                     `json:"origin"` // of the cluster
	Hosts  map[string]members.Revoked `json:"hosts"`
}

func revokedListPath(dir string) string { return filepath.Join(dir, "revoked.json") }

// loadRevokedList returns the zero value for a server that has seen no revocation.
func loadRevokedList(dir string) (revokedList, error) {
	kept, err := durable.Load[revokedList](revokedListPath(dir), revokedListFormat)
	if errors.Is(err, fs.ErrNotExist) {
		return revokedList{}, nil
	}
	return kept, err
}

// keepRevokedList stores the registry's list, if it has changed. It replaces a damaged file.
func keepRevokedList(dir string, registry members.Registry) error {
	kept, err := loadRevokedList(dir)
	if errors.Is(err, durable.ErrNewer) || err == nil && maps.Equal(kept.Hosts, registry.Revoked) {
		return err
	}
	// After a salvage of nothing, or the restore of a wrong file, the right backup may still come.
	if err == nil && kept.Origin != registry.Origin() && len(registry.Revoked) == 0 {
		return nil
	}
	return durable.Save(revokedListPath(dir), revokedListFormat, revokedList{registry.Origin(), registry.Revoked})
}

// repeat adds to a change the revocations that a restored registry is too old to have.
func (l revokedList) repeat(registry members.Registry, change *members.Change) {
	if l.Origin != registry.Origin() {
		return
	}
	var anyServer bool
	for _, name := range slices.Sorted(maps.Keys(l.Hosts)) {
		revoked := l.Hosts[name]
		// Rounds are counted again after a restore, so a backup may have reached this one without the revocation.
		if member, found := registry.Hosts[name]; found && member.Key == revoked.Host.Key && !predates(registry, revoked) {
			revoked.Round = registry.Round + 1
		}
		if predates(registry, revoked) {
			change.Bar = append(change.Bar, revoked)
			anyServer = anyServer || revoked.Host.Role == members.Server
		}
	}
	for hash, token := range registry.Tokens {
		if anyServer && token.Role == members.Server {
			change.DropTokens = append(change.DropTokens, hash)
		}
	}
}

// predates reports whether a registry is from before a revocation.
func predates(registry members.Registry, revoked members.Revoked) bool {
	// A host that a change of the CA leaves out has the round in which that began.
	if revoked.LeftOut && registry.Changeover != nil && registry.Changeover.Round == revoked.Round {
		return true
	}
	return registry.Round < revoked.Round
}
