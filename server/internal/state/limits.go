package state

import (
	"cmp"
	"math"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
)

func (h holder) entity(kind byte) string {
	switch kind {
	case 'u':
		return h.user
	case 'g':
		return h.group
	case 'p':
		return h.project
	}
	return ""
}

// checkQueued applies max_queued and max_queued_res to a job that is new, or takes the place of its old self.
func (a *admission) checkQueued(j *job.Job, queue *config.Queue) error {
	return cmp.Or(a.checkHoldings(j, queue.Rules.MaxQueued, queue.Name), a.checkHoldings(j, a.config.Server.Rules.MaxQueued, ""))
}

// replaced returns the records whose place the job takes.
func (a *admission) replaced() []*job.Job {
	if a.was == nil {
		return nil
	}
	return append([]*job.Job{a.was}, a.elements...)
}

// leaveFullQueues takes from a requeued job those of its other queues that have filled or gone while it ran.
func (a *admission) leaveFullQueues(j *job.Job) {
	queues, specs := queuesOf(j), specsOf(j)
	for i := 1; i < len(queues); i++ {
		there := *j
		there.Queue, there.Spec = queues[i], specs[i]
		if queue := a.config.Queues[there.Queue]; queue == nil || a.checkQueued(&there, queue) != nil {
			leaveQueue(j, there.Queue)
		}
	}
}

// checkHoldings applies the limits of a queue, or with "" the server's. A job counts for the most that it may come to hold.
// If there is room only for the least, it is capped at that.
func (a *admission) checkHoldings(j *job.Job, limits config.Limits, queue string) error {
	spec, jobs := j.Spec, weight(j)+int64(len(a.elements))
	me := holderOf(j.Queue, spec)
	for _, limit := range limits {
		name, resource := me.entity(limit.Entity), limit.Resource
		counts := func(h holder) bool {
			if h.entity(limit.Entity) != name {
				return false
			}
			if queue != "" {
				return h.queue == queue
			}
			reserved := h.prepaid && spec.Reservable(resource)
			return !h.spare && !reserved
		}
		if !limits.Binds(limit, name) || !counts(me) {
			continue
		}
		held, own := a.tally(resource, counts)
		room := limit.Max.N - (held - own)
		if a.door != doorRequeue {
			room = max(room, own) // a change that takes no more is let through, even if the limit has been cut since
		}
		least := each(spec, spec.Holding.Least, resource)
		switch {
		case product(jobs, each(spec, spec.Holding.Most, resource)) <= room:
		case product(jobs, least) <= room && a.door != doorRequeue:
			capAt(spec, resource, least)
		case product(jobs, least)-own <= limit.Max.N:
			return marked(overEntityLimit(limit, queue, held, product(jobs, least)-own), errNotYet)
		default:
			return overEntityLimit(limit, queue, held, product(jobs, least)-own)
		}
	}
	return nil
}

// tally returns what some holders have of a resource, and how much of that is for the records that the job replaces.
func (a *admission) tally(resource string, counts func(holder) bool) (held, own int64) {
	for h, holding := range a.holdings {
		if counts(h) && resource == "" {
			held += holding.jobs
		} else if counts(h) {
			held += holding.amounts[resource]
		}
	}
	for _, was := range a.replaced() {
		for h, claim := range claims(was) {
			if counts(h) {
				own += product(weight(was), each(claim.spec, claim.held, resource))
			}
		}
	}
	return held, own
}

// each returns what one job counts for under a limit on a resource, or on the number of jobs.
func each(spec *job.Spec, held job.Amount, resource string) int64 {
	if resource == "" {
		return 1
	}
	return spec.Counts(held, resource)
}

// product multiplies amounts, and stops at the greatest int64.
func product(a, b int64) int64 {
	if b != 0 && a > math.MaxInt64/b {
		return math.MaxInt64
	}
	return a * b
}

func overEntityLimit(limit config.Limit, queue string, held, adds int64) error {
	owner, where, attribute, unit := "complex's", "", "max_queued", "jobs"
	if queue != "" {
		owner, where = "queue "+queue+"'s", " in "+queue
	}
	if queue != "" && limit.Name == "" && limit.Entity != 'o' {
		owner = "queue generic's" // PBS's words, which tools look for
	}
	if limit.Resource != "" {
		attribute, unit = "max_queued_res."+limit.Resource, limit.Resource
	}
	whose := map[byte]string{'u': "per-user", 'g': "per-group", 'p': "per-project", 'o': "overall"}[limit.Entity]
	remedy := "wait for some to end"
	if adds > limit.Max.N {
		remedy = "submit less at a time"
	}
	return api.Errorf(api.OverEntityLimit, "would exceed %s %s limit, %s = %s: unfinished jobs%s come to %s %s, and this adds %s; %s",
		owner, whose, attribute, limit, where, amountLike(limit.Max, held), unit, amountLike(limit.Max, adds), remedy)
}
