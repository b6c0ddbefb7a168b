package sched

// oracle makes a pass the slow way. At each step it ranks every waiting job afresh and tries the best that it has not
// yet. It keeps no miss, and skips no class, lane or subtree.
type oracle struct{ *Scheduler }

func (o oracle) Pass(now int64) Plan {
	o.prepare()
	o.catchUp(now)
	w := &walk{Scheduler: o.Scheduler, now: now, turns: heap[turn]{before: turnBefore}}
	o.walk = w
	for i := 0; i < maxIdleWalks+len(w.plan) && !o.settled; i++ {
		o.walkAll(w)
		w.lendNext()
	}
	o.walk = nil
	return w.plan
}

// visit is a job as senior or not, or a suspended run. The next element of an array is another visit.
type visit struct {
	entry  *entry
	run    *run
	senior int64
}

func (o oracle) walkAll(w *walk) {
	w.at, o.settled = top, true
	if w.relocate(); !o.policy.Enabled {
		return
	}
	w.redeemPins()
	w.foreseeReturns()
	o.sweep()
	o.unshelve()
	o.versions.walks++
	o.settled = true
	for done := map[visit]bool{}; o.settled; {
		next, at := o.best(done)
		if done[next], w.at = true, at; next == (visit{}) {
			return
		}
		for _, c := range o.classes {
			c.memory = memory{}
		}
		switch e := next.entry; {
		case next.run != nil:
			w.resume(next.run)
		case next.senior != 0:
			w.serveSenior(e.lane.line)
		case !o.atMaxRunning(e) && o.limiting(w.now, o.countersFor(e.lane.class.queue, e.spec), e, &at) == nil:
			done[next] = w.attempt(e, at) != served
		}
	}
}

func (o oracle) best(done map[visit]bool) (best visit, bestRank rank) {
	bestRank = bottom
	consider := func(v visit, at rank) {
		if !done[v] && at.above(&bestRank) {
			best, bestRank = v, at
		}
	}
	for _, first := range o.waiting {
		for _, e := range first.choices() {
			v := visit{entry: e}
			if l := e.lane.line; l.senior == e {
				v.senior = l.turn
			}
			if e.listed && e.lane.class.queue.Started {
				consider(v, o.rankOf(e))
			}
		}
	}
	for _, r := range o.suspended {
		consider(visit{run: r}, r.comeback.rank)
	}
	return best, bestRank
}
