package server

import (
	"os"
	"slices"
	"testing"

	"github.com/kerf-hpc/kerf/server/internal/members"
)

// stages returns a registry as it is before a change of the CA, during it, after it, and during a second.
func stages() (all []members.Registry) {
	registry := members.Registry{Authority: members.Authority{Certificate: []byte("first")}}
	all = append(all, registry.Clone())
	for _, next := range []string{"second", "", "third"} {
		change := members.Change{Finish: next == ""}
		if next != "" {
			former := append(slices.Clip(registry.Former), registry.Authority)
			change.Begin = &members.Succession{Authority: members.Authority{Certificate: []byte(next)}, Former: former}
		}
		registry.Apply(change)
		all = append(all, registry.Clone())
	}
	return all
}

func TestARestoreNeverGoesBackInTheCA(t *testing.T) {
	for seen, folder := range stages() {
		for saved, restored := range stages() {
			dir := t.TempDir()
			// A follower that replays its journal passes through earlier stages, too.
			for _, registry := range []members.Registry{folder, stages()[max(0, seen-1)]} {
				if err := keepLineage(dir, registry); err != nil {
					t.Fatal(err)
				}
			}
			kept, err := loadLineage(dir)
			var change members.Change
			kept.repeat(restored, &change)
			restored.Apply(change)
			want := stages()[max(seen, saved)]
			if err != nil || restored.Authority.Hash() != want.Authority.Hash() || (restored.Changeover == nil) != (want.Changeover == nil) {
				t.Errorf("stage %d, restored at stage %d, gives %+v, %v", saved, seen, restored, err)
			}
		}
	}
}

func TestADamagedLineageIsWrittenAgain(t *testing.T) {
	dir, registry := t.TempDir(), stages()[2]
	if err := os.WriteFile(lineagePath(dir), []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, _, err := loadKept(dir); err == nil {
		t.Error("a restore would pass over the damage")
	}
	if err := keepLineage(dir, registry); err != nil {
		t.Fatal(err)
	}
	if kept, err := loadLineage(dir); err != nil || kept.Authority.Hash() != registry.Authority.Hash() {
		t.Errorf("got %+v, %v", kept, err)
	}
}
