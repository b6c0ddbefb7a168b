package sched

import (
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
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
	return slices.ContainsFunc(s.preemptible, c.mayEvictFrom)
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

// preempt clears the seats for a job, and starts it if they are free at once.
func (w *walk) preempt(t *trial, e *entry, seats []seat) {
	p := &pin{entry: e, deadline: w.now}
	seats, victims := t.reseat(seats, t.victims(seats))
	p.placement = t.carve(seats)
	for _, r := range victims {
		if !r.goingAnyway(w.now) {
			w.decide(Decision{Preempt: &Preempt{Job: r.id, For: e.nextID(), Mode: r.queue.Preemptible, Grace: r.queue.Grace}})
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
	prints := w.footprints(p.placement, e.spec.Select, e.spec.Place.Sharing)
	w.occupy(&p.holder, prints, w.now, max(until, p.deadline))
	p.counters = w.count(&p.holder, e.spec, totalOf(prints), until)
	if e.more == nil {
		e.more = &extras{choices: []*entry{e}}
	}
	e.more.pins++
	w.pins = append(w.pins, p)
	w.chunks += len(p.placement)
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
		if !p.dropped && (!waits || w.now >= p.deadline) && w.chunks < maxChunks {
			w.redeem(p)
		}
	}
}

func (w *walk) redeem(p *pin) {
	e := p.entry
	defer job.Blame(e.id)
	w.unpin(p)
	t := w.trial(w.now, e.lane.class, e.demand, top)
	prints := w.footprints(p.placement, e.spec.Select, e.spec.Place.Sharing)
	blocked := slices.ContainsFunc(prints, func(f footprint) bool {
		t.bare, t.evicting = true, false
		if !t.admits(f.host, &f.hold) {
			return true
		}
		t.bare, t.evicting = false, true // other pins' victims may still be there
		return !t.admits(f.host, &f.hold)
	})
	if !blocked && w.withinLimits(w.now, e, totalOf(prints), e.walltime) {
		w.start(t, e, p.placement)
	}
}
