package state

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/members"
	"github.com/kerf-hpc/kerf/server/internal/sched"
)

// Version is the version of snapshots and events.
const Version = 1

const jobsPerList = 8192

// A snapshot is Version, a header, and then the header's number of jobs in lists.
type header struct {
	Name     string             `cbor:"1,keyasint,omitempty"`
	Time     int64              `cbor:"2,keyasint,omitempty"`
	LastSeq  uint64             `cbor:"3,keyasint,omitempty"`
	Serial   uint64             `cbor:"4,keyasint,omitempty"`
	Objects  Objects            `cbor:"5,keyasint,omitempty"`
	Revision uint64             `cbor:"6,keyasint,omitempty"`
	Hosts    map[string]*Host   `cbor:"7,keyasint,omitempty"`
	Members  members.Registry   `cbor:"8,keyasint,omitempty"`
	Spent    map[string]amounts `cbor:"9,keyasint,omitempty"`
	Replies  replies            `cbor:"10,keyasint,omitempty"`
	Ticked   int64              `cbor:"11,keyasint,omitempty"`
	Sched    sched.Saved        `cbor:"12,keyasint,omitempty"`
	Jobs     int                `cbor:"13,keyasint,omitempty"`
}

// Snapshot is the state at one moment. It may be read while the state goes on.
type Snapshot struct {
	head header
	Jobs []*job.Job
}

// Snapshot is quick: it copies pointers, since what they point to never changes.
func (s *State) Snapshot() Snapshot {
	jobs := s.everyJob()
	return Snapshot{Jobs: jobs, head: header{
		Name: s.name, Time: s.time, LastSeq: s.lastSeq, Serial: s.serial, Objects: s.config.Objects, Revision: s.config.Revision,
		Hosts: maps.Clone(s.hosts), Members: s.members.Clone(), Spent: maps.Clone(s.spent), Replies: s.replies.clone(),
		Ticked: s.ticked, Sched: s.sched.Save(), Jobs: len(jobs),
	}}
}

// Write writes what Load reads.
func (s Snapshot) Write(w io.Writer) error {
	encoder := wire.NewEncoder(w)
	if err := encoder.Encode(Version); err != nil {
		return err
	}
	if err := encoder.Encode(s.head); err != nil {
		return err
	}
	for list := range slices.Chunk(s.Jobs, jobsPerList) {
		if err := encoder.Encode(job.List(list)); err != nil {
			return err
		}
	}
	return nil
}

// Load reads a snapshot.
func Load(r io.Reader) (*State, error) {
	decoder := wire.NewDecoder(r)
	var version int
	if err := decoder.Decode(&version); err != nil {
		return nil, fmt.Errorf("reading the snapshot's version: %w", err)
	}
	if version > Version {
		return nil, durable.Newer("the snapshot", version, Version)
	}
	var head header
	if err := decoder.Decode(&head); err != nil {
		return nil, fmt.Errorf("reading the snapshot's settings: %w", err)
	}
	s := fromHeader(head)
	for loaded := 0; loaded < head.Jobs; {
		var list job.List
		if err := decoder.Decode(&list); err != nil {
			return nil, fmt.Errorf("reading job %d of the snapshot's %d: %w", loaded+1, head.Jobs, err)
		}
		s.loadJobs(list)
		loaded += len(list)
	}
	s.sched.Load(s.time, head.Sched)
	return s, nil
}

func fromHeader(head header) *State {
	s := New()
	s.name, s.time, s.serial, s.members, s.replies, s.ticked = head.Name, head.Time, head.Serial, head.Members, head.Replies, head.Ticked
	reservations := head.Objects.Reservations
	head.Objects.Reservations = nil
	s.applyObjects(s.time, head.Objects)
	s.applyHosts(s.time, head.Hosts)
	s.config = s.config.with(Objects{Reservations: reservations})
	for _, r := range sortedValues(reservations) {
		s.sched.SetReservation(s.time, r.scheduled())
	}
	s.config.Revision, s.lastSeq = head.Revision, head.LastSeq
	maps.Copy(s.spent, head.Spent)
	return s
}

func (s *State) loadJobs(list job.List) {
	shared := map[*job.Spec]*job.Spec{}
	for _, packed := range list {
		j := *packed
		if shared[j.Spec] == nil {
			shared[j.Spec] = s.specs.share(j.Spec)
		}
		j.Spec = shared[j.Spec]
		s.put(&j)
		s.watch(&j)
		if !j.State.Active() {
			s.offer(s.time, &j)
			continue
		}
		s.sched.Adopt(s.time, s.candidate(&j), 0, j.Run.Placement, j.Run.Started, j.Run.Paused)
		if j.Run.Walltime != j.Spec.Walltime() {
			s.sched.Retime(s.time, j.ID, j.Run.Walltime)
		}
	}
}

// shareTexts lets a job use its neighbour's copy of each text that is the same in both.
func shareTexts(j, neighbour *job.Job) {
	reuse(&j.Name, neighbour.Name)
	reuse(&j.Queue, neighbour.Queue)
	reuse(&j.Arguments, neighbour.Arguments)
	reuse(&j.Output, neighbour.Output)
	reuse(&j.Error, neighbour.Error)
	reuse(&j.Script, neighbour.Script)
	reuse(&j.Env, neighbour.Env)
}

func reuse[T comparable](value *T, copied T) {
	if *value == copied {
		*value = copied
	}
}
