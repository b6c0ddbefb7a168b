package state

import (
	"iter"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// Counts is a number of jobs in each state. An array counts once.
type Counts struct {
	Queued, Held, Waiting, Running, Exiting, Begun int
}

// Total returns the number of jobs.
func (c Counts) Total() int { return c.Queued + c.Held + c.Waiting + c.Running + c.Exiting + c.Begun }

func (c *Counts) of(state job.State) *int {
	switch state {
	case job.Held:
		return &c.Held
	case job.Waiting:
		return &c.Waiting
	case job.Running, job.Suspended:
		return &c.Running
	case job.Exiting:
		return &c.Exiting
	case job.Begun:
		return &c.Begun
	}
	return &c.Queued
}

// Counts returns the jobs of one queue, or of all if that is "".
func (s *State) Counts(queue string) Counts {
	if counts := s.counts[queue]; counts != nil {
		return *counts
	}
	return Counts{}
}

// holder is everything that a limit or a budget tells jobs apart by.
type holder struct {
	queue, user, group, project, account string
	// spare marks a waiting job's further queues, where only each queue's own limits count it.
	spare bool
}

// holding is what the unfinished jobs of one holder add up to.
type holding struct {
	jobs     int64
	asked    amounts
	promised amounts // each amount times its walltime
}

type amounts map[string]int64

func holderOf(j *job.Job) holder {
	return holder{j.Queue, j.Spec.User, j.Spec.Group, j.Spec.Project, j.Spec.Account, false}
}

// claims yields each holder that a job counts for, with what it asks for there.
func claims(j *job.Job) iter.Seq2[holder, *job.Spec] {
	return func(yield func(holder, *job.Spec) bool) {
		key := holderOf(j)
		if !yield(key, j.Spec) || j.State.Active() {
			return
		}
		for i, other := range j.Spec.Others {
			if key.queue, key.spare = j.Spec.Queues[i+1], true; !yield(key, other) {
				return
			}
		}
	}
}

// weight is how many jobs a record stands for. An array's started elements stand for themselves.
func weight(j *job.Job) int64 {
	switch {
	case j == nil:
		return 0
	case j.Array != nil:
		return int64(j.Array.Remaining.Len())
	}
	return 1
}

func longestRun(spec *job.Spec) int64 { return max(spec.Walltime(), spec.Resources.N("max_walltime")) }

// put is the one place where a job's record is replaced, so that every index follows it.
func (s *State) put(j *job.Job) {
	old := s.Job(j.ID)
	if j.State.Over() {
		s.jobs.remove(j.ID)
		s.out.Finished = append(s.out.Finished, j)
		if j.Erased && !j.ID.IsSubjob() {
			s.out.Erased = append(s.out.Erased, j.ID)
		}
		j = nil
	} else {
		s.jobs.put(j)
	}
	s.count(old, -1)
	s.count(j, +1)
	if old != nil && j != nil && old.Spec == j.Spec && old.Queue == j.Queue && j.Spec.Others == nil {
		s.hold(j, weight(j)-weight(old))
	} else {
		s.hold(old, -weight(old))
		s.hold(j, weight(j))
	}
	switch was, is := old != nil && old.State.Active(), j != nil && j.State.Active(); {
	case is && !was:
		s.occupy(j)
	case was && !is:
		s.vacate(old)
	}
}

func (s *State) count(j *job.Job, delta int) {
	if j == nil || j.ID.IsSubjob() {
		return
	}
	for _, queue := range [...]string{"", j.Queue} {
		if s.counts[queue] == nil {
			s.counts[queue] = &Counts{}
		}
		*s.counts[queue].of(j.State) += delta
	}
}

func (s *State) hold(j *job.Job, jobs int64) {
	if jobs == 0 {
		return
	}
	for key, spec := range claims(j) {
		s.holdFor(key, spec, jobs)
	}
}

func (s *State) holdFor(key holder, spec *job.Spec, jobs int64) {
	held := s.holdings[key]
	if held == nil {
		held = &holding{asked: amounts{}, promised: amounts{}}
		s.holdings[key] = held
	}
	if held.jobs += jobs; held.jobs == 0 {
		delete(s.holdings, key)
		return
	}
	for _, resource := range spec.Resources {
		if resource.Value.Type.Numeric() {
			held.asked[resource.Name] += jobs * resource.Value.N
		}
		if resource.Value.Type == selectspec.Long && key.account != "" && !key.spare {
			held.promised[resource.Name] += jobs * resource.Value.N * longestRun(spec)
		}
	}
}

func (s *State) occupy(j *job.Job) {
	s.active[j.ID] = struct{}{}
	for _, chunk := range j.Run.Placement {
		if s.runsOn[chunk.Host] == nil {
			s.runsOn[chunk.Host] = set[job.ID]{}
		}
		s.runsOn[chunk.Host][j.ID] = struct{}{}
	}
}

func (s *State) vacate(j *job.Job) {
	delete(s.active, j.ID)
	for _, chunk := range j.Run.Placement {
		delete(s.runsOn[chunk.Host], j.ID)
	}
}

// HasJobOn reports whether a user has a job on a host.
func (s *State) HasJobOn(user, host string) bool {
	for id := range s.runsOn[host] {
		if s.Job(id).Spec.User == user {
			return true
		}
	}
	return false
}
