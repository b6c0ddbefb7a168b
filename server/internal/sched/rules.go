package sched

import selectspec "github.com/kerf-hpc/kerf/select"

// keepWhole leaves a job that shares no vnode or host only those that are untouched.
func (t *trial) keepWhole(r *room) {
	sharing, h := t.class.place.Sharing, r.host
	if sharing != selectspec.Excl && sharing != selectspec.ExclHost && !t.class.whole() {
		return
	}
	lacking := false
	for v := range r.free {
		if r.free[v] != h.size[v] {
			r.free[v], lacking = amount{}, true
		}
	}
	if lacking && (t.fillsHosts(h) || sharing == selectspec.ExclHost && t.occupied(h)) {
		clear(r.free)
	}
}

// occupied reports whether anything holds any of a host, be it a vnode that is out of service.
func (t *trial) occupied(h *host) bool {
	t.look(h)
	return len(t.s.scratch.sights) > 0 || t.class.queue.Reservation != ""
}

// fillsHosts reports whether the job's whole vnodes add up to some number of hosts like h, which it must then have.
func (t *trial) fillsHosts(h *host) bool {
	c := t.class
	if !c.whole() || c.place.Arrangement != selectspec.Unarranged {
		return false
	}
	var total int64
	width := int64(len(h.size))
	for i := range c.terms {
		each := t.vnodesFor(&c.terms[i], h)
		if len(c.terms) == 1 && width%each != 0 {
			return false
		}
		total += each * c.terms[i].count
	}
	return total%width == 0
}

// shared returns what is left for work without GPUs, once each GPU has its reserve.
func (t *trial) shared(h *host) amount {
	if sharing := t.class.place.Sharing; sharing == selectspec.Excl || sharing == selectspec.ExclHost {
		return amount{}
	}
	left := h.working
	if t.ideal {
		left = h.total
	}
	left = left.minus(h.reserve.times(left.gpus))
	for _, d := range []dimension{cpus, mem} {
		*left.of(d) -= t.peak(func(k sight) int64 {
			if k.by.borrows {
				return 0
			}
			total := k.counted(k.total)
			return max(0, *total.of(d)-total.gpus**h.reserve.of(d))
		})
	}
	return left.atLeast(amount{})
}

// ration applies max_per_host, and counts the host's custom consumables.
func (t *trial) ration(r *room) {
	q := t.class.queue
	quota := func(name string, quantity func(sight) int64) int64 {
		most, capped := q.MaxPerHost.Get(name)
		if !capped {
			return unlimited
		}
		return max(0, most.N-t.peak(func(k sight) int64 {
			if k.by.queue != q {
				return 0
			}
			return quantity(k)
		}))
	}
	for _, d := range dimensions {
		*r.quota.of(d) = quota(d.String(), func(k sight) int64 { return *k.total.of(d) })
	}
	r.quota = t.wholeUnits(r.quota, r.host)
	r.custom = t.s.scratch.custom[:0]
	for _, name := range t.class.custom {
		held := func(k sight) int64 { return k.custom.N(name) }
		r.custom = append(r.custom, min(t.stock(r.host, name)-t.peak(held), quota(name, held)))
	}
	t.s.scratch.custom = r.custom
}

// wholeUnits cuts a quota down to the whole vnodes or host that it covers, for a job that keeps those to itself.
func (t *trial) wholeUnits(quota amount, h *host) amount {
	switch {
	case !t.class.exclusive() || quota.covers(h.total):
		return quota
	case t.class.place.Sharing == selectspec.ExclHost:
		return amount{}
	}
	return h.smallest.times(quota.holds(h.biggest))
}

// stock returns how much of a custom consumable the job's side of a host has.
func (t *trial) stock(h *host, name string) int64 {
	stock, within := h.Resources.N(name), t.class.queue.reservation
	if within == nil {
		return stock
	}
	for _, k := range h.runs {
		if k.to > t.from && k.by.inside(t.now) != within {
			stock -= k.custom.N(name) // qrun may have given an outsider some of what is reserved
		}
	}
	for _, k := range h.plans {
		if k.by == &within.holder {
			return min(stock, k.custom.N(name))
		}
	}
	return stock
}
