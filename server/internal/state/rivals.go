package state

import (
	"maps"
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
)

// rivals indexes the groups of "depend=runone": once one job of a group starts, the others are dropped.
// A job's record has only its group's number, so to join a group costs the same whatever its size.
type rivals struct {
	members map[uint64][]job.ID       // of each group, in order
	entries map[job.ID]job.Dependency // what puts each job in its group
	decided set[uint64]               // the groups whose losers have yet to hear
}

func newRivals() rivals {
	return rivals{members: map[uint64][]job.ID{}, entries: map[job.ID]job.Dependency{}}
}

// file puts a job in the group of a dependency, or in none.
func (r *rivals) file(id job.ID, entry job.Dependency) {
	if left := r.entries[id].Group; left != 0 {
		at, _ := slices.BinarySearchFunc(r.members[left], id, job.ID.Compare)
		r.members[left] = slices.Delete(r.members[left], at, at+1)
		if len(r.members[left]) == 0 {
			delete(r.members, left)
		}
		delete(r.entries, id)
	}
	if joined := entry.Group; joined != 0 {
		at, _ := slices.BinarySearchFunc(r.members[joined], id, job.ID.Compare)
		r.members[joined], r.entries[id] = slices.Insert(r.members[joined], at, id), entry
	}
}

// outdoRivals has the rest of a group hear that one of its jobs has started.
func (s *State) outdoRivals(winner *job.Job) {
	group := s.rivals.entries[winner.ID].Group
	if group == 0 {
		return
	}
	if s.rivals.decided == nil {
		s.rivals.decided = set[uint64]{}
	}
	s.rivals.decided[group] = struct{}{}
	for _, id := range s.rivals.members[group] {
		if id != winner.ID {
			s.news = append(s.news, news{of: winner, to: id, outdone: true})
		}
	}
}

// outrun reports whether a rival has started earlier in the same plan, so that the job is about to be dropped.
func (s *State) outrun(id job.ID) bool {
	if id.IsSubjob() {
		id = id.Parent()
	}
	_, decided := s.rivals.decided[s.rivals.entries[id].Group]
	if decided && s.Job(id).Started() == 0 {
		return true
	}
	return slices.ContainsFunc(s.namedRivals(s.Job(id)), func(rival *job.Job) bool { return judge("runone", rival) == hopeless })
}

// namedRivals returns the rivals of a job from format 1, which names each.
func (s *State) namedRivals(j *job.Job) (named []*job.Job) {
	for dependency := range j.Depend.All {
		if rival := s.Job(dependency.Job); dependency.Kind == "runone" && dependency.Group == 0 && rival != nil {
			named = append(named, rival)
		}
	}
	return named
}

// joinRivals puts a job in one group with some others, and with all who are their rivals already.
// It returns the job's own entry, and the links for the others.
func (s *State) joinRivals(id job.ID, named []*job.Job) (job.Dependency, []link, error) {
	if s.inFormat1() {
		return job.Dependency{}, nil, errUpgrading("depend=runone")
	}
	entry := job.Dependency{Kind: "runone", Job: named[0].ID}
	groups, loners := set[uint64]{}, set[job.ID]{}
	for _, rival := range named {
		group := s.rivals.entries[rival.ID].Group
		_, seen := loners[rival.ID]
		switch {
		case group != 0:
			groups[group] = struct{}{}
		case !seen:
			for _, further := range append(s.namedRivals(rival), rival) {
				loners[further.ID] = struct{}{}
			}
		}
		if len(s.rivals.members[group]) > len(s.rivals.members[entry.Group]) {
			entry.Group = group // the others come over to the largest
		}
	}
	if entry.Group == 0 {
		entry.Group = s.rivals.unusedNumber(id.Seq)
	}
	delete(groups, entry.Group)
	for group := range groups {
		for _, member := range s.rivals.members[group] {
			loners[member] = struct{}{}
		}
	}
	delete(loners, id)
	if len(s.rivals.members[entry.Group])+len(loners) >= job.MaxDependencies {
		return entry, nil, dependencyError("a runone group has at most %d jobs", job.MaxDependencies)
	}
	var links []link
	for _, rival := range slices.SortedFunc(maps.Keys(loners), job.ID.Compare) {
		links = append(links, link{rival, job.Dependency{Kind: "runone", Job: id, Group: entry.Group}})
	}
	return entry, links, nil
}

func (r *rivals) unusedNumber(from uint64) uint64 {
	for r.members[from] != nil {
		from++
	}
	return from
}

// onlyRivalry returns what is left of a job's dependencies once it waits for no other job.
func (s *State) onlyRivalry(id job.ID) job.Dependencies {
	if entry := s.rivals.entries[id]; entry.Group != 0 {
		return job.DependenciesOf(entry)
	}
	return nil
}

// mostRivalsShown keeps the listing of a group in proportion to its size.
const mostRivalsShown = 100

// WithRivals returns a job whose dependencies name the others of its group, as PBS shows them.
func (s *State) WithRivals(j *job.Job) *job.Job {
	entry := s.rivals.entries[j.ID]
	if entry.Group == 0 {
		return j
	}
	var named []job.Dependency
	for _, id := range s.rivals.members[entry.Group] {
		if len(named) == mostRivalsShown {
			break
		}
		if id != j.ID {
			named = append(named, job.Dependency{Kind: "runone", Job: id})
		}
	}
	shown := *j
	shown.Depend = j.Depend.Replace(entry, named...)
	return &shown
}
