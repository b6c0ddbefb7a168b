package sched

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/hostname"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// The values of Policy.Order. Anything else is fair.
const (
	fifo       = "fifo"
	smallFirst = "small_first"
)

// suspend is the one value of Queue.Preemptible that the scheduler treats apart.
const suspend = "suspend"

type queue struct {
	Queue
	running     int
	borrowing   int          // of those running
	reservation *reservation // nil if it has none, or that is gone
	tenant      *tenant      // if it owns hosts

	// These follow from the hosts, as they were at hardwareVersion.
	hardwareVersion int64
	listed          map[*host]bool // by Hosts; nil for all
	tied            bool           // some host is tied to it
}

func (s *Scheduler) queue(name string) *queue {
	q := s.queues[name]
	if q == nil {
		q = &queue{Queue: Queue{Name: name}}
		s.queues[name] = q
	}
	return q
}

// Configure changes the settings. It redoes only what depends on those that differ.
func (s *Scheduler) Configure(now int64, p Policy) {
	old, counted := s.policy, s.counted
	if old.HalfLife != p.HalfLife {
		s.fairshare.setHalfLife(now, p.HalfLife)
	}
	s.policy = p
	s.policy.Queues, s.policy.GoneQueues, s.policy.AccountShares, s.policy.UserShares = nil, nil, nil, nil

	recount := !slices.Equal(old.Limits, p.Limits) || !slices.Equal(old.Available, p.Available)
	s.noteCounted(old.Limits, old.Available, -1)
	s.noteCounted(p.Limits, p.Available, +1)
	for _, settings := range p.Queues {
		recount = s.setQueue(settings) || recount
	}
	for _, name := range p.GoneQueues {
		s.removeQueue(name)
	}
	s.counted = slices.Sorted(maps.Keys(s.limitsOnResource))
	payersChanged := s.setShares(p.AccountShares, p.UserShares)
	if !p.Enabled {
		s.dropPromises(func(*entry) bool { return true })
	}

	refile := old.Order != p.Order || payersChanged || redefines(old.Catalogue, p.Catalogue) || !slices.Equal(s.counted, counted)
	if recount || refile {
		s.recount()
	}
	if len(p.AccountShares) > 0 {
		s.rechargeReservations(now)
	}
	if payersChanged {
		s.rechargeRuns(now)
	}
	if refile {
		s.refile(now)
	}
	for name, shares := range p.AccountShares {
		if shares == 0 {
			s.fairshare.closeAccount(name)
		}
	}
	s.rerank(now)
	s.unsettle()
}

// redefines reports whether a resource has changed or gone.
func redefines(old, next selectspec.Catalogue) bool {
	return !slices.Equal(old, next) && slices.ContainsFunc(old, func(def selectspec.Definition) bool { return !slices.Contains(next, def) })
}

// setQueue reports whether running jobs must be counted anew.
func (s *Scheduler) setQueue(next Queue) (recount bool) {
	q := s.queue(next.Name)
	was := q.Queue
	if reflect.DeepEqual(was, next) {
		return false
	}
	q.Queue = next
	s.dropPromises(func(e *entry) bool { return e.lane.class.queue == q })
	s.noteCounted(was.Limits, was.Available, -1)
	s.noteCounted(next.Limits, next.Available, +1)
	if !slices.Equal(was.Hosts, next.Hosts) || was.OwnedHosts != next.OwnedHosts || was.WholeVnodes != next.WholeVnodes {
		s.hardwareChanged()
	}

	s.owners, s.preemptible = without(s.owners, q), without(s.preemptible, q)
	if next.OwnedHosts > 0 {
		s.owners = append(s.owners, q)
		slices.SortFunc(s.owners, func(a, b *queue) int { return strings.Compare(a.Name, b.Name) })
	} else {
		q.tenant = nil
	}
	if next.Preemptible != "" && q.running > 0 {
		s.preemptible = append(s.preemptible, q)
	}
	delete(s.queueOfReservation, was.Reservation)
	if next.Reservation != "" {
		s.queueOfReservation[next.Reservation] = q
	}
	q.reservation = s.reservation(next.Reservation)

	switch {
	case slices.Equal(was.Limits, next.Limits) && slices.Equal(was.Available, next.Available):
		return false
	case q.running > 0:
		return true
	}
	s.versions.limits++
	maps.DeleteFunc(s.counters, func(key counterKey, _ *counter) bool { return key.queue == q.Name })
	return false
}

func (s *Scheduler) removeQueue(name string) {
	q := s.queues[name]
	if q == nil {
		return
	}
	s.setQueue(Queue{Name: name})
	delete(s.queues, name)
	s.sweep()
	maps.DeleteFunc(s.domains, func(_ string, d *domain) bool { return d.queue == q })
}

// noteCounted adds some limits to the count of those on each resource, or takes them away.
func (s *Scheduler) noteCounted(limits Limits, stock selectspec.Resources, sign int) {
	for _, limit := range limits {
		tally(s.limitsOnResource, limit.Resource, sign)
	}
	for _, resource := range stock {
		tally(s.limitsOnResource, resource.Name, sign)
	}
}

// tally keeps no entry for a count of 0.
func tally(counts map[string]int, key string, by int) {
	counts[key] += by
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// setShares reports whether an account has come or gone that some job names.
func (s *Scheduler) setShares(accounts, users map[string]int64) (payersChanged bool) {
	set := func(table map[string]int64, name string, shares int64) {
		table[name] = shares
		if shares == 0 {
			delete(table, name)
		}
	}
	for name, shares := range accounts {
		_, defined := s.fairshare.accountShares[name]
		payersChanged = payersChanged || defined != (shares != 0) && s.jobsOfAccount[name] > 0
		set(s.fairshare.accountShares, name, shares)
	}
	for name, shares := range users {
		set(s.fairshare.userShares, name, shares)
	}
	return payersChanged
}

// countJobOf notes that a job that names an account has come or gone.
func (s *Scheduler) countJobOf(spec *job.Spec, sign int) {
	if spec.Account != "" {
		tally(s.jobsOfAccount, spec.Account, sign)
	}
}

// dropPromises cancels the bookings and pins of some jobs. The next pass makes those again that still hold.
func (s *Scheduler) dropPromises(of func(*entry) bool) {
	for _, b := range slices.Clone(s.bookings) {
		if of(b.entry) {
			s.unbook(b)
		}
	}
	for _, p := range slices.Clone(s.pins) {
		if of(p.entry) {
			s.unpin(p)
		}
	}
}

// findHost takes a name as people type it: in any case, and with or without its domain.
func (s *Scheduler) findHost(name string) *host {
	if h := s.hostNamed[name]; h != nil {
		return h
	}
	for _, h := range s.namesakes[hostname.Key(name)] {
		if hostname.Same(h.Name, name) {
			return h
		}
	}
	return nil
}
