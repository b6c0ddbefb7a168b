package history

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/kerf-hpc/kerf/internal/job"
)

// The reader of pages must take whatever bbolt writes, or it would have a whole file rebuilt, and report a loss.
func TestNothingThatBoltWritesIsTakenForDamage(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	store := open(t, dir)
	store.file.Load().db.NoSync = true
	for round := range int64(60) {
		for range random.IntN(300) {
			store.Add(over(1+random.Uint64N(3000), job.Single, fmt.Sprint("user", random.IntN(9)), round))
		}
		for range random.IntN(300) {
			store.Erase(job.ID{Seq: 1 + random.Uint64N(3000), Index: job.Single})
		}
		content := bytes.Repeat([]byte{byte(round)}, 1+random.IntN(1<<random.IntN(18)))
		store.AddBlob(job.DigestOf(content).Dated(round), content)
		must(t, store.Flush())
		if random.IntN(8) == 0 {
			before := round + 1 - random.Int64N(3)
			must(t, store.Expire(before))
			must(t, store.Sweep(before+blobMargin, func(func(*job.Job) bool) {}))
		}
		if err := Check(filepath.Join(dir, "history.db"), 0); err != nil {
			t.Fatal(round, err)
		}
	}
	must(t, store.Close())
}
