package state

import (
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
)

// UnknownJob is PBS's refusal of an id that names no job.
func UnknownJob() error { return api.Errorf(api.UnknownJob, "Unknown Job Id") }

// JobFinished is its refusal of one that names a job in the history.
func JobFinished() error { return api.Errorf(api.JobFinished, "Job has finished") }

// NotYours is the refusal of a request about another user's job.
func NotYours(j *job.Job) error {
	return api.Errorf(api.Unauthorized, "Unauthorized Request: job %s belongs to %s", j.ID, j.Spec.User)
}

// errHidden is NotYours for a job of which the caller may learn nothing, not even whose it is or whether it is over.
func errHidden(id job.ID) error {
	return api.Errorf(api.Unauthorized, "Unauthorized Request: job %d is not yours", id.Seq)
}

// Shows reports whether a caller may see a job or a reservation.
func (c *Config) Shows(caller Caller, spec *job.Spec) bool {
	return c.Server.QueryOtherJobs || caller.Privileged() || caller.User == spec.User
}

func subjobFinished() error {
	return api.Errorf(api.SubjobFinished, "Request invalid for finished array subjob")
}

func badState(cause string) error {
	return api.Errorf(api.BadState, "Request invalid for state of job: %s", cause)
}

func wholeArrayOnly(id job.ID) error {
	return api.Errorf(api.InvalidRequest, "Invalid request: this applies only to a whole array, %s", id.Parent())
}

// Find returns a job, whether or not it is over or has a record of its own, or nil. An error means that history is damaged.
func (s *State) Find(id job.ID) (*job.Job, error) {
	if j := s.Job(id); j != nil {
		return j, nil
	}
	var array *job.Job
	if id.IsSubjob() {
		var err error
		array, err = s.Find(id.Parent())
		if array == nil || !array.Array.All.Has(id.Index) {
			return nil, err
		}
		if array.Array.Remaining.Has(id.Index) {
			return Element(array, id.Index), nil
		}
	}
	if j := s.out.finished(id); j != nil {
		return j, nil
	}
	j, err := s.Past(id)
	if j != nil || err != nil || array == nil {
		return j, err
	}
	return Element(array, id.Index), nil
}

// Resolve returns the job or array that a user names, and the elements of it if they name any.
// Every request finds its job here, so none can show one that is hidden from the caller.
func (s *State) Resolve(caller Caller, name string) (*job.Job, job.Indices, error) {
	ref, err := job.ParseRef(name)
	if err != nil {
		return nil, nil, api.Errorf(api.BadJobID, "%v", err)
	}
	j, err := s.Find(ref.ID)
	if err != nil {
		return nil, nil, err
	}
	if j == nil || !ref.IsOn(s.name) {
		return nil, nil, UnknownJob()
	}
	if !s.config.Shows(caller, j.Spec) {
		return nil, nil, errHidden(j.ID)
	}
	for _, r := range ref.Indices {
		if r.First == r.Last && !j.Array.All.Has(r.First) || r.First > j.Array.All[len(j.Array.All)-1].Last || r.Last < j.Array.All[0].First {
			return nil, nil, api.Errorf(api.InvalidRequest, "Invalid request: the array's indices are %.200s", j.Array.Submitted)
		}
	}
	return j, ref.Indices, nil
}

// One returns the single job, array or element that a user names.
func (s *State) One(caller Caller, name string) (*job.Job, error) {
	j, indices, err := s.Resolve(caller, name)
	switch {
	case err != nil || indices == nil:
		return j, err
	case indices.Len() > 1:
		return nil, api.Errorf(api.InvalidRequest, "Invalid request: name one element, or the whole array as %s", j.ID)
	}
	return s.Find(j.ID.Subjob(indices[0].First))
}

// Commanded is One for a job that is not over, and that the caller may act on.
func (s *State) Commanded(caller Caller, name string) (*job.Job, error) {
	j, err := s.One(caller, name)
	if err != nil {
		return nil, err
	}
	return j, s.checkCommand(caller, j)
}

func (s *State) checkCommand(caller Caller, j *job.Job) error {
	switch {
	case j.State == job.Finished && !s.config.Server.History:
		return UnknownJob()
	case j.State.Over() && j.ID.IsSubjob():
		return subjobFinished()
	case j.State.Over():
		return JobFinished()
	case !caller.Commands(j):
		return NotYours(j)
	}
	return nil
}

// Running returns the runs that a name stands for: one job's, or those of an array's elements.
func (s *State) Running(caller Caller, name string) ([]*job.Job, error) {
	j, indices, err := s.Resolve(caller, name)
	if err == nil && indices.Len() == 1 {
		j, err = s.One(caller, name)
	}
	if err == nil {
		err = s.checkCommand(caller, j)
	}
	if err != nil {
		return nil, err
	}
	jobs := []*job.Job{j}
	if j.Array != nil {
		jobs = s.elementsAmong(j.ID, indices)
	}
	jobs = slices.DeleteFunc(jobs, func(j *job.Job) bool { return !j.State.Active() || j.State == job.Exiting })
	if len(jobs) == 0 {
		return nil, badState("it is not running")
	}
	return jobs, nil
}
