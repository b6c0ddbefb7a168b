package sched

import (
	"cmp"
	"slices"
)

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
	lowestTier, clearing := int64(never), make([]bool, len(t.s.hosts))
	for _, q := range t.s.preemptible {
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
		if t.claimed && !h.mayBelongTo(t.class.queue) || clearing[slot.number] && t.spokenFor(h) {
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

// spokenFor reports whether jobs that wait for their victims leave no room on a host, whoever else is evicted.
func (t *trial) spokenFor(h *host) bool {
	left := h.working
	for i := range h.plans {
		if k := &h.plans[i]; k.by.pin != nil && k.to > t.from && t.heeds(k.by) {
			left = left.minus(k.total)
		}
	}
	return !left.atLeast(amount{}).covers(t.leastOfAll())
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
