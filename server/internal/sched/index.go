package sched

import (
	"iter"
	"math/bits"
	"slices"
	"sort"
)

// index lists the hosts in the order in which placement prefers them: those without GPUs first, then by Priority,
// then the fullest, which keeps empty hosts whole.
type index struct {
	slots []slot
	ebbs  []ebb // by the hosts' numbers
	stale bool  // the hosts must be numbered anew
}

// ebb is when a host's runs leave 1, 2, 4 and 8 GPUs free. It spares a booking search from reading most hosts.
type ebb [4]int64

func ebbOf(h *host) (e ebb) {
	at, free, runs := int64(-never), h.slot.free.gpus, h.runs
	for i := range e {
		for ; free < 1<<i && len(runs) > 0 && h.hasGPUs(); runs = runs[1:] {
			at, free = runs[0].to, free+runs[0].total.gpus
		}
		if e[i] = at; free < 1<<i {
			e[i] = never
		}
	}
	return e
}

// of returns a moment before which so many GPUs, at least one, are not free.
func (e *ebb) of(gpus int64) int64 { return e[min(bits.Len64(uint64(gpus)), len(e))-1] }

type slot struct {
	free     amount
	priority int64
	number   int32
	hasGPUs  bool
}

func (a *slot) before(b *slot) bool {
	switch {
	case a.hasGPUs != b.hasGPUs:
		return b.hasGPUs
	case a.priority != b.priority:
		return a.priority > b.priority
	case a.free.gpus != b.free.gpus:
		return a.free.gpus < b.free.gpus
	case a.free.cpus != b.free.cpus:
		return a.free.cpus < b.free.cpus
	}
	return a.number < b.number
}

func compareSlots(a, b slot) int {
	switch {
	case a.number == b.number:
		return 0
	case a.before(&b):
		return -1
	}
	return 1
}

func slotOf(h *host) slot {
	s := slot{priority: h.Priority, number: h.number, hasGPUs: h.hasGPUs()}
	for _, free := range h.free {
		s.free = s.free.plus(free.atLeast(amount{}))
	}
	return s
}

func (x *index) rebuild(hosts []*host) {
	x.slots, x.ebbs, x.stale = x.slots[:0], x.ebbs[:0], false
	for _, h := range hosts {
		h.slot = slotOf(h)
		x.slots, x.ebbs = append(x.slots, h.slot), append(x.ebbs, ebbOf(h))
	}
	slices.SortFunc(x.slots, compareSlots)
}

// search returns the first position, from start on, that is not before key.
func (x *index) search(start int, key slot) int {
	rest := x.slots[start:]
	return start + sort.Search(len(rest), func(i int) bool { return !rest[i].before(&key) })
}

// update moves a host to where it now belongs.
func (x *index) update(h *host) {
	if x.stale {
		return
	}
	from := x.search(0, h.slot)
	h.slot = slotOf(h)
	to := x.search(0, h.slot)
	if to > from {
		to--
		copy(x.slots[from:to], x.slots[from+1:])
	} else {
		copy(x.slots[to+1:from+1], x.slots[to:])
	}
	x.slots[to], x.ebbs[h.number] = h.slot, ebbOf(h)
}

// having yields, in order, the hosts on which at least need is free. It jumps over those short of GPUs or cores.
func (x *index) having(need amount) iter.Seq[*slot] {
	return func(yield func(*slot) bool) {
		for i := 0; i < len(x.slots); {
			s := &x.slots[i]
			if s.free.gpus < need.gpus || s.free.cpus < need.cpus {
				next := amount{gpus: max(s.free.gpus, need.gpus), cpus: need.cpus}
				i = x.search(i+1, slot{free: next, priority: s.priority, hasGPUs: s.hasGPUs})
				continue
			}
			if i++; s.free.mem >= need.mem && !yield(s) {
				return
			}
		}
	}
}
