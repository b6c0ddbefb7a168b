package history

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/wire"
)

func decode(data []byte) (*job.Job, error) {
	if data == nil {
		return nil, nil
	}
	var j job.Job
	if err := wire.Decode(data, (*job.Shared)(&j)); err != nil || j.End == nil {
		return nil, fmt.Errorf("a job in the history is damaged: %w", errors.Join(err, errors.New("restore it from a backup")))
	}
	return &j, nil
}

// Job returns a job that is over, or nil.
func (s *Store) Job(id job.ID) (j *job.Job, err error) {
	s.mu.Lock()
	j, gathered := s.pending.jobs[id]
	if !gathered {
		j, gathered = s.writing.jobs[id]
	}
	s.mu.Unlock()
	if gathered {
		return j, nil
	}
	err = s.db.View(func(tx *bbolt.Tx) error {
		j, err = decode(bucketOf(tx, id).Get(key(id)))
		return err
	})
	return j, err
}

// Blob returns a script or an environment.
func (s *Store) Blob(digest job.Digest) (content []byte, err error) {
	s.mu.Lock()
	if content = s.pending.blobs[digest]; content == nil {
		content = s.writing.blobs[digest]
	}
	s.mu.Unlock()
	if content != nil || digest == "" {
		return content, nil
	}
	err = s.db.View(func(tx *bbolt.Tx) error {
		if content = bytes.Clone(tx.Bucket(blobsBucket).Get([]byte(digest))); content == nil {
			return errors.New("its script or environment is missing from the server's store")
		}
		return nil
	})
	return content, err
}

// Jobs returns up to limit jobs and arrays, in order from a number on. With users, it reads only theirs.
func (s *Store) Jobs(from uint64, users []string, limit int) (jobs []*job.Job, err error) {
	if err := s.Flush(); err != nil {
		return nil, err
	}
	first := key(job.ID{Seq: from, Index: job.WholeArray})
	err = s.db.View(func(tx *bbolt.Tx) error {
		var ids [][]byte
		if len(users) == 0 {
			ids = keysFrom(tx.Bucket(jobsBucket), nil, first, limit)
		}
		for _, user := range users {
			ids = append(ids, keysFrom(tx.Bucket(byUserBucket), userPrefix(user), first, limit)...)
		}
		slices.SortFunc(ids, bytes.Compare)
		ids = slices.CompactFunc(ids, bytes.Equal)
		jobs, err = decodeAll(tx.Bucket(jobsBucket), ids[:min(limit, len(ids))])
		return err
	})
	return jobs, err
}

// Elements returns up to limit elements of one array, in order from the given one on.
func (s *Store) Elements(from job.ID, limit int) (jobs []*job.Job, err error) {
	if err := s.Flush(); err != nil {
		return nil, err
	}
	err = s.db.View(func(tx *bbolt.Tx) error {
		first := key(from)
		ids := keysFrom(tx.Bucket(elementsBucket), first[:8], first[8:], limit)
		jobs, err = decodeAll(tx.Bucket(elementsBucket), ids)
		return err
	})
	return jobs, err
}

// keysFrom returns the ids at the end of a bucket's keys that have a prefix, from prefix+first on.
func keysFrom(bucket *bbolt.Bucket, prefix, first []byte, limit int) (ids [][]byte) {
	cursor := bucket.Cursor()
	for k, _ := cursor.Seek(slices.Concat(prefix, first)); k != nil && bytes.HasPrefix(k, prefix) && len(ids) < limit; k, _ = cursor.Next() {
		ids = append(ids, k[len(k)-keySize:])
	}
	return ids
}

func decodeAll(bucket *bbolt.Bucket, ids [][]byte) ([]*job.Job, error) {
	jobs := make([]*job.Job, 0, len(ids))
	for _, id := range ids {
		j, err := decode(bucket.Get(id))
		if err != nil {
			return nil, err
		}
		if j != nil {
			jobs = append(jobs, j)
		}
	}
	return jobs, nil
}
