package sched

import (
	"cmp"
	"slices"

	"github.com/kerf-hpc/kerf/vnode"
)

// cleanupTime is how long after its grace a victim may take to leave, before the job behind it looks elsewhere.
const cleanupTime = 120

// pin keeps a job's room while its victims leave. Unlike a booking it yields to no rank.
type pin struct {
	holder
	entry     *entry
	placement vnode.Placement
	victims   []*run
	deadline  int64
	counters  []*counter
	dropped   bool
}

// displaces reports whether the class's jobs go before a holder's at any rank. No two displace each other.
func (c *class) displaces(by *holder) bool {
	own, other := c.queue, by.queue
	switch {
	case other == nil || other.Preemptible == "" || own == other && !by.borrows || own.Reservation != "" || other.Reservation != "":
		return false
	case other.OwnedHosts > 0:
		return own.OwnedHosts == 0 && own.Preemptible == "" && own.Priority > other.Priority
	case own.OwnedHosts > 0:
		return true
	case by.usesGPUs && !c.usesGPUs():
		return false
	}
	return own.Priority > other.Priority || by.borrows && c.usesGPUs()
}

// mayEvict is a quick test of whether any running job could be a victim.
func (s *Scheduler) mayEvict(c *class) bool {
	for _, q := range s.queues {
		if q.running > 0 && c.displaces(&holder{queue: q, borrows: true}) {
			return true
		}
	}
	return false
}

func (t *trial) evicts(r *run) bool {
	stuck := r.LeavesAt != 0 && t.now >= r.LeavesAt+cleanupTime
	return t.evicting && !stuck && t.class.displaces(&r.holder) && !t.spared[r]
}

// suspends reports whether evicting the run leaves its memory and GPUs in place.
func (r *run) suspends() bool { return r.queue.Preemptible == suspend && r.LeavesAt == 0 }

// goingAnyway reports whether a run will be gone as soon as evicting it could make it.
func (r *run) goingAnyway(now int64) bool {
	end := r.end()
	return r.LeavesAt != 0 || !r.suspends() && end <= now+r.queue.Grace && now < end+cleanupTime
}

// cost orders evictions: by the highest queue that suffers, then by the work that is lost.
type cost struct{ tier, work int64 }

var costless = cost{tier: -never}

func compareCosts(a, b cost) int {
	return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(a.work, b.work))
}

func (r *run) cost(now int64) cost {
	switch {
	case r.goingAnyway(now):
		return costless
	case r.suspends():
		return cost{r.queue.Priority, 1}
	}
	return cost{r.queue.Priority, mulDiv(r.rate, max(0, now-r.Began)+1, 1<<8) + 1}
}

// cheapestToClear orders the hosts by a guess, from totals alone, at what making room for the job costs.
func (t *trial) cheapestToClear() []*host {
	type priced struct {
		cost
		host  *host
		frees amount
	}
	var hosts, victims []priced
	cheaper := func(a, b priced) int { return compareCosts(a.cost, b.cost) }
	least, total := t.leastOfAll(), t.totalAsked()
	for _, slot := range t.s.index.slots {
		h := t.s.hosts[slot.number]
		if !t.class.uses(h.number) || t.claimed && !h.mayBelongTo(t.class.queue) {
			continue
		}
		victims = victims[:0]
		for i := range h.runs {
			if k := &h.runs[i]; t.evicts(k.by.run) {
				victims = append(victims, priced{cost: k.by.run.cost(t.now), frees: k.total})
			}
		}
		slices.SortFunc(victims, cheaper)
		price, free, want := costless, slot.free, total.atMost(h.working)
		for i := 0; i < len(victims) && !free.covers(want); i++ {
			price, free = cost{victims[i].tier, min(price.work+victims[i].work, unlimited)}, free.plus(victims[i].frees)
		}
		if free.covers(least) {
			hosts = append(hosts, priced{cost: price, host: h})
		}
	}
	slices.SortStableFunc(hosts, cheaper)
	ordered := make([]*host, len(hosts))
	for i := range hosts {
		ordered[i] = hosts[i].host
	}
	return ordered
}

func (h *host) mayBelongTo(q *queue) bool {
	its := func(k hold) bool { return k.by.queue == q }
	return slices.ContainsFunc(h.runs, its) || slices.ContainsFunc(h.plans, its)
}

// victims spares, the dearest first, each run that the job can do without, and returns the rest.
func (t *trial) victims(seats []seat) (victims []*run) {
	counts, met := map[*host][]int64{}, map[*run]bool{}
	for _, seat := range seats {
		counts[seat.host] = seat.counts
		for _, k := range seat.host.runs {
			if r := k.by.run; t.evicts(r) && !met[r] {
				victims, met[r] = append(victims, r), true
			}
		}
	}
	slices.SortFunc(victims, func(a, b *run) int { return cmp.Or(compareCosts(b.cost(t.now), a.cost(t.now)), a.id.Compare(b.id)) })
	t.spared = map[*run]bool{}
	return slices.DeleteFunc(victims, func(victim *run) bool {
		t.spared[victim] = true
		t.spared[victim] = !slices.ContainsFunc(victim.hosts, func(h *host) bool {
			if counts[h] == nil {
				return false
			}
			r := t.room(h)
			return !t.seats(&r, counts[h])
		})
		return t.spared[victim]
	})
}

// preempt clears the seats for a job, and starts it if they are free at once.
func (w *walk) preempt(t *trial, e *entry, seats []seat) {
	p := &pin{entry: e, deadline: w.now}
	victims := t.victims(seats)
	p.placement = t.carve(seats)
	for _, r := range victims {
		if !r.goingAnyway(w.now) {
			mode := r.queue.Preemptible
			if mode == requeue && (r.spec.NoRerun || r.spec.Terminal != nil) {
				mode = cancel
			}
			w.decide(Decision{Preempt: &Preempt{Job: r.id, For: e.nextID(), Mode: mode, Grace: r.queue.Grace}})
		}
		if !r.suspends() {
			p.victims, p.deadline = append(p.victims, r), max(p.deadline, r.end())
		}
	}
	if len(p.victims) == 0 {
		w.start(t, e, p.placement)
	} else {
		w.addPin(p, t.class)
	}
	w.foreseeReturns()
}

func (w *walk) addPin(p *pin, c *class) {
	e, until := p.entry, p.deadline+p.entry.walltime
	p.holder = holder{queue: c.queue, usesGPUs: c.usesGPUs(), pin: p}
	p.deadline += cleanupTime
	if b := bookingOf(e); b != nil {
		w.unbook(b)
	}
	w.occupy(&p.holder, w.footprints(p.placement, e.spec.Select, e.spec.Place.Sharing), w.now, max(until, p.deadline))
	p.counters = w.count(&p.holder, e.spec, until)
	if e.more == nil {
		e.more = &extras{choices: []*entry{e}}
	}
	e.more.pins++
	w.pins = append(w.pins, p)
	w.countElement(e.id, 1)
	w.relist(e)
	w.displace(&p.holder)
	if l := e.lane.line; l.senior == e {
		w.appoint(l, e) // the array's next element
	}
}

func (s *Scheduler) unpin(p *pin) {
	if p.dropped {
		return
	}
	s.pins, p.dropped = without(s.pins, p), true
	s.vacate(&p.holder)
	uncount(&p.holder, p.counters)
	p.entry.more.pins--
	s.countElement(p.entry.id, -1)
	if s.waiting[p.entry.id] == p.entry.choices()[0] {
		s.relist(p.entry)
	}
}

// redeemPins starts the jobs whose victims have left, and frees those to look elsewhere whose victims will not.
func (w *walk) redeemPins() {
	for _, p := range slices.Clone(w.pins) {
		waits := slices.ContainsFunc(p.victims, func(r *run) bool { return w.runs[r.id] == r })
		if waits && w.now < p.deadline || p.dropped {
			continue
		}
		w.unpin(p)
		e := p.entry
		t := w.trial(w.now, e.lane.class, e.demand, top)
		blocked := slices.ContainsFunc(w.footprints(p.placement, e.spec.Select, e.spec.Place.Sharing), func(f footprint) bool {
			t.evicting = false
			if t.bare = true; !t.admits(f.host, &f.hold) {
				return true
			}
			t.bare, t.evicting = false, true // other pins' victims may still be there
			return !t.admits(f.host, &f.hold)
		})
		if !blocked {
			w.start(t, e, p.placement)
		}
	}
}

// foreseeReturns keeps each suspended job's cores for it from when they are free, so that no filler delays it.
func (w *walk) foreseeReturns() {
	for _, r := range w.suspended {
		if back := w.returnTime(r); back != r.back {
			r.back = back
			w.rehold(w.now, r)
			w.displace(&r.holder)
			w.displace(&r.comeback)
		}
	}
}

func (w *walk) returnTime(r *run) int64 {
	back := w.now
	for _, f := range w.printsOf(r) {
		holds := slices.Clone(f.host.runs)
		for _, k := range f.host.plans {
			if k.by.pin != nil {
				holds = append(holds, k)
			}
		}
		slices.SortFunc(holds, func(a, b hold) int { return cmp.Compare(b.to, a.to) })
		for _, p := range f.parts {
			free := f.host.size[p.vnode].cpus
			for _, k := range holds {
				if free -= k.coresOn(p.vnode); free < p.cpus {
					back = max(back, k.to, w.now+1)
					break
				}
			}
		}
	}
	return back
}

// resume lets a suspended job go on once its cores are free. Only jobs of higher queues have had their turn before.
func (w *walk) resume(r *run) {
	if r.GaveWay && w.returnTime(r) == w.now {
		w.decide(Decision{Resume: &r.id})
		w.displace(&r.holder)
	}
}
