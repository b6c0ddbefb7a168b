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
		if c.mayEvictFrom(q) {
			return true
		}
	}
	return false
}

func (c *class) mayEvictFrom(q *queue) bool {
	return q.running > 0 && c.displaces(&holder{queue: q, borrows: q.borrowing > 0})
}

func (t *trial) evicts(r *run) bool {
	stuck := r.LeavesAt != 0 && t.now >= r.LeavesAt+cleanupTime
	return t.evicting && !stuck && t.class.displaces(&r.holder) && (t.doomed == nil || t.doomed[r])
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

// enoughChoice is how many more hosts than chunks a search for victims compares, if they suffice.
const enoughChoice = 256

// findVictims finds the room that is cheapest to clear.
func (t *trial) findVictims() []seat {
	t.evicting = true
	if partial := t.cheapestToClear(t.class.chunks + enoughChoice); partial {
		if seats := t.find(); seats != nil {
			return seats
		}
		t.cheapestToClear(never)
	}
	return t.find()
}

type priced struct {
	cost
	slot *slot
}

// cheapestToClear sets t.among to the hosts in order of a guess at what making room for the job costs.
// Once it has enough on which only the lowest queue would suffer, it looks only at hosts that are being cleared already.
func (t *trial) cheapestToClear(enough int64) (partial bool) {
	lowestTier, clearing := int64(never), map[int32]bool{}
	for _, q := range t.s.queues {
		if t.class.mayEvictFrom(q) {
			lowestTier = min(lowestTier, q.Priority)
		}
	}
	for _, p := range t.s.pins {
		for _, h := range p.hosts {
			clearing[h.number] = true
		}
	}
	var hosts []priced
	for i := range slices.Backward(t.s.index.slots) {
		slot := &t.s.index.slots[i]
		if !t.class.uses(slot.number) || enough <= 0 && !clearing[slot.number] {
			continue
		}
		h := t.s.hosts[slot.number]
		if t.claimed && !h.mayBelongTo(t.class.queue) {
			continue
		}
		if price, useful := t.priceOf(h); useful {
			if hosts = append(hosts, priced{price, slot}); price.tier <= lowestTier {
				enough--
			}
		}
	}
	slices.SortFunc(hosts, func(a, b priced) int { return cmp.Or(compareCosts(a.cost, b.cost), compareSlots(*a.slot, *b.slot)) })
	t.among = make([]*host, len(hosts))
	for i := range hosts {
		t.among[i] = t.s.hosts[hosts[i].slot.number]
	}
	return enough <= 0
}

// priceOf goes by totals alone. It reports whether evicting could make room for any chunk.
func (t *trial) priceOf(h *host) (price cost, useful bool) {
	type victim struct {
		cost
		frees amount
	}
	victims := make([]victim, 0, 16)
	for i := range h.runs {
		if k := &h.runs[i]; t.evicts(k.by.run) {
			victims = append(victims, victim{k.by.run.cost(t.now), k.total})
		}
	}
	slices.SortFunc(victims, func(a, b victim) int { return compareCosts(a.cost, b.cost) })
	price, free, want := costless, h.slot.free, t.totalAsked().atMost(h.working)
	for i := 0; i < len(victims) && !free.covers(want); i++ {
		price, free = cost{victims[i].tier, min(price.work+victims[i].work, unlimited)}, free.plus(victims[i].frees)
	}
	return price, free.covers(t.leastOfAll())
}

func (h *host) mayBelongTo(q *queue) bool {
	its := func(k hold) bool { return k.by.queue == q }
	return slices.ContainsFunc(h.runs, its) || slices.ContainsFunc(h.plans, its)
}

// victims spares, the dearest first, each run that the seats can do without, and returns the rest.
func (t *trial) victims(seats []seat) (victims []*run) {
	counts, doomed := map[*host][]int64{}, map[*run]bool{}
	for _, seat := range seats {
		counts[seat.host] = seat.counts
		for _, k := range seat.host.runs {
			if r := k.by.run; t.evicts(r) && !doomed[r] {
				victims, doomed[r] = append(victims, r), true
			}
		}
	}
	slices.SortFunc(victims, func(a, b *run) int { return cmp.Or(compareCosts(b.cost(t.now), a.cost(t.now)), a.id.Compare(b.id)) })
	t.doomed = doomed
	return t.spare(victims, func(victim *run) bool {
		return !slices.ContainsFunc(victim.hosts, func(h *host) bool {
			if counts[h] == nil {
				return false
			}
			r := t.room(h)
			return !t.seats(&r, counts[h])
		})
	})
}

// spare lets each victim stay if the job then still fits, and returns the others.
func (t *trial) spare(victims []*run, fits func(staying *run) bool) []*run {
	return slices.DeleteFunc(victims, func(victim *run) bool {
		t.doomed[victim] = false
		t.doomed[victim] = !fits(victim)
		return !t.doomed[victim]
	})
}

// reseat spares more victims by moving the job, as to the other hosts that evicting a wide victim clears.
// It is a whole placement for each victim, so it is done only for a few.
func (t *trial) reseat(seats []seat, victims []*run) ([]seat, []*run) {
	if len(victims) < 2 || len(victims) > manyHosts {
		return seats, victims
	}
	for _, victim := range victims {
		if len(victim.hosts) > 1 {
			t.among = append(t.among, victim.hosts...)
		}
	}
	met := map[*host]bool{}
	t.among = slices.DeleteFunc(t.among, func(h *host) (twice bool) {
		twice, met[h] = met[h], true
		return twice
	})
	victims = t.spare(victims, func(*run) bool {
		moved := t.find()
		if moved != nil {
			seats = moved
		}
		return moved != nil
	})
	return seats, victims
}

// preempt clears the seats for a job, and starts it if they are free at once.
func (w *walk) preempt(t *trial, e *entry, seats []seat) {
	p := &pin{entry: e, deadline: w.now}
	seats, victims := t.reseat(seats, t.victims(seats))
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
