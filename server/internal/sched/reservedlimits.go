package sched

import (
	"cmp"
	"slices"
)

// reservedSpan is what one reservation counts for on a counter.
type reservedSpan struct {
	by       *reservation
	from, to int64
	amount   int64
	load     int64 // of the whole counter, as foreseen for from
}

// room returns the least that a counter has left at any moment of an interval.
func (c *counter) room(now, from, to int64) int64 {
	load := c.used
	if from > now {
		load = c.runningAt(from)
	}
	load += c.reservedAt(from)
	for i := range c.reserved {
		if span := &c.reserved[i]; from < span.from && span.from < to {
			load = max(load, span.load)
		}
	}
	return c.max - load
}

func (c *counter) runningAt(moment int64) (sum int64) {
	for _, some := range c.charges {
		if some.until > moment {
			sum += some.amount
		}
	}
	return sum
}

func (c *counter) reservedAt(moment int64) (sum int64) {
	for i := range c.reserved {
		if span := &c.reserved[i]; span.from <= moment && moment < span.to {
			sum += span.amount
		}
	}
	return sum
}

// limitsOn returns the counters of the server's limits that a reservation falls under. What the server has of
// a consumable is no limit: the jobs inside count for that themselves.
func (s *Scheduler) limitsOn(r *Reservation) []*counter {
	if !r.Counted {
		return nil
	}
	return slices.DeleteFunc(s.countersFor(s.queue(""), r.Spec), func(c *counter) bool { return c.entity == stock })
}

func (s *Scheduler) countReservation(r *reservation) {
	r.counters = s.limitsOn(&r.Reservation)
	for _, c := range r.counters {
		span := reservedSpan{by: r, from: r.Start, to: r.End, amount: c.need(r.Spec)}
		c.overlay(span, +1)
		span.load = c.runningAt(span.from) + c.reservedAt(span.from) + span.amount
		c.reserved = append(c.reserved, span)
	}
}

func uncountReservation(r *reservation) {
	for _, c := range r.counters {
		at := slices.IndexFunc(c.reserved, func(span reservedSpan) bool { return span.by == r })
		c.overlay(c.reserved[at], -1)
		c.reserved = slices.Delete(c.reserved, at, at+1)
	}
	r.counters = nil
}

// overlay adds a span to the loads of those that begin during it, or takes it away.
func (c *counter) overlay(span reservedSpan, sign int64) {
	c.steps = nil
	for i := range c.reserved {
		if other := &c.reserved[i]; span.from <= other.from && other.from < span.to {
			other.load += sign * span.amount
		}
	}
}

// countStragglers counts the jobs that outlast a reservation against the limits, which no longer count it.
func (s *Scheduler) countStragglers(closed *reservation) {
	for _, r := range s.runs {
		if r.queue.reservation == closed {
			uncount(&r.holder, r.counters)
			r.counters = s.count(&r.holder, r.spec, r.held, r.end())
		}
	}
}

// step is a change in what reservations count for.
type step struct{ at, by int64 }

// pastReservations returns the first moment from which reservations leave room for a job, or 0 if there are none.
func (c *counter) pastReservations(now int64, e *entry) int64 {
	if len(c.reserved) == 0 {
		return 0
	}
	if c.steps == nil {
		for _, span := range c.reserved {
			c.steps = append(c.steps, step{span.from, span.amount}, step{span.to, -span.amount})
		}
		slices.SortFunc(c.steps, func(a, b step) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.by, b.by)) })
	}
	start, load, most := now, int64(0), c.max-c.need(e.spec)
	for _, next := range c.steps {
		if load > most {
			start = max(start, next.at)
		} else if next.at >= start+e.walltime {
			break
		}
		load += next.by
	}
	return start
}
