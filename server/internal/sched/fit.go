package sched

import (
	"slices"

	selectspec "github.com/kerf-hpc/kerf/select"
)

// trial asks whether a request fits over an interval. Placement, booking, preemption, admission and explanation
// all go through it, and differ only in the interval and in which holds they count.
type trial struct {
	s     *Scheduler
	class *class
	demand
	now, from, to int64

	rank     rank          // bookings count if they are above it
	ignored  *holder       // these holds never count
	evicting bool          // the runs that give way to the job do not count,
	doomed   map[*run]bool // or only these, if it is not nil
	bare     bool          // no hold counts but those of runs
	ideal    bool          // vnodes out of service count as working

	borrowing bool            // what is kept for GPUs is open to the job
	narrow    bool            // only hosts without GPUs
	claimed   bool            // only hosts that the job's owner has already
	among     []*host         // the hosts to try, in order; nil for those of the index
	only      map[string]bool // the vnodes to use; nil for any
	claims    map[*tenant]int64
}

// scratch is memory that one call after another uses.
type scratch struct {
	resting []*line
	changes []change
	turns   []turn
	key     []byte
	sights  []sight
	points  []int64
	used    []amount
	free    []amount
	custom  []int64
}

func (s *Scheduler) trial(now int64, c *class, d demand, at rank) *trial {
	s.refreshClass(c)
	t := &trial{s: s, class: c, demand: d, now: now, rank: at}
	t.begin(now)
	return t
}

// begin sets when the job would start. One with no walltime ends with its reservation.
func (t *trial) begin(at int64) {
	t.from, t.to, t.claims = at, at+t.walltime, nil
	if r := t.class.queue.reservation; r != nil && t.class.openEnded {
		t.to = max(r.End, at+1)
	}
}

// room is what a job may take of one host throughout a trial's interval.
type room struct {
	host   *host
	free   []amount
	quota  amount  // what max_per_host leaves
	shared amount  // what reserve_per_gpu leaves
	custom []int64 // by class.custom
	rival  *tenant // another owner has the host
	tenant *tenant // the job would add the host to this one's
	used   int64   // chunks taken from it so far
}

func (r room) clone() room {
	r.free, r.custom = slices.Clone(r.free), slices.Clone(r.custom)
	return r
}

// sight is a hold that counts. Of a job that would be suspended, the cores do not.
type sight struct {
	*hold
	coreless bool
}

func (k sight) counted(a amount) amount {
	if k.coreless {
		a.cpus = 0
	}
	return a
}

// room is valid until the next call.
func (t *trial) room(h *host) room {
	t.s.fits++
	q, scratch := t.class.queue, &t.s.scratch
	r := room{host: h, quota: everything, shared: everything}
	plain := t.from == t.now && len(h.plans) == 0 && !t.evicting && t.ignored == nil && q.Reservation == ""
	reserving := h.hasReserve() && !t.class.usesGPUs() && !t.borrowing && q.Reservation == ""
	if !plain || reserving || h.guests != nil || len(q.MaxPerHost)+len(t.class.custom) > 0 {
		t.look(h)
	}
	if plain {
		scratch.free = append(scratch.free[:0], h.free...)
	} else {
		t.sweep(h)
	}
	r.free = scratch.free
	for v := 0; t.only != nil && v < len(r.free); v++ {
		if !t.only[h.Vnodes[v].Name] {
			r.free[v] = amount{}
		}
	}
	t.keepWhole(&r)
	if reserving {
		r.shared = t.shared(h)
	}
	if len(q.MaxPerHost)+len(t.class.custom) > 0 {
		t.ration(&r)
	}
	if h.guests != nil && q.Reservation == "" {
		t.tenancy(&r)
	}
	return r
}

// look gathers the holds that count, and the moments at which their sum may peak.
func (t *trial) look(h *host) {
	sights, points := t.s.scratch.sights[:0], append(t.s.scratch.points[:0], t.from)
	within := t.class.queue.reservation
	for i := range h.runs {
		k := &h.runs[i]
		if t.from > t.now && k.to <= t.from || k.by == t.ignored || k.by.inside(t.now) != within {
			continue
		}
		if evicted := t.evicts(k.by.run); !evicted || k.by.run.suspends() {
			sights = append(sights, sight{k, evicted})
		}
	}
	for i := range h.plans {
		if k := &h.plans[i]; k.from < t.to && k.to > t.from && t.heeds(k.by) {
			sights = append(sights, sight{hold: k})
			if k.from > t.from {
				points = append(points, k.from)
			}
		}
	}
	t.s.scratch.sights, t.s.scratch.points = sights, points
}

// heeds reports whether the holds of something other than a run count.
func (t *trial) heeds(by *holder) bool {
	within := t.class.queue.reservation
	switch {
	case t.bare || by == t.ignored:
		return false
	case by.reservation != nil:
		return within == nil || by.reservation.Maintenance && !within.Maintenance
	case by.inside(t.now) != within:
		return false
	}
	return !by.yields || by.rank.above(&t.rank) && !t.class.displaces(by)
}

// during reports whether a hold that look has gathered is there at one of its points.
func (t *trial) during(k sight, point int64) bool {
	return k.from <= point && (point == t.from || k.to > point)
}

// sweep leaves in scratch.free the least that each vnode has free at any moment.
func (t *trial) sweep(h *host) {
	scratch := &t.s.scratch
	scratch.free = append(scratch.free[:0], h.size...)
	free := scratch.free
	if t.class.queue.Reservation != "" {
		t.reserved(h, free)
	}
	scratch.used = slices.Grow(scratch.used[:0], 2*len(free))[:2*len(free)]
	used, peak := scratch.used[:len(free)], scratch.used[len(free):]
	clear(peak)
	for _, point := range scratch.points {
		clear(used)
		for _, k := range scratch.sights {
			if t.during(k, point) {
				for _, p := range k.parts {
					used[p.vnode] = used[p.vnode].plus(k.counted(p.amount))
				}
			}
		}
		for v := range peak {
			peak[v] = peak[v].atLeast(used[v])
		}
	}
	for v := range free {
		free[v] = free[v].minus(peak[v]).atLeast(amount{})
		if h.out(v) && !t.ideal {
			free[v] = amount{}
		} else if t.class.queue.Reservation != "" && t.from == t.now {
			free[v] = free[v].atMost(h.free[v]) // a job from outside may still be there
		}
	}
}

// reserved sets free to what the job's reservation has of a host.
func (t *trial) reserved(h *host, free []amount) {
	clear(free)
	r := t.class.queue.reservation
	if r == nil || t.from < never && (t.from < r.Start || t.to > r.End) {
		return
	}
	for _, k := range h.plans {
		if k.by == &r.holder {
			for _, p := range k.parts {
				free[p.vnode] = p.amount
			}
		}
	}
}

// peak returns the greatest sum at any moment, over the holds that count, of one quantity.
func (t *trial) peak(quantity func(sight) int64) (most int64) {
	for _, point := range t.s.scratch.points {
		var sum int64
		for _, k := range t.s.scratch.sights {
			if t.during(k, point) {
				sum += quantity(k)
			}
		}
		most = max(most, sum)
	}
	return most
}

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
		*r.quota.of(d) = quota(d.String(), func(k sight) int64 { return *k.asked.of(d) })
	}
	r.custom = t.s.scratch.custom[:0]
	for _, name := range t.class.custom {
		held := func(k sight) int64 { return k.custom.N(name) }
		r.custom = append(r.custom, min(t.stock(r.host, name)-t.peak(held), quota(name, held)))
	}
	t.s.scratch.custom = r.custom
}

// stock returns how much of a custom consumable the job's side of a host has.
func (t *trial) stock(h *host, name string) int64 {
	if r := t.class.queue.reservation; r != nil {
		for _, k := range h.plans {
			if k.by == &r.holder {
				return k.custom.N(name)
			}
		}
	}
	return h.Resources.N(name)
}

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
	case !chunk.namesMem:
		each.mem = mulDiv(h.total.mem, min(max(each.cpus, 1), h.total.cpus), max(h.total.cpus, 1))
	}
	return each
}

// vnodesFor returns how many whole vnodes of a host one chunk is rounded up to.
func (t *trial) vnodesFor(chunk *term, h *host) int64 {
	each := t.least(chunk)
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
	if total == (amount{}) {
		return 0
	}
	n := min(chunk.count, total.atMost(r.quota).atMost(r.shared).holds(t.need(chunk, h)))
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
