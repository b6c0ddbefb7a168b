package sched

import (
	"slices"

	"github.com/kerf-hpc/kerf/vnode"
)

// booking keeps room for a senior: so much of named vnodes over an interval, and nothing else.
// A lower job starts if it ends before that or fits beside it, which is all there is to backfill.
type booking struct {
	holder
	entry     *entry
	line      *line
	from, to  int64
	placement vnode.Placement
	gained    bool  // one of its hosts has more room than when it was made
	searched  int64 // when its time was last searched for
	version   int64 // of the gains then
}

const (
	// fairBookings is how many seniors of a district book. The others get their turn as they age.
	// More would cost a search each whenever the first is displaced, for room that is far off.
	fairBookings = 8
	// mostBookingsOfUser bounds the searches that one user's jobs can cause, each of which may name labels of its own.
	// A job that names its hosts does not count, since its search is short.
	mostBookingsOfUser = 64
	// A booking on more than narrowBooking hosts moves forward about once a minute, and not at each job's end.
	narrowBooking = 32
	// searchBudget is the hosts that one pass reads for moves that can wait for a later one.
	searchBudget = 10_000
)

// book makes a senior's booking, or moves it forward.
func (w *walk) book(l *line) {
	old, state := l.booking, [2]int64{w.versions.service, w.versions.claims}
	if old == nil && (l.unbookable == state || !w.mayBook(l)) {
		return
	}
	if old != nil && !w.worthMoving(old) {
		return
	}
	e, before := l.senior, int64(never)
	if old != nil && old.from > w.now {
		before = old.from
	}
	t := w.trialOf(w.now, e, w.countersOf(e.lane), l.rank)
	seats := t.earliest(before)
	if seats == nil && before != never {
		old.gained, old.searched, old.version = false, w.now, w.versions.gains
		return
	}
	if old != nil {
		w.unbook(old)
	}
	if seats == nil {
		if !t.tooCostly { // which the end of any of its user's jobs may change
			l.unbookable = state
		}
		return
	}
	b := &booking{entry: e, line: l, from: t.from, to: t.to, placement: t.carve(seats)}
	w.chunks += len(b.placement)
	b.holder = holder{queue: l.queue, rank: l.rank, yields: true, usesGPUs: t.class.usesGPUs(), borrows: t.borrowing, booking: b}
	w.occupy(&b.holder, w.footprints(b.placement, e.spec.Select, e.spec.Place.Sharing), b.from, b.to)
	l.booking, l.district.bookings, w.bookings = b, append(l.district.bookings, b), append(w.bookings, b)
	w.displace(&b.holder)
	b.searched, b.version = w.now, w.versions.gains
}

// worthMoving reports whether to search for an earlier time: at once if the booking's own hosts have gained room,
// and from time to time if others have.
func (w *walk) worthMoving(b *booking) bool {
	if b.to <= w.now || b.gained && len(b.hosts) <= narrowBooking {
		return true
	}
	if w.now < b.searched+w.rankingInterval(busyRanking) || b.version == w.versions.gains && b.from > w.now || w.searched >= searchBudget {
		return false
	}
	w.searched += len(b.entry.lane.class.terms[0].domain.hosts)
	return true
}

// mayBook reports whether a senior is among the first of its district, and has no booking in another queue.
func (w *walk) mayBook(l *line) bool {
	places := 1
	if w.fair() {
		places = fairBookings
	}
	for _, b := range l.district.bookings {
		if b.rank.above(&l.rank) {
			if places--; places == 0 {
				return false
			}
		}
	}
	return bookingOf(l.senior) == nil && !w.hasBookedEnough(l)
}

func (w *walk) hasBookedEnough(l *line) bool {
	if len(l.share.lines) <= mostBookingsOfUser || l.class.namesHosts() {
		return false
	}
	places := mostBookingsOfUser
	for _, b := range w.bookings {
		if b.line.share == l.share && b.rank.above(&l.rank) && !b.entry.lane.class.namesHosts() {
			places--
		}
	}
	return places <= 0
}

func bookingOf(job *entry) *booking {
	for _, e := range job.choices() {
		if b := e.lane.line.booking; b != nil && b.entry == e {
			return b
		}
	}
	return nil
}

func (s *Scheduler) unbook(b *booking) {
	if b.line.booking != b {
		return
	}
	b.line.booking, b.line.district.bookings, s.bookings = nil, without(b.line.district.bookings, b), without(s.bookings, b)
	s.vacate(&b.holder)
}

// displace drops the bookings that no longer fit beside a new hold. Their seniors book again in their turn.
func (s *Scheduler) displace(by *holder) {
	for _, h := range by.hosts {
		var booked []hold
		for _, k := range h.plans {
			if k.by.booking != nil && k.by != by {
				booked = append(booked, k)
			}
		}
		slices.SortFunc(booked, func(a, b hold) int { return compareRanks(a.by.rank, b.by.rank) })
		for _, k := range booked {
			b := k.by.booking
			if b.line.booking != b {
				continue
			}
			t := s.trial(s.passed, b.entry.lane.class, b.entry.demand, b.rank)
			t.evicting, t.borrowing = !b.borrows, b.borrows
			if t.from, t.to = max(b.from, s.passed+1), b.to; !t.admits(h, &k) {
				s.unbook(b)
			}
		}
	}
}

func compareRanks(a, b rank) int {
	switch {
	case a == b:
		return 0
	case a.above(&b):
		return -1
	}
	return 1
}

// Bookings returns the room that is kept for waiting jobs, in order of rank.
func (s *Scheduler) Bookings() []Booking {
	var list []Booking
	for _, b := range slices.SortedFunc(slices.Values(s.bookings), func(a, b *booking) int { return compareRanks(a.rank, b.rank) }) {
		list = append(list, Booking{b.entry.nextID(), b.from, b.to, b.placement})
	}
	return list
}
