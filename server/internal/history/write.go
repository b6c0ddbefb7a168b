package history

import (
	"bytes"
	"errors"
	"maps"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/kerf-hpc/kerf/internal/job"
)

// store writes in the order of the keys, since bbolt takes quadratic time over any other within a transaction.
func (b *batch) store(tx *bbolt.Tx) error {
	for _, name := range [][]byte{jobsBucket, elementsBucket, byEndBucket, blobsBucket, usedBucket} {
		tx.Bucket(name).FillPercent = 0.9
	}
	used := map[job.Digest]int64{}
	var byUser, byEnd [][]byte
	var errs []error
	for _, id := range slices.SortedFunc(maps.Keys(b.jobs), job.ID.Compare) {
		j := b.jobs[id]
		if j == nil {
			continue
		}
		errs = append(errs, bucketOf(tx, id).Put(key(id), encode(j)))
		if !id.IsSubjob() {
			byUser = append(byUser, userKey(j))
			byEnd = append(byEnd, endKey(j))
			if j.Env != "" && j.End.Time > j.Env.Date()+blobMargin {
				used[j.Env] = max(used[j.Env], j.End.Time)
			}
		}
	}
	errs = append(errs, putKeys(tx.Bucket(byUserBucket), byUser), putKeys(tx.Bucket(byEndBucket), byEnd))
	for id, j := range b.jobs {
		if j == nil {
			errs = append(errs, erase(tx, key(id)))
		}
	}
	for _, digest := range slices.Sorted(maps.Keys(b.blobs)) {
		if blobs := tx.Bucket(blobsBucket); !bytes.Equal(blobs.Get([]byte(digest)), b.blobs[digest]) {
			errs = append(errs, blobs.Put([]byte(digest), b.blobs[digest]))
		}
	}
	for _, digest := range slices.Sorted(maps.Keys(used)) {
		if at := timeKey(used[digest]); bytes.Compare(at, tx.Bucket(usedBucket).Get([]byte(digest))) > 0 {
			errs = append(errs, tx.Bucket(usedBucket).Put([]byte(digest), at))
		}
	}
	return errors.Join(errs...)
}

func putKeys(index *bbolt.Bucket, keys [][]byte) error {
	slices.SortFunc(keys, bytes.Compare)
	for _, key := range keys {
		if err := index.Put(key, nil); err != nil {
			return err
		}
	}
	return nil
}

// erase removes a job even if its record is damaged. Listings pass over what that leaves in an index.
func erase(tx *bbolt.Tx, id []byte) error {
	jobs := tx.Bucket(jobsBucket)
	j := decodeAt(id, jobs.Get(id))
	var doomed [][]byte
	elements := tx.Bucket(elementsBucket)
	cursor := elements.Cursor()
	for k, _ := cursor.Seek(id); k != nil && bytes.HasPrefix(k, id[:8]); k, _ = cursor.Next() {
		doomed = append(doomed, k)
	}
	for _, k := range doomed {
		if err := elements.Delete(k); err != nil {
			return err
		}
	}
	if j == nil {
		return jobs.Delete(id)
	}
	return errors.Join(tx.Bucket(byUserBucket).Delete(userKey(j)), tx.Bucket(byEndBucket).Delete(endKey(j)), jobs.Delete(id))
}

const expiredPerWrite = 4096

// Expire forgets the jobs that ended before a time.
func (s *Store) Expire(before int64) error {
	for {
		var ids [][]byte
		err := s.view(func(tx *bbolt.Tx) error {
			cursor := tx.Bucket(byEndBucket).Cursor()
			for k, _ := cursor.First(); k != nil && bytes.Compare(k, timeKey(before)) < 0 && len(ids) < expiredPerWrite; k, _ = cursor.Next() {
				ids = append(ids, bytes.Clone(k))
			}
			return nil
		})
		if err != nil || len(ids) == 0 {
			return err
		}
		err = s.change(func(tx *bbolt.Tx) error {
			for _, k := range ids {
				if err := errors.Join(erase(tx, key(idOf(k))), tx.Bucket(byEndBucket).Delete(k)); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}
