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
	return durable.Save(revokedListPath(dir), revokedListFormat, revokedList{registry.Origin(), registry.Revoked})
}

// repeat adds to a change the revocations that a restored registry is too old to have.
func (l revokedList) repeat(registry members.Registry, change *members.Change) {
	if l.Origin != registry.Origin() {
		return
	}
	var anyServer bool
	for _, name := range slices.Sorted(maps.Keys(l.Hosts)) {
		switch revoked := l.Hosts[name]; {
		case revoked.Round <= registry.Round:
		case revoked.Host.Role == members.Server: // a restore puts every other server out anyway
			anyServer = true
		default:
			change.Bar = append(change.Bar, revoked)
		}
	}
	for hash, token := range registry.Tokens {
		if anyServer && token.Role == members.Server {
			change.DropTokens = append(change.DropTokens, hash)
		}
	}
}
