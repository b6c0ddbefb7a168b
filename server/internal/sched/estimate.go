package sched

import "github.com/kerf-hpc/kerf/internal/job"

// roughStart adds, to the first time at which the job fits, the time that its hosts need for the work ranked ahead.
func (s *Scheduler) roughStart(now int64, e *entry) int64 {
	c, at := e.lane.class, s.rankOf(e)
	t := s.trial(now, c, e.demand, at)
	if !s.policy.Enabled || !c.queue.Started || t.earliest(never) == nil {
		return 0
	}
	start := t.from
	if limit := s.limiting(now, s.countersOf(e.lane), e, &at); limit != nil {
		frees := counter{max: limit.max, used: limit.used, charges: limit.charges, kept: limit.need(e.spec)}
		if limit.keptIn == s.versions.walks && limit.keptFor.above(&at) {
			frees.kept = max(frees.kept, limit.kept)
		}
		if frees.foresee(); frees.outlook.spare < 0 {
			return 0
		}
		start = max(start, frees.outlook.at, limit.pastReservations(now, e))
	}
	if s.atMaxRunning(e) {
		firstEnd := int64(never)
		for id, r := range s.runs {
			if id.Seq == e.id.Seq {
				firstEnd = min(firstEnd, r.end())
			}
		}
		start = max(start, firstEnd)
	}
	var capacity amount
	for _, h := range c.terms[0].domain.hosts {
		capacity = capacity.plus(h.working)
	}
	var work int64
	for _, l := range s.lanes {
		if l.class.district == c.district {
			work = min(work+s.workAbove(l.root, &at, capacity), unlimited)
		}
	}
	if start += work / wholeHost; start >= endless {
		return 0
	}
	return start
}

// workAbove adds up the unbooked jobs of a tree that outrank one, in seconds of so much of capacity.
func (s *Scheduler) workAbove(e *entry, at *rank, capacity amount) int64 {
	if e == nil {
		return 0
	}
	work := s.workAbove(e.left, at, capacity)
	if own := s.rankOf(e); !own.above(at) {
		return work
	}
	count := int64(1)
	if e.id.Index == job.WholeArray {
		count = int64(e.more.pending.Len())
	}
	if bookingOf(e) != nil {
		count--
	}
	size := (&trial{class: e.lane.class, demand: e.demand}).totalAsked()
	own := mulDiv(dominantShare(size, capacity)*count, e.walltime, 1)
	return min(work+own+s.workAbove(e.right, at, capacity), unlimited)
}
