package sched

import "slices"

// miss records that a job did not fit, even by evicting. Nor then does one of its class that demands as much and
// heeds the same bookings, until some host gains room that it could use.
type miss struct {
	demand
	below rank // the lowest booking that was heeded, or top
}

// memory is a class's misses, and how far they have been checked against what happened since.
type memory struct {
	misses         []miss
	gains          int // of Scheduler.gains
	version, claim int64
	failures       int // in this walk
}

const (
	// keptMisses is how many a class carries from one pass to the next.
	keptMisses = 32
	// After so many failures in one walk, it pays to search for where the class begins to fit.
	failuresBeforeSearch = 4
)

func (c *class) missed(d demand, at *rank) bool {
	for i := range c.memory.misses {
		if m := &c.memory.misses[i]; d.covers(m.demand) && m.below.above(at) {
			return true
		}
	}
	return false
}

func (c *class) remember(m miss) {
	c.memory.misses = append(slices.DeleteFunc(c.memory.misses, func(old miss) bool {
		return old.covers(m.demand) && !old.below.above(&m.below)
	}), m)
}

// justBelow returns a rank that heeds the bookings down to r, and no others.
func justBelow(r rank) rank {
	r.tie++
	return r
}

// review forgets the misses that gains may have made untrue, and reports whether there were any.
func (s *Scheduler) review(now int64, c *class) bool {
	m, before := &c.memory, len(c.memory.misses)
	if m.version != s.versions.misses || m.claim != s.versions.claims && (c.queue.OwnedHosts > 0 || c.queue.Preemptible == "") {
		m.misses = m.misses[:0]
	}
	if len(m.misses) > 0 && m.gains < len(s.gains) {
		t, evicting := s.trial(now, c, demand{}, top), s.mayEvict(c)
		for _, h := range s.gains[m.gains:] {
			if s.hostNamed[h.Name] != h || !c.uses(h.number) {
				continue
			}
			m.misses = slices.DeleteFunc(m.misses, func(old miss) bool {
				t.demand, t.rank, t.evicting, t.borrowing = old.demand, justBelow(old.below), evicting, c.mayBorrow()
				t.begin(now)
				return (evicting || h.slot.free.covers(t.leastOfAll())) && t.takesAChunk(h)
			})
		}
	}
	m.gains, m.version, m.claim = len(s.gains), s.versions.misses, s.versions.claims
	return len(m.misses) < before
}

func (t *trial) takesAChunk(h *host) bool {
	r := t.room(h)
	if t.class.oneHost() {
		return t.seats(&r, t.class.counts())
	}
	for i := range t.class.terms {
		if t.capacity(&r, &t.class.terms[i]) > 0 {
			return true
		}
	}
	return false
}

// learn records a failure, and tries to make it cover more jobs than the one that failed.
func (s *Scheduler) learn(now int64, c *class, d demand, at rank) {
	below := top
	for _, b := range s.bookings {
		if b.rank.above(&at) && below.above(&b.rank) {
			below = b.rank
		}
	}
	fails := func(d demand, below rank) bool {
		if at := justBelow(below); c.missed(d, &at) {
			return true
		}
		return s.trial(now, c, d, justBelow(below)).choose() == nil
	}
	switch c.memory.failures++; {
	case c.memory.failures == 1 && (d != c.least || below != top) && fails(c.least, top):
		d, below = c.least, top
	case c.memory.failures == 1 && d != c.least && fails(c.least, below):
		d = c.least
	case c.memory.failures >= failuresBeforeSearch:
		d.walltime = lowest(c.least.walltime, d.walltime, func(w int64) bool { return fails(demand{w, d.mem}, below) })
		d.mem = lowest(c.least.mem, d.mem, func(m int64) bool { return fails(demand{d.walltime, m}, below) })
	}
	c.remember(miss{d, below})
}

// lowest returns the least number from low to high that passes a test, which high is known to.
func lowest(low, high int64, passes func(int64) bool) int64 {
	if low >= high || passes(low) {
		return min(low, high)
	}
	for low++; low < high; {
		if middle := low + (high-low)/2; passes(middle) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return high
}
