package state

import (
	"cmp"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
)

// link gives a job one more dependency, because another has named it with a "before" kind or with runone.
type link struct {
	Job        job.ID         `cbor:"1,keyasint,omitempty"`
	Dependency job.Dependency `cbor:"2,keyasint,omitempty"`
}

func dependencyError(format string, args ...any) error {
	return api.Errorf(api.BadValue, "illegal -W value: depend: "+format, args...)
}

// resolveDependencies checks a job's dependencies, and keeps those that are unmet. It returns what other jobs must be given.
func (s *State) resolveDependencies(caller Caller, j *job.Job) ([]link, error) {
	var kept []job.Dependency
	var rivals []*job.Job
	var links []link
	for _, dependency := range withoutRepeats(j.Depend) {
		if dependency.Kind == "on" {
			kept = append(kept, dependency)
			continue
		}
		other, err := s.findParty(caller, j.ID, dependency.Job)
		if err != nil {
			return nil, err
		}
		suffix, before := strings.CutPrefix(dependency.Kind, "before")
		switch verdict := judge(dependency.Kind, other); {
		case !before && verdict == hopeless:
			return nil, dependencyError("%s can never be met, since %s; leave it out", dependency.Kind, s.describeFate(other))
		case !before && verdict == met:
		case !before && dependency.Kind != "runone":
			kept = append(kept, dependency)
		case !caller.Commands(other):
			return nil, NotYours(other)
		case before:
			links = append(links, link{other.ID, job.Dependency{Kind: "after" + suffix, Job: j.ID}})
		case other.State != job.Exiting && (other.Array == nil || !other.Array.Deleted): // else it has lost already
			rivals = append(rivals, other)
		}
	}
	j.Depend = job.DependenciesOf(kept...)
	if err := cmp.Or(s.checkAwaited(links), s.checkAcyclic(j, links)); err != nil || rivals == nil {
		return links, err
	}
	entry, joining, err := s.joinRivals(j.ID, rivals)
	j.Depend = j.Depend.With(entry)
	return append(links, joining...), err
}

// withoutRepeats has each dependency once, and one "on" for all, since a repeat would multiply the work of each change.
// A "before" kind may repeat: each counts against its target's "on".
func withoutRepeats(all job.Dependencies) (list []job.Dependency) {
	places := map[job.Dependency]int{}
	for dependency := range all.All {
		key := job.Dependency{Kind: dependency.Kind, Job: dependency.Job}
		if at, repeated := places[key]; repeated && !strings.HasPrefix(key.Kind, "before") {
			list[at].Count += dependency.Count
			continue
		}
		places[key] = len(list)
		list = append(list, dependency)
	}
	return list
}

// findParty returns the job that a dependency names.
func (s *State) findParty(caller Caller, own, id job.ID) (*job.Job, error) {
	other, err := s.Find(id)
	switch {
	case err != nil:
		return nil, err
	case other == nil || id == own:
		return nil, dependencyError("no other job has the id %s; qstat -x lists those that the server knows", id.On(s.name))
	case !s.config.Shows(caller, other.Spec):
		return nil, errHidden(id)
	}
	return other, nil
}

// checkAwaited makes sure that each target of a "before" kind waits for one more job.
func (s *State) checkAwaited(links []link) error {
	taken := map[job.ID]int32{}
	for _, l := range links {
		var awaited int32
		if target := s.Job(l.Job); target != nil {
			for _, on := range target.Depend.On(job.ID{}) {
				awaited += on.Count
			}
		}
		taken[l.Job]++
		if taken[l.Job] > awaited {
			return dependencyError("%s waits for no further job; submit it with -W depend=on:COUNT", l.Job.On(s.name))
		}
	}
	return nil
}

// mostDependenciesSearched bounds the search for a circle.
const mostDependenciesSearched = 250_000

// checkAcyclic refuses a job that would wait, through others, for itself or for a job that it is to go before.
func (s *State) checkAcyclic(j *job.Job, before []link) error {
	if len(before) == 0 && len(s.dependents[j.ID]) == 0 {
		return nil
	}
	later := set[job.ID]{j.ID: {}}
	for _, l := range before {
		later[l.Job] = struct{}{}
	}
	seen, searched := set[job.ID]{}, 0
	for pending := []*job.Job{j}; len(pending) > 0; pending = pending[1:] {
		for dependency := range pending[0].Depend.All {
			searched++
			if _, done := seen[dependency.Job]; done || !strings.HasPrefix(dependency.Kind, "after") {
				continue
			}
			if _, circle := later[dependency.Job]; circle {
				other := dependency.Job
				if other == j.ID {
					other = pending[0].ID
				}
				return dependencyError("this job and %s would wait for each other", other.On(s.name))
			}
			seen[dependency.Job] = struct{}{}
			if next := s.Job(dependency.Job); next != nil {
				pending = append(pending, next)
			}
		}
		if searched > mostDependenciesSearched {
			return dependencyError("the jobs ahead of it have over %d dependencies, too many to rule out a circle; submit it anew with only after kinds", mostDependenciesSearched)
		}
	}
	return nil
}

func (s *State) storeLinks(now int64, links []link) {
	for _, l := range links {
		if s.inFormat1() {
			s.amend(now, s.linked(l))
		} else {
			s.emit(Event{Time: now, Linked: &l})
		}
	}
}

// linked returns the job of a link, with that dependency.
func (s *State) linked(l link) job.Job {
	j := *s.Job(l.Job)
	if l.Dependency.Group != 0 {
		j.Depend = j.Depend.Replace(s.rivals.entries[j.ID]).With(l.Dependency)
		return j
	}
	on := j.Depend.On(job.ID{})[0]
	if on.Count == 1 {
		j.Depend = j.Depend.Replace(on)
	} else {
		j.Depend = j.Depend.Replace(on, job.Dependency{Kind: "on", Count: on.Count - 1})
	}
	j.Depend = j.Depend.With(l.Dependency)
	return j
}

func (s *State) applyLinked(now int64, l link) {
	j := s.linked(l)
	if l.Dependency.Group != 0 {
		s.rivals.file(j.ID, l.Dependency)
	} else {
		s.addDependent(l.Dependency.Job, j.ID)
	}
	s.putDependent(now, j)
}
