package state

import (
	"cmp"
	"math"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// checkBounds applies resources_max and resources_min. A queue's bound takes the place of the server's.
func (c *Config) checkBounds(asked selectspec.Resources, queue *config.Queue) error {
	refuse := func(bound selectspec.Resource, name, word string, own selectspec.Resources) error {
		owner := "the server"
		if own.Has(bound.Name) {
			owner = "queue " + queue.Name
		}
		return api.Errorf(api.OverLimit, "Job violates queue and/or server resource limits: it asks for %s=%s, and %s takes at %s %s",
			name, cmp.Or(asked.Text(name), "0"), owner, word, bound.Value)
	}
	for _, most := range queue.Rules.Max.WithDefaults(c.Server.Rules.Max) {
		if name := bounded(asked, most.Name, "max_walltime"); asked.N(name) > most.Value.N {
			return refuse(most, name, "most", queue.Rules.Max)
		}
	}
	for _, least := range queue.Rules.Min.WithDefaults(c.Server.Rules.Min) {
		name := bounded(asked, least.Name, "min_walltime")
		def, _ := c.Catalogue.Find(name)
		// A job that names no mem gets a share of it, and one with no walltime may run for ever.
		counted := asked.Has(name) || def.Consumable && name != "mem"
		if counted && asked.N(name) < least.Value.N {
			return refuse(least, name, "least", queue.Rules.Min)
		}
	}
	return nil
}

// bounded returns the resource that a bound applies to. That on walltime also holds for a range of walltimes.
func bounded(asked selectspec.Resources, name, endOfRange string) string {
	if name == "walltime" && asked.Has(endOfRange) {
		return endOfRange
	}
	return name
}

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
func (s *State) checkQueued(j *job.Job, queue *config.Queue) error {
	return cmp.Or(s.checkHoldings(j, queue.Rules.MaxQueued, queue.Name), s.checkHoldings(j, s.config.Server.Rules.MaxQueued, ""))
}

func (s *State) checkHoldings(j *job.Job, limits config.Limits, queue string) error {
	me, was := holderOf(j), s.Job(j.ID)
	for _, limit := range limits {
		name := me.entity(limit.Entity)
		if !limits.Binds(limit, name) {
			continue
		}
		counts := func(h holder) bool {
			return (queue == "" && !h.spare || h.queue == queue) && h.entity(limit.Entity) == name
		}
		adds := amount(j, limit.Resource)
		if was != nil {
			for h, spec := range claims(was) {
				if counts(h) {
					adds -= amount(&job.Job{Spec: spec, Array: was.Array}, limit.Resource)
				}
			}
		}
		var held int64
		for h, holding := range s.holdings {
			if counts(h) && limit.Resource == "" {
				held += holding.jobs
			} else if counts(h) {
				held += holding.asked[limit.Resource]
			}
		}
		if adds > 0 && adds > limit.Max.N-held {
			refusal := overEntityLimit(limit, queue, held, adds)
			if adds <= limit.Max.N {
				return notYet(refusal)
			}
			return refusal
		}
	}
	return nil
}

func amount(j *job.Job, resource string) int64 {
	if resource == "" {
		return weight(j)
	}
	return product(weight(j), j.Spec.Resources.N(resource))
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
	show := func(n int64) selectspec.Value {
		if limit.Max.Type == selectspec.Bytes {
			return selectspec.SizeOf(n).Value()
		}
		return selectspec.Value{Type: limit.Max.Type, N: n}
	}
	return api.Errorf(api.OverEntityLimit, "would exceed %s %s limit, %s = %s: unfinished jobs%s come to %s %s, and this adds %s; wait for some to end",
		owner, whose, attribute, limit, where, show(held), unit, show(adds))
}
