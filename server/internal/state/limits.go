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

func (a *admission) checkHoldings(j *job.Job, limits config.Limits, queue string) error {
	me := holderOf(j.Queue, j.Spec)
	for _, limit := range limits {
		name := me.entity(limit.Entity)
		counts := func(h holder) bool {
			if h.entity(limit.Entity) != name {
				return false
			}
			if queue != "" {
				return h.queue == queue
			}
			return !h.spare && (!h.prepaid || limit.Resource == "")
		}
		if !limits.Binds(limit, name) || !counts(me) {
			continue
		}
		adds := product(weight(j)+int64(len(a.elements)), each(j.Spec, j.Held(), limit.Resource))
		for _, was := range a.replaced() {
			for h, claim := range claims(was) {
				if counts(h) {
					adds -= product(weight(was), each(claim.spec, claim.held, limit.Resource))
				}
			}
		}
		var held int64
		for h, holding := range a.holdings {
			if counts(h) && limit.Resource == "" {
				held += holding.jobs
			} else if counts(h) {
				held += holding.amounts[limit.Resource]
			}
		}
		if adds > 0 && adds > limit.Max.N-held {
			refusal := overEntityLimit(limit, queue, held, adds)
			if adds <= limit.Max.N {
				return marked(refusal, errNotYet)
			}
			return refusal
		}
	}
	return nil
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
	return api.Errorf(api.OverEntityLimit, "would exceed %s %s limit, %s = %s: unfinished jobs%s come to %s %s, and this adds %s; wait for some to end",
		owner, whose, attribute, limit, where, amountLike(limit.Max, held), unit, amountLike(limit.Max, adds))
}
