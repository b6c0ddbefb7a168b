package state

import (
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
)

// mostConsequences is how many other jobs one event changes. The rest go to the backlog, from which each later tick
// takes as many, so that deleting a large array or the head of a long chain does not keep the server from others.
const mostConsequences = 1024

// consequence is what one job has yet to undergo: the news of a job that it depends on, or its array's deletion.
type consequence struct {
	To       job.ID    `cbor:"1,keyasint,omitempty"`
	Of       *job.Job  `cbor:"2,keyasint,omitempty"` // only what dependencies ask about
	Deletion *deletion `cbor:"3,keyasint,omitempty"`
}

// mayWait reports whether news can come late. That of a rival cannot, or both jobs would run.
func (s *State) mayWait(j *job.Job, heard news) bool {
	isRivalry := func(d job.Dependency) bool { return d.Kind == "runone" }
	return !s.inFormat1() && !heard.outdone && !slices.ContainsFunc(j.Depend.On(heard.of.ID), isRivalry)
}

func (s *State) postpone(heard news) {
	of := heard.of
	brief := &job.Job{ID: of.ID, State: of.State, End: of.End, Run: &job.Run{Started: of.Started()}, Spec: &job.Spec{User: of.Spec.User}}
	s.backlog = append(s.backlog, consequence{To: heard.to, Of: brief})
}

// workOffBacklog takes the oldest consequences. A snapshot may share the list, so its entries are never changed.
func (s *State) workOffBacklog(now int64) {
	count := min(len(s.backlog), mostConsequences)
	due := s.backlog[:count]
	s.backlog = s.backlog[count:]
	if len(s.backlog) == 0 {
		s.backlog = nil
	}
	for _, c := range due {
		switch j := s.Job(c.To); {
		case j == nil:
		case c.Deletion != nil:
			s.deleteElement(now, j, *c.Deletion)
		default:
			s.news = append(s.news, news{of: c.Of, to: c.To})
		}
	}
}
