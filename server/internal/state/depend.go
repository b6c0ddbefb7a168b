package state

import (
	"fmt"
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
)

// news is a job that has started or is over, for one job that depends on it.
type news struct {
	of      *job.Job
	to      job.ID
	outdone bool // by a rival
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

// watch files a job under each job that it depends on, but for those that it did before, and in its group.
func (s *State) watch(j *job.Job, before job.Dependencies) {
	filed := map[job.ID]bool{}
	for dependency := range before.All {
		filed[dependency.Job] = filed[dependency.Job] || dependency.Group == 0
	}
	var rivalry job.Dependency
	for dependency := range j.Depend.All {
		switch {
		case dependency.Group != 0:
			rivalry = dependency
		case dependency.Kind != "on" && !filed[dependency.Job]:
			s.addDependent(dependency.Job, j.ID)
		}
	}
	s.rivals.file(j.ID, rivalry)
}

// addDependent clears a list of those that have gone before it lets it grow. What is left may still name some that no longer depend.
func (s *State) addDependent(parent, dependent job.ID) {
	const worthClearing = 16
	list := s.dependents[parent]
	if len(list) == cap(list) && len(list) >= worthClearing {
		list = slices.DeleteFunc(list, func(id job.ID) bool { return s.Job(id) == nil })
		slices.SortFunc(list, job.ID.Compare)
		list = slices.Compact(list)
		list = slices.Grow(list, len(list)/2)
	}
	s.dependents[parent] = append(list, dependent)
}

func (s *State) announce(j *job.Job) {
	// The list is in the order of events here, and of numbers after a snapshot. Records must not depend on which.
	for _, dependent := range slices.Compact(slices.SortedFunc(slices.Values(s.dependents[j.ID]), job.ID.Compare)) {
		s.news = append(s.news, news{of: j, to: dependent})
	}
	if j.State.Over() {
		delete(s.dependents, j.ID)
		s.rivals.file(j.ID, job.Dependency{})
	} else {
		s.outdoRivals(j)
	}
}

// tellDependents works through a list, since a chain of jobs may be too long for the stack.
// It counts only news that changes a job: the rest differs between servers, with the snapshot that each began from.
func (s *State) tellDependents(now int64) {
	var late []news
	for i, told := 0, 0; i < len(s.news); i++ {
		heard := s.news[i]
		switch j := s.Job(heard.to); {
		case j == nil || !heard.changes(j):
		case told >= mostConsequences && s.mayWait(j, heard):
			late = append(late, heard)
		default:
			s.tell(now, *j, heard)
			told++
		}
	}
	s.postpone(late)
	s.news, s.rivals.decided = nil, nil
}

func (n news) changes(j *job.Job) bool {
	return n.outdone || slices.ContainsFunc(j.Depend.On(n.of.ID), func(d job.Dependency) bool {
		return d.Group == 0 && judge(d.Kind, n.of) != unmet
	})
}

func (s *State) tell(now int64, j job.Job, heard news) {
	defer job.Blame(j.ID)
	parent := heard.of
	if heard.outdone {
		s.drop(now, &j, "runone", parent)
		return
	}
	wasBlocked := j.Blocked()
	for _, dependency := range j.Depend.On(parent.ID) {
		switch verdict := judge(dependency.Kind, parent); {
		case dependency.Group != 0:
		case verdict == met:
			j.Depend = j.Depend.Replace(dependency)
		case verdict == hopeless:
			s.drop(now, &j, dependency.Kind, parent)
			return
		}
	}
	if holds := holdsOnceMet(&j); wasBlocked && holds != j.Holds && !s.inFormat1() {
		j.Holds, j.Comment = holds, ""
	}
	s.putDependent(now, j)
}

// putDependent stores a job whose dependencies have changed.
func (s *State) putDependent(now int64, j job.Job) {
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

// drop ends a job whose dependency has failed.
func (s *State) drop(now int64, j *job.Job, kind string, parent *job.Job) {
	comment := fmt.Sprintf("Its dependency %s cannot be met", kind)
	if s.config.Server.QueryOtherJobs || parent.Spec.User == j.Spec.User {
		comment += ": " + s.describeFate(parent)
	}
	switch {
	case j.Array != nil && j.Array.Deleted:
	case !j.State.Active():
		s.applyDeleted(now, deletion{ID: j.ID, Comment: comment})
	case j.Run.Stop == nil || j.Run.Stop.Requeue:
		s.applyStopped(now, stop{ID: j.ID, Stop: job.Stop{Cause: job.Deleted, Comment: comment}})
	}
}
