package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/kerf-hpc/kerf/internal/durable"
)

func damaged(dir string, cause error) error {
	return refusal{fmt.Errorf("the journal in %s is damaged: %w; %s", dir, cause, restoreFix)}
}

// salvage makes the records that were applied so far the whole journal.
func (j *Journal) salvage(ctx context.Context, loss error) error {
	if loss == nil {
		return j.changeMode(func(m *mode) { m.Salvage = false })
	}
	j.Log.Warn("salvaged the journal", "kept", j.applied.Load(), "of", max(j.applied.Load(), j.mark.highest.Load()))
	empty := folder(j.Dir).store(j.currentMode().Generation)
	j.snapshots.wait()
	if err := j.snapshots.drop(func(sequence uint64) bool { return sequence > j.applied.Load() }); err != nil {
		return err
	}
	if err := j.mark.lower(j.applied.Load()); err != nil {
		return err
	}
	if err := j.reseed(ctx, func(m *mode) { m.Salvage = false }); err != nil {
		return err
	}
	j.snapshots.hasten() // the new stream does not reach back to the older one
	if exists(streamDir(empty)) {
		return nil
	}
	return os.RemoveAll(empty)
}

// Salvage lets the journal in a folder drop everything from its first missing record on, when it is next opened.
// Of a replicated journal, whose log cannot be read without a majority, it keeps what this server had applied.
func Salvage(dir string) error {
	f := folder(dir)
	m, err := f.loadMode()
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, durable.ErrDamaged) {
		m.Generation = f.newestGeneration()
	} else if err != nil {
		return err
	}
	_, err = f.leaveStore(m.Generation)
	return err
}

// leaveStore copies a store's whole records to the tail, from where the next start salvages them.
// NATS never opens that store again, so it stays as it is.
func (f folder) leaveStore(generation int) (mode, error) {
	next, store := mode{Generation: max(generation, f.newestGeneration()) + 1, Salvage: true}, f.store(generation)
	records, _, err := recordsIn(store)
	if err != nil {
		return next, err
	}
	if err := os.MkdirAll(f.tail(), 0o700); err != nil {
		return next, err
	}
	if err := (&tail{series: series{f.tail()}}).adopt(records); err != nil {
		return next, err
	}
	if err := f.saveMode(next); err != nil || !exists(store) {
		return next, err
	}
	_, err = durable.SetAside(store)
	return next, err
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
