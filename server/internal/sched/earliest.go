package sched

import (
	"maps"
	"slices"
)

// change is a moment at which a host's capacity for a job that starts then may differ from before.
type change struct {
	at   int64
	slot int32 // the host's place in the index
}

// timeSearch sweeps the start of a trial forward through those moments. Bisecting would be wrong:
// with bookings about, a job that fits at one time need not fit later.
type timeSearch struct {
	*trial
	changes heap[change]
	open    map[int32][]int64 // by slot, the capacity for each term of the hosts that have any
	totals  []int64
	counts  []int64
	needed  amount // on any host that is to be of use
}

// manyHosts is more choice than a placement needs, and more than it is cheap to try at every moment.
const manyHosts = 64

// earliest finds the first start, after now and before some moment, at which the job fits, and leaves the trial at it.
// Jobs that would give way count as gone.
func (t *trial) earliest(before int64) []seat {
	c, start := t.class, t.now+1
	if r := c.queue.reservation; r != nil {
		start = max(start, r.Start)
	}
	if !t.s.possible(c, t.demand, false) {
		return nil
	}
	evicting := t.s.mayEvict(c)
	search := timeSearch{trial: t, open: map[int32][]int64{}, totals: make([]int64, len(c.terms)), counts: c.counts(), needed: t.leastOfAll()}
	if c.oneHost() {
		search.needed = t.totalAsked()
	}
	t.evicting = evicting
	search.seed(start, before)
	defer func() { t.s.scratch.changes = search.changes.items }()
	failures, skip, surplus := 0, 0, 0
	more := func() bool { return len(search.changes.items) > 0 && search.changes.items[0].at < before }
	for more() {
		next := search.changes.pop()
		t.begin(next.at)
		t.evicting, t.borrowing = evicting, c.mayBorrow()
		if search.update(next.slot); !search.enough() {
			continue
		}
		last := !more()
		if surplus++; !last && search.changes.items[0].at == next.at && surplus < manyHosts {
			continue
		}
		if skip--; skip > 0 && !last {
			continue
		}
		if seats := search.place(); seats != nil {
			return seats
		}
		// Enough chunks that cannot be put together: on a large cluster, try less and less often.
		if surplus = 0; len(search.open) > manyHosts {
			failures++
			skip = failures * failures / 16
		}
	}
	return nil
}

func (x *timeSearch) hostAt(slot int32) *host { return x.s.hosts[x.s.index.slots[slot].number] }

// seed gives each host a first moment that is no later than its first real chance.
func (x *timeSearch) seed(start, before int64) {
	x.changes = heap[change]{x.s.scratch.changes[:0], func(a, b *change) bool { return a.at < b.at || a.at == b.at && a.slot < b.slot }}
	need := x.needed
	for i := range x.s.index.slots {
		slot := &x.s.index.slots[i]
		if !x.class.uses(slot.number) {
			continue
		}
		var at int64
		if need.gpus > 0 && !x.evicting {
			at = x.s.index.ebbs[slot.number].of(need.gpus)
		} else {
			at = x.firstChance(x.s.hosts[slot.number], need)
		}
		if at < before {
			x.changes.items = append(x.changes.items, change{max(at, start), int32(i)})
		}
	}
	x.changes.arrange()
}

// firstChance returns when a host's runs leave enough free in all.
func (t *trial) firstChance(h *host, need amount) (at int64) {
	free := h.slot.free
	for i := 0; t.evicting && i < len(h.runs); i++ {
		if t.evicts(h.runs[i].by.run) {
			free = free.plus(h.runs[i].total)
		}
	}
	for i := 0; i < len(h.runs) && !free.covers(need); i++ {
		at, free = h.runs[i].to, free.plus(h.runs[i].total)
	}
	if !free.covers(need) {
		return never
	}
	return at
}

// update recounts one host at the trial's start, and notes when that must be done again.
func (x *timeSearch) update(slot int32) {
	h, terms := x.hostAt(slot), x.class.terms
	barred := x.barredUntil(h)
	if barred > x.from && x.open[slot] == nil {
		x.changes.push(change{barred, slot})
		return
	}
	capacities := x.open[slot]
	if capacities == nil {
		capacities = make([]int64, len(terms))
	}
	r := x.room(h)
	whole := !x.class.oneHost() || x.seats(&r, x.counts)
	for i := range terms {
		x.totals[i] -= capacities[i]
		if capacities[i] = 0; whole {
			capacities[i] = x.capacity(&r, &terms[i])
		}
		x.totals[i] += capacities[i]
	}
	if x.open[slot] = capacities; slices.Max(capacities) == 0 {
		delete(x.open, slot)
	}

	next := int64(never)
	consider := func(at int64) {
		if at > x.from {
			next = min(next, at)
		}
	}
	for i := 0; i < len(h.runs) && next == never; i++ {
		consider(h.runs[i].to)
	}
	for i := range h.plans {
		if k := &h.plans[i]; x.heeds(k.by) {
			consider(k.to)
			consider(k.from - (x.to - x.from) + 1)
		}
	}
	if next != never {
		x.changes.push(change{next, slot})
	}
}

// barredUntil returns the end of a promise that by itself leaves too little of a host, or 0.
func (x *timeSearch) barredUntil(h *host) (until int64) {
	for i := range h.plans {
		if k := &h.plans[i]; k.from < x.to && k.to > until && !h.total.minus(k.total).covers(x.needed) && x.heeds(k.by) {
			until = k.to
		}
	}
	return until
}

func (x *timeSearch) enough() bool {
	for i, total := range x.totals {
		if total < x.class.terms[i].count {
			return false
		}
	}
	return true
}

func (x *timeSearch) place() []seat {
	x.among = x.among[:0]
	for _, slot := range slices.Sorted(maps.Keys(x.open)) {
		x.among = append(x.among, x.hostAt(slot))
	}
	seats := x.find()
	if seats == nil && x.evicting && x.class.mayBorrow() {
		x.evicting = false
		return x.find()
	}
	return seats
}
