package sched

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/kerf-hpc/kerf/internal/hostname"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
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
}

func (s *Scheduler) queue(name string) *queue {
	q := s.queues[name]
	if q == nil {
		q = &queue{Queue: Queue{Name: name}}
		s.queues[name] = q
	}
	return q
}

// Configure replaces the settings. It redoes only what depends on those that differ.
func (s *Scheduler) Configure(now int64, p Policy) {
	old, counted := s.policy, countedResources(p)
	if old.HalfLife != p.HalfLife {
		s.fairshare.setHalfLife(now, p.HalfLife)
	}
	sameAccounts := maps.EqualFunc(old.AccountShares, p.AccountShares, func(int64, int64) bool { return true })
	refile := old.Order != p.Order || !sameAccounts || !slices.Equal(s.counted, counted) || !slices.Equal(old.Catalogue, p.Catalogue)
	recount := refile || !reflect.DeepEqual(old.Limits, p.Limits) || !slices.Equal(old.Available, p.Available)
	s.policy, s.counted = p, counted
	s.fairshare.accountShares, s.fairshare.userShares = p.AccountShares, p.UserShares

	settings := map[string]Queue{}
	for _, q := range p.Queues {
		settings[s.queue(q.Name).Name] = q
	}
	for name, q := range s.queues {
		next := settings[name]
		next.Name = name
		if reflect.DeepEqual(q.Queue, next) {
			continue
		}
		recount = recount || !reflect.DeepEqual(q.Limits, next.Limits) || !slices.Equal(q.Available, next.Available)
		if !slices.Equal(q.Hosts, next.Hosts) || q.OwnedHosts != next.OwnedHosts || q.WholeVnodes != next.WholeVnodes {
			s.hardwareChanged()
		}
		q.Queue = next
		s.dropPromises(func(e *entry) bool { return e.lane.class.queue == q })
	}
	if !p.Enabled {
		s.dropPromises(func(*entry) bool { return true })
	}
	s.bindReservations()
	if recount {
		s.recount()
	}
	if !sameAccounts {
		s.recharge(now)
	}
	if refile {
		s.refile(now)
	}
	s.rerank(now)
	s.unsettle()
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

func countedResources(p Policy) []string {
	var names []string
	add := func(limits Limits, stock selectspec.Resources) {
		for _, limit := range limits {
			names = append(names, limit.Resource)
		}
		for _, resource := range stock {
			names = append(names, resource.Name)
		}
	}
	add(p.Limits, p.Available)
	for _, q := range p.Queues {
		add(q.Limits, q.Available)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Check reports settings that cannot work on these hosts. With no hosts it has nothing to judge by.
func Check(p Policy, hosts []Host) error {
	if len(hosts) == 0 {
		return nil
	}
	s := New()
	s.Configure(0, p)
	for _, spec := range hosts {
		s.SetHost(0, spec)
		h := s.hostNamed[spec.Name]
		for _, d := range []dimension{cpus, mem} {
			each := *h.reserve.of(d)
			if total := mulDiv(each, h.total.gpus, 1); total > *h.total.of(d) {
				return fmt.Errorf("reserve_per_gpu.%s of %s for each of %s's %d GPUs is %s, and it has %s; the most is %s",
					d, d.show(each), h.Name, h.total.gpus, d.show(total), d.show(*h.total.of(d)), d.show(*h.total.of(d)/h.total.gpus))
			}
		}
	}
	for _, q := range p.Queues {
		unknown := slices.DeleteFunc(slices.Clone(q.Hosts), func(name string) bool { return s.findHost(name) != nil })
		if len(unknown) > 0 {
			return fmt.Errorf("queue %s names %d hosts, of which %d unknown: %s; pbsnodes -a lists those that have joined",
				q.Name, len(q.Hosts), len(unknown), vnode.CompressNames(unknown))
		}
	}
	s.prepare()
	return s.checkOwners()
}

// findHost takes a name as people type it: in any case, and with or without its domain.
func (s *Scheduler) findHost(name string) *host {
	if h := s.hostNamed[name]; h != nil {
		return h
	}
	for _, h := range s.hosts {
		if hostname.Same(h.Name, name) {
			return h
		}
	}
	return nil
}
