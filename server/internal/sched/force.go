package sched

import (
	"errors"
	"fmt"
	"strings"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/vnode"
)

// Forcing is an order to start a job out of turn.
type Forcing struct {
	Job        job.ID
	Where      []string // the only hosts or vnodes to use, if any
	PastLimits bool
}

// Force starts a waiting job now, whatever the bookings and reservations, and applies that like a pass.
func (s *Scheduler) Force(now int64, order Forcing) (Plan, error) {
	s.prepare()
	id, first := order.Job, s.find(order.Job)
	if first == nil {
		return nil, errors.New("the job is not waiting to run")
	}
	if id.Index == job.WholeArray {
		id = first.nextID()
	}
	only, err := s.named(order.Where)
	if err != nil {
		return nil, err
	}
	var overLimit error
	for _, e := range first.choices() {
		var counters []*counter
		if !order.PastLimits {
			counters = s.countersOf(e.lane)
		}
		if c := full(counters, e.spec, now, e.walltime); c != nil {
			overLimit = fmt.Errorf("%s; only a manager's qrun passes a limit", s.describeLimit(c, e.spec, c.room(now, now, now+e.walltime)))
			continue
		}
		if placement := s.forcedRoom(now, e, counters, only); placement != nil {
			start := &Start{Job: id, Choice: int(e.choice), Placement: placement}
			if e.spec.Resources.Has("min_walltime") {
				start.Walltime = e.walltime
			}
			plan := Plan{{Start: start}}
			s.Replay(now, plan)
			return plan, nil
		}
	}
	switch {
	case overLimit != nil:
		return nil, overLimit
	case only != nil:
		return nil, fmt.Errorf("it does not fit in what is free of %s", strings.Join(order.Where, ", "))
	}
	return nil, errors.New("it " + s.wantOfRoom(now, first, top))
}

// forcedRoom takes what a reservation holds, and has no job on, only if there is no other room.
func (s *Scheduler) forcedRoom(now int64, e *entry, counters []*counter, only map[string]bool) vnode.Placement {
	for _, bare := range [...]bool{false, true} {
		t := s.trialOf(now, e, counters, top)
		t.bare, t.only = bare, only
		if seats := t.find(); seats != nil {
			return t.carve(seats)
		}
	}
	return nil
}

// find returns the first choice of a waiting job, or of the array that an element still waits in.
func (s *Scheduler) find(id job.ID) *entry {
	if e := s.waiting[id]; e != nil || !id.IsSubjob() {
		return e
	}
	if array := s.waiting[id.Parent()]; array != nil && array.more.pending.Has(id.Index) {
		return array
	}
	return nil
}

// named returns the vnodes that a list of hosts and vnodes stands for, or nil if it is empty.
func (s *Scheduler) named(names []string) (map[string]bool, error) {
	if len(names) == 0 {
		return nil, nil
	}
	vnodes := map[string]bool{}
	for _, name := range names {
		hostName, _, isVnode := strings.Cut(name, "[")
		h, known := s.findHost(hostName), false
		for v := 0; h != nil && v < len(h.Vnodes); v++ {
			if !isVnode || strings.EqualFold(h.Vnodes[v].Name, name) {
				vnodes[h.Vnodes[v].Name], known = true, true
			}
		}
		if !known {
			return nil, fmt.Errorf("there is no host or vnode %+.60q", name)
		}
	}
	return vnodes, nil
}
