package sched

import selectspec "github.com/kerf-hpc/kerf/select"

// least returns what one chunk takes on any host.
func (t *trial) least(chunk *term) amount {
	each := chunk.each
	if len(t.class.written) == 1 {
		each.mem = t.mem
	}
	return each
}

// need returns what one chunk takes on a host. One that names no memory gets its cores' share.
func (t *trial) need(chunk *term, h *host) amount {
	each := t.least(chunk)
	switch {
	case t.class.whole():
		return h.smallest.times(t.vnodesFor(chunk, h)).atLeast(each)
	case chunk.follows:
		beside := h.beside(each.gpus)
		each.cpus = beside.cpus
		if !chunk.namesMem {
			each.mem = beside.mem
		}
	case !chunk.namesMem:
		each.mem = h.memoryOf(each.cpus)
	}
	each.mem = max(each.mem, h.backing(chunk.vmem))
	return each
}

// firstCore returns what a job's first chunk on a host takes beyond its need, since even ncpus=0 runs on a core.
func firstCore(r *room, need amount) amount {
	if r.used > 0 || need.cpus > 0 {
		return amount{}
	}
	return amount{cpus: 1}
}

// vnodesFor returns how many whole vnodes of a host one chunk is rounded up to.
func (t *trial) vnodesFor(chunk *term, h *host) int64 {
	each := t.least(chunk)
	each.mem = max(each.mem, h.backing(chunk.vmem))
	n := max(1, each.gpus, ceilDiv(each.cpus, h.smallest.cpus), ceilDiv(each.mem, h.smallest.mem))
	if h.total.covers(each) {
		return min(n, int64(len(h.size)))
	}
	return max(n, int64(len(h.size))+1)
}

// usable returns what a chunk may take of one vnode's room.
func usable(r *room, mask []amount, v int) amount {
	free := r.free[v].atLeast(amount{})
	if mask != nil {
		return free.atMost(mask[v])
	}
	return free
}

// available returns the total that a term's chunks may take from a room, and the number of vnodes wholly free.
func available(r *room, chunk *term) (total amount, vnodes int64) {
	mask := chunk.domain.usable[r.host]
	for v := range r.free {
		free := usable(r, mask, v)
		if total = total.plus(free); free == r.host.size[v] {
			vnodes++
		}
	}
	return total, vnodes
}

// capacity returns how many of a term's chunks fit in a room, up to as many as the job has.
func (t *trial) capacity(r *room, chunk *term) int64 {
	h, arrangement := r.host, t.class.place.Arrangement
	if r.rival != nil || t.claimed && r.tenant != nil || !chunk.domain.has(h.number) {
		return 0
	}
	total, vnodes := available(r, chunk)
	need := t.need(chunk, h)
	left := total.atMost(r.quota).atMost(r.shared).minus(firstCore(r, need))
	if total == (amount{}) || left.cpus < 0 || t.frugal && !t.allowance.covers(t.heldLike(chunk, h)) {
		return 0
	}
	n := min(chunk.count, left.holds(need))
	for i, each := range chunk.custom {
		n = min(n, quotient(r.custom[i], each))
	}
	switch {
	case arrangement == selectspec.Scatter && r.used > 0:
		return 0
	case arrangement == selectspec.Scatter:
		n = min(n, 1)
	case arrangement == selectspec.VScatter && n > 1:
		rest := r.clone()
		n = int64(len(t.takeApart(&rest, chunk, n)))
		if t.class.exclusive() {
			n = min(n, r.quota.holds(h.smallest.times(h.vnodesHolding(need))))
		}
	}
	if t.class.whole() {
		n = min(n, vnodes/t.vnodesFor(chunk, h))
	}
	return n
}

// admits reports whether a hold that was placed earlier still fits.
func (t *trial) admits(h *host, k *hold) bool {
	r := t.room(h)
	for _, p := range k.parts {
		if !h.out(p.vnode) && !r.free[p.vnode].covers(p.amount) {
			return false
		}
	}
	for i, name := range t.class.custom {
		if r.custom[i] < k.custom.N(name) {
			return false
		}
	}
	return r.rival == nil && r.quota.atMost(r.shared).covers(k.asked)
}
