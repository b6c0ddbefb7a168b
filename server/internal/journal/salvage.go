package journal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/kerf-hpc/kerf/internal/durable"
)

func damaged(dir string, cause error) error {
	return refusal{fmt.Errorf(`the journal in %s is damaged: %w; bring back a backup with "kerf restore FILE", `+
		`or keep what comes before the damage with "kerf restore --salvage"`, dir, cause)}
}

// salvage makes the records that were applied so far the whole journal. The damaged store stays on disk.
func (j *Journal) salvage(ctx context.Context, loss error) error {
	if loss == nil {
		return j.changeMode(func(m *mode) { m.Salvage = false })
	}
	j.Log.Warn("salvaged the journal", "kept", j.applied.Load(), "lost", loss)
	j.snapshots.wait()
	if err := j.snapshots.drop(func(sequence uint64) bool { return sequence > j.applied.Load() }); err != nil {
		return err
	}
	if err := j.mark.lower(j.applied.Load()); err != nil {
		return err
	}
	return j.reseed(ctx, func(m *mode) { m.Salvage = false })
}

// Salvage lets the journal in a folder drop everything from its first missing record on, when it is next opened.
// Of a replicated journal, whose log cannot be read without a majority, it keeps what this server had applied.
func Salvage(dir string) error {
	f := folder(dir)
	m, err := f.loadMode()
	if errors.Is(err, durable.ErrNewer) {
		return err
	}
	if err != nil {
		m.Generation = f.newestGeneration()
	}
	if m.Cluster.Replicated() {
		m = mode{Generation: m.Generation + 1}
	}
	m.Salvage = true
	return f.saveMode(m)
}

func (f folder) newestGeneration() int {
	stores, _ := os.ReadDir(filepath.Dir(f.store(1)))
	generations := []int{1}
	for _, store := range stores {
		generation, _ := strconv.Atoi(store.Name())
		generations = append(generations, generation)
	}
	return slices.Max(generations)
}
