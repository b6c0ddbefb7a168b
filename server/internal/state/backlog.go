package state

import (
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
)

// mostConsequences is how many other jobs one event changes. The rest go to the backlog, from which each later tick
// takes as many, so that deleting a large array or the head of a long chain does not keep the server from others.
const mostConsequences = 1024

// consequence is what some jobs have yet to undergo. One field is set beside Jobs.
type consequence struct {
	Jobs     []job.ID  `cbor:"4,keyasint,omitempty"`
	Of       *job.Job  `cbor:"2,keyasint,omitempty"` // news of a job that they depend on, with only what dependencies ask about
	Deletion *deletion `cbor:"3,keyasint,omitempty"` // of their array
	Rerun    *job.Stop `cbor:"5,keyasint,omitempty"`
	Eviction *eviction `cbor:"6,keyasint,omitempty"`
}

// atOnce divides some jobs into those that are changed now, and those for the backlog. Format 1 has none.
func (s *State) atOnce(jobs []*job.Job) (first []*job.Job, later []job.ID) {
	if len(jobs) <= mostConsequences || s.inFormat1() {
		return jobs, nil
	}
	for _, j := range jobs[mostConsequences:] {
		later = append(later, j.ID)
	}
	return jobs[:mostConsequences], later
}

// emitDeferred is how a request adds to the backlog.
func (s *State) emitDeferred(now int64, c consequence) {
	const mostJobsPerEvent = 1 << 16
	for part := range slices.Chunk(c.Jobs, mostJobsPerEvent) {
		deferred := c
		deferred.Jobs = part
		s.emit(Event{Time: now, Deferred: &deferred})
	}
}

// mayWait reports whether news can come late. That of a rival cannot, or both jobs would run.
func (s *State) mayWait(j *job.Job, heard news) bool {
	isRivalry := func(d job.Dependency) bool { return d.Kind == "runone" }
	return !s.inFormat1() && !heard.outdone && !slices.ContainsFunc(j.Depend.On(heard.of.ID), isRivalry)
}

// postpone puts news in the backlog, with one entry for all who are to hear of the same job.
func (s *State) postpone(late []news) {
	for i, heard := range late {
		if of := heard.of; i == 0 || of != late[i-1].of {
			brief := &job.Job{ID: of.ID, State: of.State, End: of.End, Run: &job.Run{Started: of.Started()}, Spec: &job.Spec{User: of.Spec.User}}
			s.backlog = append(s.backlog, consequence{Of: brief})
		}
		last := &s.backlog[len(s.backlog)-1]
		last.Jobs = append(last.Jobs, heard.to)
	}
}

// workOffBacklog takes the oldest consequences.
func (s *State) workOffBacklog(now int64) {
	for room := mostConsequences; room > 0 && len(s.backlog) > 0; {
		c := s.backlog[0]
		due := c.Jobs[:min(room, len(c.Jobs))]
		room -= len(due)
		s.backlog[0].Jobs = c.Jobs[len(due):]
		if len(due) == len(c.Jobs) {
			s.backlog[0] = consequence{}
			s.backlog = s.backlog[1:]
		}
		for _, id := range due {
			s.undergo(now, id, c)
		}
	}
}

func (s *State) undergo(now int64, id job.ID, c consequence) {
	defer job.Blame(id)
	switch j := s.Job(id); {
	case j == nil:
	case c.Of != nil:
		s.news = append(s.news, news{of: c.Of, to: id})
	case c.Deletion != nil:
		s.deleteElement(now, j, *c.Deletion)
	case c.Rerun != nil && j.State.Active():
		s.applyStopped(now, *s.withKillDelay(j, *c.Rerun))
	case c.Eviction != nil && c.Eviction.concerns(j):
		s.fold(now, s.evicting(now, j, *c.Eviction))
	}
}

// elementsAwaitOrders reports whether the backlog has a qdel or a qrerun. No job may start until it has none,
// or an element might run after its deletion, or be requeued twice.
func (s *State) elementsAwaitOrders() bool {
	return slices.ContainsFunc(s.backlog, func(c consequence) bool { return c.Deletion != nil || c.Rerun != nil })
}
