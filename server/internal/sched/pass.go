package sched

import (
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
)

const (
	// maxDecisions ends a pass early, to keep plans small. The next pass goes on from there.
	maxDecisions = 1024
	// maxChunks does so too, however few the jobs are that have so many. Those of bookings count.
	maxChunks = 16_384
	// maxEvictions does so too, since the search for one job's victims may read every host.
	maxEvictions = 64
	// maxMatches does so too: after a change of hosts, each set of labels that a job names is matched with every host.
	maxMatches = 50_000
	// A pass begins its walk again when it frees something that an earlier job may want.
	// maxIdleWalks bounds how often it does so with no decision to show for it.
	maxIdleWalks = 64
)

// Pass makes the decisions that are due, and applies them. Call it until it returns none.
func (s *Scheduler) Pass(now int64) Plan {
	s.prepare()
	s.catchUp(now)
	if s.settled {
		return nil
	}
	w := &walk{Scheduler: s, now: now, turns: heap[turn]{items: s.scratch.turns, before: turnBefore}, resting: s.scratch.resting}
	s.walk, s.matches = w, 0
	for i := 0; i < maxIdleWalks+len(w.plan) && !s.settled && !w.full(); i++ {
		s.settled = true
		w.run()
		w.lendNext()
	}
	s.cutShort = w.full()
	s.walk, s.settled, s.scratch.turns, s.scratch.resting = nil, s.settled && !w.full(), w.turns.items[:0], w.resting[:0]
	return w.plan
}

// Settled reports whether the last pass came to the end of the queue. One that has booked much may stop with no decision.
func (s *Scheduler) Settled() bool { return !s.cutShort }

// lendNext has the jobs that must borrow a reserve wait for a second walk, after all the GPU jobs that can start
// have done so. Otherwise one could be started, and evicted by a lower job in the same pass.
func (w *walk) lendNext() {
	w.lending, w.borrowers = w.settled && len(w.borrowers) > 0, nil
	w.settled = w.settled && !w.lending
}

// catchUp does what the passing of time calls for.
func (s *Scheduler) catchUp(now int64) {
	if now >= s.nextEdge() || now < s.passed {
		s.unsettle()
	}
	if now >= s.fairshare.ranked+s.rankingInterval(busyRanking) || now < s.passed {
		s.rerank(now)
	}
	s.passed = now
}

// walk visits the waiting jobs in order of rank.
type walk struct {
	*Scheduler
	now       int64
	plan      Plan
	turns     heap[turn]
	at        rank
	resting   []*line // those whose seniors have no turn
	chunks    int     // that have been placed
	evictions int     // jobs that victims were chosen for
	lending   bool
	borrowers []*class // that wait for a walk that is lending
	searched  int      // hosts, out of searchBudget
	// reviewed is how far all classes have seen the gains.
	reviewed [3]int64
}

// turn is a senior's, a suspended job's, or that of the best job of a class that is neither.
type turn struct {
	rank   rank
	line   *line
	class  *class
	run    *run
	number int64 // a turn lapses when its line or class gets a newer one
}

func turnBefore(a, b *turn) bool { return a.rank.above(&b.rank) }

// classWalk is how far a walk has come in each lane of a class.
type classWalk struct {
	cursors heap[cursor]
	turn    int64
}

type cursor struct {
	rank    rank
	entry   *entry
	limited []demand // of the jobs that a limit has stopped
}

func cursorBefore(a, b *cursor) bool { return a.rank.above(&b.rank) }

func (w *walk) full() bool {
	return len(w.plan) >= maxDecisions || w.chunks >= maxChunks || w.evictions >= maxEvictions || w.matches >= maxMatches
}

func (w *walk) run() {
	w.at, w.turns.items = top, w.turns.items[:0]
	w.relocate()
	if !w.policy.Enabled {
		return
	}
	w.redeemPins()
	w.foreseeReturns()
	w.begin()
	for len(w.turns.items) > 0 && w.settled && !w.full() {
		next := w.turns.pop()
		w.at = next.rank
		switch {
		case next.run != nil:
			w.resume(next.run)
		case next.line != nil && next.number == next.line.turn:
			w.serveSenior(next.line)
		case next.class != nil && next.number == next.class.walk.turn:
			w.serveClass(next.class)
		}
		w.reopen()
	}
}

func (w *walk) progress() [3]int64 {
	return [3]int64{int64(len(w.gains)), w.versions.misses, w.versions.claims}
}

func (w *walk) begin() {
	w.sweep()
	w.unshelve()
	w.versions.walks++
	w.settled, w.turns.items, w.resting = true, w.turns.items[:0], w.resting[:0]
	for _, c := range w.classes {
		w.review(w.now, c)
		m := &c.memory
		m.gains, m.failures, m.misses = 0, 0, slices.Delete(m.misses, 0, max(0, len(m.misses)-keptMisses))
		w.open(c)
	}
	w.gains = w.gains[:0]
	w.reviewed = w.progress()
	for _, l := range w.lines {
		switch {
		case l.senior == nil || !l.queue.Started:
		case w.mayRest(l):
			w.resting = append(w.resting, l)
		default:
			w.turns.items = append(w.turns.items, turn{rank: l.rank, line: l, number: l.turn})
		}
	}
	for _, r := range w.suspended {
		w.turns.items = append(w.turns.items, turn{rank: r.comeback.rank, run: r})
	}
	w.turns.arrange()
}

// mayRest reports whether a senior's turn would come to nothing: it does not fit, may not book,
// and has no limit to keep room on.
func (w *walk) mayRest(l *line) bool {
	if l.booking != nil || !l.class.missed(l.demand, &l.rank) || w.mayBook(l) {
		return false
	}
	return len(w.counted) == 0 || len(w.countersOf(l.senior.lane)) == 0
}

func (w *walk) addSenior(l *line) {
	if l.turn++; l.queue.Started {
		w.turns.push(turn{rank: l.rank, line: l, number: l.turn})
	}
}

// reopen takes up again the classes and seniors that may profit from room that the walk itself has freed.
func (w *walk) reopen() {
	if w.reviewed == w.progress() {
		return
	}
	for _, c := range w.classes {
		if w.review(w.now, c) {
			w.open(c)
		}
	}
	w.resting = slices.DeleteFunc(w.resting, func(l *line) bool {
		wakes := l.senior != nil && w.at.above(&l.rank) && !w.mayRest(l)
		if wakes {
			w.addSenior(l)
		}
		return wakes
	})
	w.reviewed = w.progress()
}

// open puts a cursor on each lane of a class that has a chance.
func (w *walk) open(c *class) {
	cursors := &c.walk.cursors
	cursors.items, cursors.before = cursors.items[:0], cursorBefore
	c.walk.turn++
	if best := justBelow(top); !c.queue.Started || c.missed(c.least, &best) {
		return
	}
	c.least = demand{never, never}
	for _, l := range c.lanes {
		if l.first == nil {
			continue
		}
		c.least = c.least.atMost(l.least)
		if at := w.rankIn(l, l.firstRank); !c.missed(l.least, &at) && !w.atLimit(l) {
			cursors.items = append(cursors.items, cursor{rank: at, entry: l.first})
		}
	}
	cursors.arrange()
	w.addClass(c)
}

func (w *walk) addClass(c *class) {
	if cursors := c.walk.cursors.items; len(cursors) > 0 {
		w.turns.push(turn{rank: cursors[0].rank, class: c, number: c.walk.turn})
	}
}

// serveClass tries the best job of a class, and moves its lane's cursor on.
func (w *walk) serveClass(c *class) {
	if c.missed(c.least, &w.at) || slices.Contains(w.borrowers, c) {
		return
	}
	defer w.addClass(c)
	at := c.walk.cursors.pop()
	e, l := at.entry, at.entry.lane
	defer job.Blame(e.id)
	if w.atLimit(l) {
		return
	}
	again := w.rankIn(l, e.position()) != at.rank // its user has been charged since
	if !again && e.listed && l.line.senior != e && !w.atMaxRunning(e) {
		result := overLimit
		if w.limiting(w.now, l.counters, e, &at.rank) == nil {
			result = w.attempt(e, at.rank)
		}
		if result == overLimit {
			at.limited = append(at.limited, e.demand)
		}
		again = result == served && e.listed
	}
	if !again {
		at.entry = next(l.root, e, func(d demand) bool {
			return c.missed(d, &at.rank) || slices.ContainsFunc(at.limited, d.covers)
		})
	}
	if at.entry != nil {
		at.rank = w.rankIn(l, at.entry.position())
		c.walk.cursors.push(at)
	}
}

// serveSenior starts a senior if it can, and otherwise keeps room for it.
func (w *walk) serveSenior(l *line) {
	e := l.senior
	defer job.Blame(e.id)
	counters := w.countersOf(e.lane)
	limit := w.limiting(w.now, counters, e, &l.rank)
	switch {
	case limit == nil && !w.atMaxRunning(e) && w.attempt(e, l.rank) == served:
	case e == e.lane.first && (limit != nil || l.booking != nil || w.mayBook(l)) && w.hopeless(e):
		w.shelve(e.lane)
	case limit != nil || w.atMaxRunning(e):
		if l.booking != nil {
			w.unbook(l.booking)
		}
		if limit != nil {
			w.keep(limit, l, limit.pastReservations(w.now, e))
		}
	case !slices.Contains(w.borrowers, l.class):
		if w.book(l); l.booking != nil {
			for _, c := range counters {
				w.keep(c, l, l.booking.from)
			}
		}
	}
}

// outcome is what came of an attempt.
type outcome uint8

const (
	served    outcome = iota // the job has started, or its victims were chosen
	noRoom                   // for any job of its class that demands as much
	overLimit                // there is room, but the job would pass a limit there
)

// attempt starts a job or evicts for it, if it can.
func (w *walk) attempt(e *entry, at rank) outcome {
	c := e.lane.class
	if c.missed(e.demand, &at) || slices.Contains(w.borrowers, c) {
		return noRoom
	}
	t := w.trialOf(w.now, e, w.countersOf(e.lane), at)
	seats := t.choose()
	switch {
	case seats == nil && t.tooCostly && t.allowance != c.cap:
		return overLimit
	case seats == nil:
		w.learn(w.now, c, e.demand, at)
		return noRoom
	case t.borrowing && !w.lending:
		w.borrowers = append(w.borrowers, c)
		return noRoom
	case t.evicting:
		w.preempt(t, e, seats)
		w.evictions++
	default:
		w.start(t, e, t.carve(seats))
	}
	return served
}

// choose finds room for a job now. It leaves t.evicting set if that takes victims.
// An owner would rather evict on the hosts it has than claim another.
func (t *trial) choose() []seat {
	rounds := []bool{false}
	if t.class.queue.tenant != nil {
		rounds = []bool{true, false}
	}
	for _, t.claimed = range rounds {
		t.evicting, t.among = false, nil
		if seats := t.find(); seats != nil {
			return seats
		}
		if t.s.mayEvict(t.class) {
			if seats := t.findVictims(); seats != nil {
				return seats
			}
		}
	}
	return nil
}

// nextID returns the job that starting an entry starts.
func (e *entry) nextID() job.ID {
	if e.id.Index == job.WholeArray {
		return e.id.Subjob(e.more.pending.First())
	}
	return e.id
}

func (w *walk) decide(d Decision) {
	w.plan = append(w.plan, d)
	w.chunks += d.chunks()
	w.apply(w.now, d)
}
