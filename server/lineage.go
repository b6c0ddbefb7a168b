package server

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

const lineageFormat = 1

// lineage is a server's copy of the CAs, once there has been a change. It lies beside the store, which a restore
// replaces, so that a backup from before the change does not bring back a CA that hosts have left.
type lineage struct {
	Authority members.Authority   `json:"authority"`
	Former    []members.Authority `json:"former"`
	Finished  bool                `json:"finished"`
}

func lineagePath(dir string) string { return filepath.Join(dir, "authority.json") }

// loadLineage returns the zero value for a server that has seen no change.
func loadLineage(dir string) (lineage, error) {
	kept, err := durable.Load[lineage](lineagePath(dir), lineageFormat)
	if errors.Is(err, fs.ErrNotExist) {
		return lineage{}, nil
	}
	return kept, err
}

// isAheadOf reports whether a registry is of this cluster, but lacks a change of the CA or the end of one.
func (l lineage) isAheadOf(registry members.Registry) bool {
	hash := registry.Authority.Hash()
	if l.Finished && hash == l.Authority.Hash() {
		return registry.Changeover != nil
	}
	return slices.ContainsFunc(l.Former, func(former members.Authority) bool { return former.Hash() == hash })
}

// repeat adds to a change the steps to this CA that a restored registry is too old to have.
func (l lineage) repeat(registry members.Registry, change *members.Change) {
	if !l.isAheadOf(registry) {
		return
	}
	if registry.Authority.Hash() != l.Authority.Hash() {
		change.Begin = &members.Succession{Authority: l.Authority, Former: l.Former, Time: time.Now().Unix()}
	}
	change.Finish = l.Finished
}

// keepLineage stores the registry's CAs, unless the folder has the same or later ones. It replaces a damaged file.
func keepLineage(dir string, registry members.Registry) error {
	if len(registry.Former) == 0 {
		return nil
	}
	next := lineage{Authority: registry.Authority, Former: registry.Former, Finished: registry.Changeover == nil}
	kept, err := loadLineage(dir)
	if errors.Is(err, durable.ErrNewer) {
		return err
	}
	if err == nil && (kept.isAheadOf(registry) || kept.Authority.Hash() == next.Authority.Hash() && kept.Finished == next.Finished) {
		return nil
	}
	return durable.Save(lineagePath(dir), lineageFormat, next)
}
