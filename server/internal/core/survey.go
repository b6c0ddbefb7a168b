package core

import (
	"fmt"
	"io"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/journal"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// Survey is a journal.Reader that builds the state in memory, and touches no file.
type Survey struct {
	// State is nil until a snapshot, or the lack of one, has been read.
	State *state.State
	// AtSnapshot is how far that snapshot had come.
	AtSnapshot state.Progress
	// Blobs are the scripts and environments in the records since.
	Blobs map[job.Digest]bool

	suspects state.Suspects
}

// Restore implements journal.Reader.
func (s *Survey) Restore(snapshot io.Reader) (err error) {
	defer s.catch(&err)
	if s.suspects == nil {
		s.suspects = state.Suspects{}
	}
	s.State = nil
	loaded, err := load(snapshot, s.suspects)
	if err != nil {
		return err
	}
	s.State, s.AtSnapshot, s.Blobs = loaded, loaded.Progress(), map[job.Digest]bool{}
	return nil
}

// Apply implements journal.Reader.
func (s *Survey) Apply(data []byte) (err error) {
	defer s.catch(&err)
	entry, err := readRecord(data)
	if err != nil {
		return err
	}
	s.State.Replay(entry.Version, entry.Events)
	for _, blob := range s.State.Drain().Blobs {
		s.Blobs[blob.Digest] = true
	}
	return nil
}

// catch turns a panic into an error. Like a server, a survey gets past one that names a job by loading again.
func (s *Survey) catch(err *error) {
	cause := recover()
	if blamed, named := cause.(job.Panic); named && s.suspects.Add(blamed) {
		*err = journal.ErrReload
	} else if cause != nil {
		*err = fmt.Errorf("loading it panics: %v", cause)
	}
}

// Numbers is a journal.Reader that finds the highest number of any job or reservation. It takes records in any order.
type Numbers struct{ Highest uint64 }

// Restore implements journal.Reader.
func (n *Numbers) Restore(snapshot io.Reader) error {
	if snapshot == nil {
		return nil
	}
	stored, err := state.Open(snapshot)
	if err == nil {
		n.Highest = max(n.Highest, stored.Progress().LastSeq)
	}
	return err
}

// Apply implements journal.Reader.
func (n *Numbers) Apply(data []byte) error {
	entry, err := readRecord(data)
	for _, event := range entry.Events {
		n.Highest = max(n.Highest, event.LastSeq())
	}
	return err
}
