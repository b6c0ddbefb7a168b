package history

import (
	"bytes"
	"errors"
	"iter"

	"go.etcd.io/bbolt"

	"github.com/kerf-hpc/kerf/internal/job"
)

// blobMargin is how long after its date a blob counts as used, which spares most jobs a write to say so.
// It is far above the hour for which a leader gives the same blob to new jobs.
const blobMargin = 24 * 3600

// Sweep forgets the blobs that neither a live job needs, nor one that has ended since a time.
func (s *Store) Sweep(since int64, live iter.Seq[*job.Job]) error {
	if err := s.Flush(); err != nil {
		return err
	}
	old := func(digest job.Digest) bool { return digest.Date()+blobMargin < since }
	needed := map[job.Digest]bool{}
	for j := range live {
		for _, digest := range [...]job.Digest{j.Script, j.Env} {
			if old(digest) {
				needed[digest] = true
			}
		}
	}
	return s.change(func(tx *bbolt.Tx) (err error) {
		var doomed [][]byte
		blobs, used := tx.Bucket(blobsBucket), tx.Bucket(usedBucket)
		cursor := blobs.Cursor()
		for digest, _ := cursor.First(); digest != nil && old(job.Digest(digest)); digest, _ = cursor.Next() {
			if !needed[job.Digest(digest)] && bytes.Compare(used.Get(digest), timeKey(since)) < 0 {
				doomed = append(doomed, digest)
			}
		}
		for _, digest := range doomed {
			err = errors.Join(err, blobs.Delete(digest), used.Delete(digest))
		}
		return err
	})
}
