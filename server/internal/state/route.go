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

// marked returns a refusal that errors.Is knows by a mark, which has no text.
func marked(refusal, mark error) error { return fmt.Errorf("%w%w", refusal, mark) }

// routing is the jobs in routing queues that have no hold. Its lists may also name some that have left.
type routing struct {
	untried map[string]set[job.ID] // by queue
	round   []job.ID               // being tried, in order
	refused []job.ID               // they join a round once a second
	triedAt int64
}

func newRouting() routing { return routing{untried: map[string]set[job.ID]{}} }

func (r *routing) add(j *job.Job) {
	if r.untried[j.Queue] == nil {
		r.untried[j.Queue] = set[job.ID]{}
	}
	r.untried[j.Queue][j.ID] = struct{}{}
}

func (r *routing) remove(j *job.Job) { delete(r.untried[j.Queue], j.ID) }

func (a *admission) route(j *job.Job, queue *config.Queue, route []*config.Queue) (string, *job.Spec, error) {
	route = append(slices.Clip(route), queue)
	var causes []string
	mayWait, unpaid := false, false
	for _, name := range queue.Destinations {
		name, _, _ = strings.Cut(name, "@")
		next := a.config.Queues[name]
		if next == nil || slices.Contains(route, next) {
			continue
		}
		reached, spec, err := a.enter(j, next, route)
		if err == nil {
			return reached, spec, nil
		}
		// A queue that is disabled refuses new jobs, but must not cost a user one that was accepted.
		mayWait = mayWait || errors.Is(err, errNotYet) || !next.Enabled && a.was != nil
		unpaid = unpaid || errors.Is(err, errUnpaid)
		causes = append(causes, name+": "+err.Error())
	}
	if len(causes) == 0 {
		causes = []string{"its route_destinations names no queue that exists"}
	}
	refusal := api.Errorf(api.NoRoute, "Job rejected by all possible destinations of %s (%s)", queue.Name, strings.Join(causes, "; "))
	if mayWait {
		refusal = marked(refusal, errNotYet)
	} else if unpaid {
		refusal = marked(refusal, errUnpaid)
	}
	return "", nil, refusal
}

// stay returns the Spec of a job that waits in a routing queue, if that has room for it.
func (a *admission) stay(j job.Job, queue *config.Queue) (spec *job.Spec, err error) {
	j.Spec, err = a.complete(*j.Spec, queue)
	if err != nil {
		return nil, err
	}
	j.Queue = queue.Name
	return j.Spec, cmp.Or(a.checkQueued(&j, queue), a.checkBudget(&j))
}

// routeWaiting passes on the jobs that a routing queue has kept, once it is started and a destination takes them.
// It reports whether it got to the end.
func (s *State) routeWaiting(now int64, patient func() bool) (finished bool) {
	const portion = 64
	if len(s.routing.round) == 0 {
		s.beginRound(now)
	}
	var refused *job.Job // the last, whose like need not be tried
	for i, id := range s.routing.round {
		if i > 0 && i%portion == 0 && !patient() {
			s.routing.round = s.routing.round[i:]
			return false
		}
		j := s.Job(id)
		switch {
		case j == nil || j.Holds != 0 || s.suspected(id) || !s.config.Queues[j.Queue].Routes():
		case !s.config.Queues[j.Queue].Started:
			s.routing.add(j)
		case refused != nil && j.Spec == refused.Spec && j.Queue == refused.Queue && weight(j) == weight(refused), !s.passOn(now, j):
			refused, s.routing.refused = j, append(s.routing.refused, id)
		}
	}
	s.routing.round = nil
	return true
}

func (s *State) beginRound(now int64) {
	r := &s.routing
	if now != r.triedAt {
		r.round, r.refused, r.triedAt = r.refused, nil, now
	}
	for queue, ids := range r.untried {
		if len(ids) > 0 && s.config.Queues[queue].Started {
			r.round = slices.AppendSeq(r.round, maps.Keys(ids))
			delete(r.untried, queue)
		}
	}
	slices.SortFunc(r.round, job.ID.Compare)
	r.round = slices.Compact(r.round)
}

// passOn moves a job out of a routing queue, or holds it. It reports false if the job must wait.
func (s *State) passOn(now int64, waiting *job.Job) bool {
	defer job.Blame(waiting.ID)
	a := &admission{State: s, door: doorRoute, now: now, was: waiting, elements: s.requeuedElements(waiting)}
	j := editable(waiting)
	switch err := a.admit(j); {
	case errors.Is(err, errUnpaid):
		s.holdUnpaid(now, *waiting, err)
	case err != nil:
		held := *waiting
		held.Holds |= job.UserHold
		held.Comment = fmt.Sprintf("Held until it is changed with qalter or qmove, and released: %v", err)
		s.amend(now, held)
	case j.Queue == waiting.Queue:
		return false
	default:
		a.store(j)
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
