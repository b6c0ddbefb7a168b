package sched

import (
	"cmp"
	"slices"
)

// Why a GPU is idle. Each has the first of these that is true.
const (
	causeOutOfService = "out of service"
	causeReservation  = "reservation"
	causeHandover     = "waiting for preempted jobs to leave"
	causeNoDemand     = "no job wants it"
	causeStopped      = "scheduling or the queue is stopped"
	causeLimits       = "jobs that want it are at their limits"
	causeOwners       = "owner rules"
	causeStranded     = "no cores or memory beside it"
	causeBooked       = "kept for a booked job or a reservation"
	causeFragmented   = "too few free together"
)

// idleCauses ranks the causes that depend on who wants the GPU, by how near the job is to starting.
var idleCauses = []string{causeNoDemand, causeStopped, causeLimits, causeOwners, causeStranded, causeBooked, causeFragmented}

// GPUs counts all GPUs by model, state and cause.
func (s *Scheduler) GPUs(now int64) []GPUCount {
	s.prepare()
	counts := map[GPUCount]int{}
	var suitors []suitor
	if s.largest.gpus > 0 {
		suitors = s.suitors(now)
	}
	for _, h := range s.hosts {
		var key GPUCount
		cause, alike := "", 0
		for v, node := range h.Vnodes {
			if node.GPU == nil {
				continue
			}
			next := GPUCount{Model: node.GPU.Model, State: "idle"}
			switch {
			case h.gpuBusy(v):
				next.State = "busy"
			case h.out(v):
				next.State, next.Cause = "offline", causeOutOfService
			default:
				if next.Cause = h.heldFor(now, v); next.Cause == "" {
					if cause == "" {
						cause = h.idleCause(suitors)
					}
					next.Cause = cause
				}
			}
			if next != key && alike > 0 {
				counts[key], alike = counts[key]+alike, 0
			}
			key, alike = next, alike+1
		}
		if alike > 0 {
			counts[key] += alike
		}
	}
	list := make([]GPUCount, 0, len(counts))
	for key, n := range counts {
		key.Count = n
		list = append(list, key)
	}
	slices.SortFunc(list, func(a, b GPUCount) int {
		return cmp.Or(cmp.Compare(a.Model, b.Model), cmp.Compare(a.State, b.State), cmp.Compare(a.Cause, b.Cause))
	})
	return list
}

func (k *hold) hasGPU(vnode int) bool {
	return slices.ContainsFunc(k.parts, func(p part) bool { return p.vnode == vnode && p.gpus > 0 })
}

func (h *host) gpuBusy(vnode int) bool {
	if !h.out(vnode) {
		return h.free[vnode].gpus <= 0
	}
	return slices.ContainsFunc(h.runs, func(k hold) bool { return k.hasGPU(vnode) })
}

func (h *host) heldFor(now int64, vnode int) string {
	for i := range h.plans {
		switch k := &h.plans[i]; {
		case k.from > now || k.to <= now || !k.hasGPU(vnode):
		case k.by.reservation != nil:
			return causeReservation
		case k.by.pin != nil:
			return causeHandover
		}
	}
	return ""
}

// suitor is a class of waiting jobs that use GPUs.
type suitor struct {
	*trial
	stopped string // if all its jobs are
}

// suitors keeps, of the classes that want the same hosts and are stopped alike, only those that ask for least.
func (s *Scheduler) suitors(now int64) (suitors []suitor) {
	for _, c := range s.classes {
		if !c.usesGPUs() || c.queue.Reservation != "" || len(c.lanes) == 0 {
			continue
		}
		next := suitor{trial: s.trial(now, c, c.lanes[0].least.atMost(c.least), bottom)}
		switch {
		case !s.policy.Enabled || !c.queue.Started:
			next.stopped = causeStopped
		case !slices.ContainsFunc(c.lanes, func(l *lane) bool {
			return l.first != nil && full(s.countersOf(l), l.first.spec, now, l.first.walltime) == nil
		}):
			next.stopped = causeLimits
		}
		within := func(a, b suitor) bool {
			return a.class.district == b.class.district && a.stopped == b.stopped && a.totalAsked().covers(b.totalAsked()) &&
				a.leastOfAll().covers(b.leastOfAll())
		}
		if !slices.ContainsFunc(suitors, func(other suitor) bool { return within(next, other) }) {
			suitors = append(slices.DeleteFunc(suitors, func(other suitor) bool { return within(other, next) }), next)
		}
	}
	return suitors
}

// idleCause goes by the class that comes nearest to starting on the host.
func (h *host) idleCause(suitors []suitor) string {
	nearest := 0
	for _, s := range suitors {
		if s.class.uses(h.number) && h.total.covers(s.leastOfAll()) {
			nearest = max(nearest, slices.Index(idleCauses, s.obstacleOn(h)))
		}
	}
	if idleCauses[nearest] == causeFragmented && slices.ContainsFunc(h.plans, func(k hold) bool { return k.total.gpus > 0 && k.by.booking != nil }) {
		return causeBooked
	}
	return idleCauses[nearest]
}

func (s suitor) obstacleOn(h *host) string {
	if s.stopped != "" {
		return s.stopped
	}
	chunk := &s.class.terms[0]
	r, need := s.room(h), s.need(chunk, h)
	fits := s.capacity(&r, chunk) > 0
	switch {
	case r.rival != nil || r.tenant != nil && s.claimsLeft(r.tenant) < 1:
		return causeOwners
	case !r.quota.covers(need):
		return causeLimits
	case h.slot.free.gpus < need.gpus:
		return causeFragmented
	case !h.slot.free.covers(need):
		return causeStranded
	case !fits && len(h.plans) > 0:
		return causeBooked
	}
	return causeFragmented
}

// Models returns the models of GPU that the hosts have, sorted.
func (s *Scheduler) Models() (models []string) {
	for _, h := range s.hosts {
		for _, node := range h.Vnodes {
			if node.GPU != nil && node.GPU.Model != "" && !slices.Contains(models, node.GPU.Model) {
				models = append(models, node.GPU.Model)
			}
		}
	}
	slices.Sort(models)
	return models
}
