package history

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/bbolt"

	berrors "go.etcd.io/bbolt/errors"

	"github.com/kerf-hpc/kerf/internal/job"
)

// view reads the file. If it meets a damaged page, the writer will rebuild the file.
func (s *Store) view(read func(*bbolt.Tx) error) error {
	f := s.file.Load()
	err := f.view(read)
	if errors.Is(err, berrors.ErrDatabaseNotOpen) && f != s.file.Load() {
		return s.view(read) // it has just been rebuilt
	}
	if !errors.Is(err, errPages) {
		return err
	}
	s.suspect.Store(true)
	s.wakeWriter()
	return s.complain("is damaged: " + err.Error())
}

// complain returns the error for some damage, and logs it unless it was the last to be logged.
func (s *Store) complain(what string) error {
	err := fault(s.path, what)
	s.metDamage.Store(true)
	if last := s.complaint.Swap(&what); last == nil || *last != what {
		s.log.Error("cannot read the job history", "err", err)
	}
	return err
}

func (s *Store) damagedRecord(id job.ID) error {
	return s.complain(fmt.Sprintf("is damaged: the record of job %s cannot be read", id))
}

// Job returns a job that is over, or nil. It is an error if the job may have been lost.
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
	err = s.view(func(tx *bbolt.Tx) error {
		data := bucketOf(tx, id).Get(key(id))
		if data != nil {
			j = decodeAt(key(id), data)
		} else {
			j = misfiled(bucketOf(tx, id), id)
		}
		switch {
		case j != nil:
			return nil
		case data != nil:
			return s.damagedRecord(id)
		}
		return s.lossOf(id.Seq)
	})
	return j, err
}

// misfiled finds a job whose key alone is damaged. If the keys are still in order, it lies next to its place.
func misfiled(records *bbolt.Bucket, id job.ID) *job.Job {
	cursor := records.Cursor()
	_, after := cursor.Seek(key(id))
	_, before := cursor.Prev()
	for _, data := range [][]byte{after, before} {
		if j := decode(data); j != nil && j.ID == id {
			return j
		}
	}
	return nil
}

// Blob returns a script or an environment, and never anything but what its digest names.
func (s *Store) Blob(digest job.Digest) ([]byte, error) {
	before := s.file.Load()
	content, err := s.blob(digest)
	if err != nil && s.Flush() == nil && s.file.Load() != before { // the file may just have been put back
		return s.blob(digest)
	}
	return content, err
}

func (s *Store) blob(digest job.Digest) (content []byte, err error) {
	s.mu.Lock()
	content = s.pending.blobs[digest]
	if content == nil {
		content = s.writing.blobs[digest]
	}
	s.mu.Unlock()
	if content != nil || digest == "" {
		return content, nil
	}
	err = s.view(func(tx *bbolt.Tx) error {
		stored := tx.Bucket(blobsBucket).Get([]byte(digest))
		switch {
		case stored == nil:
			return s.complain("lacks the job's script or environment")
		case !matches(digest, stored):
			return s.complain("is damaged: the job's script or environment does not match its digest")
		}
		content = bytes.Clone(stored)
		return nil
	})
	return content, err
}

// Jobs returns up to limit jobs and arrays, in order from a number on. With users, it reads only theirs.
// With an error for which IsDamage holds, it still returns those that it can read.
func (s *Store) Jobs(from uint64, users []string, limit int) ([]*job.Job, error) {
	first := key(job.ID{Seq: from, Index: job.WholeArray})
	found := listing{Store: s, limit: limit}
	err := found.read(func(tx *bbolt.Tx) {
		jobs := tx.Bucket(jobsBucket)
		if len(users) == 0 {
			found.add(jobs, jobs, nil, first)
		}
		for _, user := range slices.Compact(slices.Sorted(slices.Values(users))) {
			found.add(tx.Bucket(byUserBucket), jobs, userPrefix(user), first)
		}
	})
	slices.SortFunc(found.jobs, func(a, b *job.Job) int { return a.ID.Compare(b.ID) })
	return found.jobs[:min(limit, len(found.jobs))], cmp.Or(err, s.lossOf(from))
}

// Elements is Jobs for the elements of one array, from the given one on.
func (s *Store) Elements(from job.ID, limit int) ([]*job.Job, error) {
	found := listing{Store: s, limit: limit}
	err := found.read(func(tx *bbolt.Tx) {
		first, elements := key(from), tx.Bucket(elementsBucket)
		found.add(elements, elements, first[:8], first[8:])
	})
	return found.jobs, cmp.Or(err, s.lossOf(from.Seq))
}

// listing gathers jobs, and passes over those that are damaged.
type listing struct {
	*Store
	limit  int
	jobs   []*job.Job
	damage error
}

func (l *listing) read(gather func(*bbolt.Tx)) error {
	if err := l.Flush(); err != nil {
		return err
	}
	err := l.view(func(tx *bbolt.Tx) error {
		gather(tx)
		return nil
	})
	return cmp.Or(err, l.damage)
}

// add takes up to limit records whose ids end the keys of an index that have a prefix, from prefix+first on.
func (l *listing) add(index, records *bbolt.Bucket, prefix, first []byte) {
	enough := len(l.jobs) + l.limit
	cursor := index.Cursor()
	for k, data := cursor.Seek(slices.Concat(prefix, first)); k != nil && bytes.HasPrefix(k, prefix) && len(l.jobs) < enough; k, data = cursor.Next() {
		id := k[max(0, len(k)-keySize):]
		if index != records {
			data = records.Get(id)
		}
		if j := decodeAt(id, data); j != nil {
			l.jobs = append(l.jobs, j)
		} else if data != nil && l.damage == nil {
			l.damage = l.damagedRecord(idOf(id))
		}
	}
}
