package sched

import (
	"errors"
	"fmt"
	"strings"

	"github.com/kerf-hpc/kerf/internal/job"
)

// Force starts a waiting job now, whatever the limits, bookings and reservations, and applies that like a pass.
// If where names hosts or vnodes, it uses only those.
func (s *Scheduler) Force(now int64, id job.ID, where []string) (Plan, error) {
	s.prepare()
	first := s.find(id)
	if first == nil {
		return nil, errors.New("the job is not waiting to run")
	}
	if id.Index == job.WholeArray {
		id = first.nextID()
	}
	only, err := s.named(where)
	if err != nil {
		return nil, err
	}
	for _, e := range first.choices() {
		t := s.trial(now, e.lane.class, e.demand, top)
		t.bare, t.only = true, only
		if seats := t.find(); seats != nil {
			start := &Start{Job: id, Choice: int(e.choice), Placement: t.carve(seats)}
			if e.spec.Resources.Has("min_walltime") {
				start.Walltime = e.walltime
			}
			plan := Plan{{Start: start}}
			s.Replay(now, plan)
			return plan, nil
		}
	}
	if only != nil {
		return nil, fmt.Errorf("it does not fit in what is free of %s", strings.Join(where, ", "))
	}
	return nil, errors.New("it " + s.wantOfRoom(now, first, top))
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
