package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
)

// news is a job that has started or is over, for one job that depends on it.
type news struct {
	of *job.Job
	to job.ID
}

type verdict uint8

const (
	unmet verdict = iota
	met
	hopeless
)

func judge(kind string, parent *job.Job) verdict {
	over := parent.State.Over()
	started := parent.Started() != 0 && (parent.Run == nil || !parent.Run.Vetting)
	outcome := func(good bool) verdict {
		if good {
			return met
		}
		return hopeless
	}
	switch {
	case kind == "after" && (started || over):
		return outcome(started)
	case kind == "runone" && (started || over):
		return outcome(!started)
	case !over:
		return unmet
	case kind == "afterok":
		return outcome(parent.Succeeded())
	case kind == "afternotok":
		return outcome(!parent.Succeeded())
	}
	return met
}

func (s *State) describeFate(parent *job.Job) string {
	id := parent.ID.On(s.name)
	switch {
	case !parent.State.Over():
		return id + " has started"
	case !parent.End.Ran:
		return id + " never ran"
	case parent.End.Deleted:
		return id + " was deleted"
	}
	return fmt.Sprintf("%s ended with status %d", id, parent.End.Status)
}

// watch files a job under each job that it depends on, but for those that it did before.
func (s *State) watch(j *job.Job, before ...job.Dependency) {
	filed := make(map[job.ID]bool, len(before))
	for _, dependency := range before {
		filed[dependency.Job] = true
	}
	for _, dependency := range j.Depend {
		if dependency.Kind != "on" && !filed[dependency.Job] {
			s.dependents[dependency.Job] = append(s.dependents[dependency.Job], j.ID)
		}
	}
}

func (s *State) announce(j *job.Job) {
	// The list is in the order of events here, and of numbers after a snapshot. Records must not depend on which.
	for _, dependent := range slices.Compact(slices.SortedFunc(slices.Values(s.dependents[j.ID]), job.ID.Compare)) {
		s.news = append(s.news, news{j, dependent})
	}
	if j.State.Over() {
		delete(s.dependents, j.ID)
	}
}

// tellDependents works through a list, since a chain of jobs may be too long for the stack.
func (s *State) tellDependents(now int64) {
	for i := 0; i < len(s.news); i++ {
		if j := s.Job(s.news[i].to); j != nil {
			s.tell(now, *j, s.news[i].of)
		}
	}
	s.news = nil
}

func (s *State) tell(now int64, j job.Job, parent *job.Job) {
	var settled []int
	for i := range j.Depend {
		dependency := &j.Depend[i]
		if dependency.Job != parent.ID {
			continue
		}
		switch judge(dependency.Kind, parent) {
		case met:
			settled = append(settled, i)
		case hopeless:
			comment := fmt.Sprintf("Its dependency %s cannot be met", dependency.Kind)
			if s.config.Server.QueryOtherJobs || parent.Spec.User == j.Spec.User {
				comment += ": " + s.describeFate(parent)
			}
			s.drop(now, &j, comment)
			return
		}
	}
	if settled == nil {
		return
	}
	wasBlocked := j.Blocked()
	for _, i := range slices.Backward(settled) {
		j.Depend = without(j.Depend, i)
	}
	if holds := holdsOnceMet(&j); wasBlocked && holds != j.Holds && !s.inFormat1() {
		j.Holds, j.Comment = holds, ""
	}
	j.Modified = now
	if j.State.Active() {
		s.put(&j)
	} else {
		s.settle(now, j)
	}
}

// holdsOnceMet lifts the system hold of a job whose dependencies are met. PBS has one such hold, whoever has set it.
func holdsOnceMet(j *job.Job) job.Holds {
	if j.Blocked() {
		return j.Holds
	}
	return j.Holds &^ job.SystemHold
}

// without leaves the list as it is. Parents mostly end in order, and to drop the first takes no copy.
func without(list []job.Dependency, at int) []job.Dependency {
	if at == 0 && len(list) > 1 {
		return list[1:]
	}
	return slices.Concat(list[:at], list[at+1:])
}

// drop ends a job whose dependency has failed.
func (s *State) drop(now int64, j *job.Job, comment string) {
	switch {
	case j.Array != nil && j.Array.Deleted:
	case !j.State.Active():
		s.applyDeleted(now, deletion{ID: j.ID, Comment: comment})
	case j.Run.Stop == nil || j.Run.Stop.Requeue:
		s.applyStopped(now, stop{ID: j.ID, Stop: job.Stop{Cause: job.Deleted, Comment: comment}})
	}
}

// outrun reports whether a runone rival has started earlier in the same plan, so that the job is about to be dropped.
func (s *State) outrun(id job.ID) bool {
	if id.IsSubjob() {
		id = id.Parent()
	}
	return slices.ContainsFunc(s.Job(id).Depend, func(d job.Dependency) bool {
		rival := s.Job(d.Job)
		return d.Kind == "runone" && rival != nil && judge(d.Kind, rival) == hopeless
	})
}

func dependencyError(format string, args ...any) error {
	return api.Errorf(api.BadValue, "illegal -W value: depend: "+format, args...)
}

// link checks a job's dependencies, and keeps those that are unmet. It returns
// the other jobs that must change: the targets of "before" kinds, and rivals.
func (s *State) link(caller Caller, j *job.Job) ([]*job.Job, error) {
	var kept []job.Dependency
	others := map[job.ID]*job.Job{}
	for _, dependency := range s.withRivals(j) {
		if dependency.Kind == "on" {
			kept = append(kept, dependency)
			continue
		}
		other, err := s.Find(dependency.Job)
		if err != nil {
			return nil, err
		}
		if other == nil || other.ID == j.ID {
			return nil, dependencyError("no other job has the id %s; qstat -x lists those that the server knows", dependency.Job.On(s.name))
		}
		if !s.config.Shows(caller, other.Spec) {
			return nil, errHidden(other.ID)
		}
		suffix, before := strings.CutPrefix(dependency.Kind, "before")
		if !before {
			switch judge(dependency.Kind, other) {
			case hopeless:
				return nil, dependencyError("%s can never be met, since %s; leave it out", dependency.Kind, s.describeFate(other))
			case met:
				continue
			}
			kept = append(kept, dependency)
		}
		if !before && dependency.Kind != "runone" {
			continue
		}
		if !caller.Commands(other) {
			return nil, NotYours(other)
		}
		if others[other.ID] == nil {
			others[other.ID] = withDepend(*other)
		}
		if err := s.linkBack(others[other.ID], j.ID, before, suffix); err != nil {
			return nil, err
		}
	}
	j.Depend = kept
	return s.checkAcyclic(j, others)
}

func withDepend(j job.Job) *job.Job {
	j.Depend = slices.Clone(j.Depend)
	return &j
}

// withRivals adds the rest of each runone group that a job joins.
func (s *State) withRivals(j *job.Job) []job.Dependency {
	all := slices.Clip(j.Depend)
	for _, dependency := range j.Depend {
		rival := s.Job(dependency.Job)
		if dependency.Kind != "runone" || rival == nil {
			continue
		}
		for _, further := range rival.Depend {
			if further.Kind == "runone" && further.Job != j.ID && !slices.Contains(all, further) {
				all = append(all, further)
			}
		}
	}
	return all
}

func (s *State) linkBack(target *job.Job, id job.ID, before bool, suffix string) error {
	if !before {
		target.Depend = append(target.Depend, job.Dependency{Kind: "runone", Job: id})
		return nil
	}
	at := slices.IndexFunc(target.Depend, func(d job.Dependency) bool { return d.Kind == "on" })
	if at < 0 || target.State.Over() {
		return dependencyError("%s waits for no further job; submit it with -W depend=on:COUNT", target.ID.On(s.name))
	}
	if target.Depend[at].Count--; target.Depend[at].Count == 0 {
		target.Depend = slices.Delete(target.Depend, at, at+1)
	}
	target.Depend = append(target.Depend, job.Dependency{Kind: "after" + suffix, Job: id})
	return nil
}

func (s *State) checkAcyclic(j *job.Job, others map[job.ID]*job.Job) ([]*job.Job, error) {
	var changed []*job.Job
	for _, other := range others {
		changed = append(changed, other)
	}
	slices.SortFunc(changed, byID)
	if len(others) == 0 && len(s.dependents[j.ID]) == 0 {
		return changed, nil
	}
	seen := set[job.ID]{}
	for pending := []*job.Job{j}; len(pending) > 0; pending = pending[1:] {
		for _, dependency := range pending[0].Depend {
			if _, done := seen[dependency.Job]; done || !strings.HasPrefix(dependency.Kind, "after") {
				continue
			}
			if dependency.Job == j.ID {
				return nil, dependencyError("this job and %s would wait for each other", pending[0].ID.On(s.name))
			}
			seen[dependency.Job] = struct{}{}
			if next := others[dependency.Job]; next != nil {
				pending = append(pending, next)
			} else if next := s.Job(dependency.Job); next != nil {
				pending = append(pending, next)
			}
		}
	}
	return changed, nil
}
