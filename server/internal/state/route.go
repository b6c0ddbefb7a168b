package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
)

// errNotYet marks a refusal that time may cure. A routing queue keeps such a job, as in PBS.
var errNotYet = errors.New("")

func notYet(refusal error) error { return fmt.Errorf("%w%w", refusal, errNotYet) }

// routing is the jobs in routing queues that have no hold.
type routing struct {
	untried map[string]set[job.ID] // by queue
	refused set[job.ID]            // they are tried again once a second
	triedAt int64
}

func (r *routing) add(j *job.Job) {
	if r.untried[j.Queue] == nil {
		r.untried[j.Queue] = set[job.ID]{}
	}
	r.untried[j.Queue][j.ID] = struct{}{}
}

func (r *routing) remove(j *job.Job) {
	delete(r.untried[j.Queue], j.ID)
	delete(r.refused, j.ID)
}

func (s *State) route(j *job.Job, queue *config.Queue, route []string) (string, *job.Spec, error) {
	route = append(slices.Clip(route), queue.Name)
	var causes []string
	mayWait := false
	for _, name := range queue.Destinations {
		name, _, _ = strings.Cut(name, "@")
		next := s.config.Queues[name]
		if next == nil || slices.Contains(route, name) {
			continue
		}
		reached, spec, err := s.enter(j, next, route)
		if err == nil {
			return reached, spec, nil
		}
		// A queue that is disabled refuses new jobs, but must not cost a user one that was accepted.
		mayWait = mayWait || errors.Is(err, errNotYet) || !next.Enabled && s.Job(j.ID) != nil
		causes = append(causes, name+": "+err.Error())
	}
	if len(causes) == 0 {
		causes = []string{"its route_destinations names no queue that exists"}
	}
	refusal := api.Errorf(api.NoRoute, "Job rejected by all possible destinations of %s (%s)", queue.Name, strings.Join(causes, "; "))
	if mayWait {
		refusal = notYet(refusal)
	}
	return "", nil, refusal
}

// stay returns the Spec of a job that waits in a routing queue, if that has room for it.
func (s *State) stay(j job.Job, queue *config.Queue) (spec *job.Spec, err error) {
	if j.Spec, err = s.complete(*j.Spec, queue); err != nil {
		return nil, err
	}
	j.Queue = queue.Name
	return j.Spec, cmp.Or(s.checkQueued(&j, queue), s.checkBudget(&j))
}

// routeWaiting passes on the jobs that a routing queue has kept, once it is started and a destination takes them.
func (s *State) routeWaiting(now int64) {
	if now != s.routing.triedAt {
		s.routing.triedAt = now
		for id := range s.routing.refused {
			s.routing.add(s.Job(id))
		}
		clear(s.routing.refused)
	}
	var ready []job.ID
	for queue, ids := range s.routing.untried {
		if len(ids) > 0 && s.config.Queues[queue].Started {
			ready = slices.AppendSeq(ready, maps.Keys(ids))
			delete(s.routing.untried, queue)
		}
	}
	slices.SortFunc(ready, job.ID.Compare)
	var refused *job.Job // the last, whose like need not be tried
	for _, id := range ready {
		j := s.Job(id)
		switch {
		case j == nil || !s.config.Queues[j.Queue].Routes():
		case refused != nil && j.Spec == refused.Spec && j.Queue == refused.Queue && weight(j) == weight(refused), !s.passOn(now, j):
			refused, s.routing.refused[id] = j, struct{}{}
		}
	}
}

// passOn moves a job out of a routing queue, or drops it. It reports false if the job must wait.
func (s *State) passOn(now int64, waiting *job.Job) bool {
	j := editable(waiting)
	switch _, err := s.admit(j); {
	case err != nil:
		s.emit(Event{Time: now, Deleted: &deletion{ID: j.ID, Comment: err.Error()}})
	case j.Queue == waiting.Queue:
		return false
	default:
		s.replace(now, j)
	}
	return true
}

// RoutingReason says why a job without holds is still in a routing queue.
func RoutingReason(queue *config.Queue) string {
	if queue.Started {
		return "the routing queue " + queue.Name + ", whose destinations are at their max_queued or not enabled"
	}
	return "the routing queue " + queue.Name + ", which is not started"
}
