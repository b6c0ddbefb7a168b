package sched

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/hostname"
	"github.com/kerf-hpc/kerf/internal/job"
)

type host struct {
	Host
	number   int32    // its place in Scheduler.hosts
	size     []amount // of each vnode
	total    amount
	working  amount // of the vnodes in service
	smallest amount // the least of each resource on any vnode
	biggest  amount // and the most
	reserve  amount // for each GPU
	guests   *tenant

	runs  []hold   // by their end
	plans []hold   // all other holds
	free  []amount // of each vnode, beside the runs; nothing if it is out of service
	slot  slot     // its place in the index
}

func (h *host) out(vnode int) bool { return h.Out != nil && h.Out[vnode] != "" }
func (h *host) down() bool         { return h.working == amount{} }
func (h *host) hasGPUs() bool      { return h.total.gpus > 0 }
func (h *host) hasReserve() bool   { return h.hasGPUs() && h.reserve != amount{} }

// SetHost adds a host, or replaces what is known of one.
func (s *Scheduler) SetHost(now int64, spec Host) {
	h, known := s.hostNamed[spec.Name]
	if known && reflect.DeepEqual(h.Host, spec) {
		return
	}
	if !known {
		h = &host{}
		h.Name = spec.Name
		s.name(h)
		at, _ := slices.BinarySearchFunc(s.hosts, spec.Name, func(h *host, name string) int { return compareNames(h.Name, name) })
		s.hosts = slices.Insert(s.hosts, at, h)
	}
	recarved := !reflect.DeepEqual(h.Vnodes, spec.Vnodes)
	if recarved || h.Queue != spec.Queue || h.Reserve != spec.Reserve || h.Swap != spec.Swap || !slices.Equal(h.Resources, spec.Resources) {
		s.hardwareChanged()
	}
	s.dropPlansOn(h)
	h.Host = spec
	s.versions.outages++
	h.measure()
	if known && recarved {
		s.reseat(now, h)
	}
	s.index.update(h)
	s.unsettle()
}

// name lets a host be found by its name.
func (s *Scheduler) name(h *host) {
	key := hostname.Key(h.Name)
	s.hostNamed[h.Name], s.namesakes[key] = h, append(s.namesakes[key], h)
	slices.SortFunc(s.namesakes[key], func(a, b *host) int { return compareNames(a.Name, b.Name) })
}

// RemoveHost forgets a host. Its runs go on holding their other hosts until they are released.
func (s *Scheduler) RemoveHost(now int64, name string) {
	h := s.hostNamed[name]
	if h == nil {
		return
	}
	s.dropPlansOn(h)
	delete(s.hostNamed, name)
	key := hostname.Key(name)
	s.namesakes[key] = without(s.namesakes[key], h)
	if len(s.namesakes[key]) == 0 {
		delete(s.namesakes, key)
	}
	s.versions.outages++
	s.hosts = without(s.hosts, h)
	s.hardwareChanged()
	s.reseat(now, h)
	s.unsettle()
}

func (s *Scheduler) hardwareChanged() {
	s.versions.hardware++
	s.index.stale, s.pooled = true, false
}

func (s *Scheduler) dropPlansOn(h *host) {
	var promises []hold
	for _, k := range h.plans {
		if k.by.reservation == nil {
			promises = append(promises, k)
		}
	}
	for _, k := range promises {
		if k.by.booking != nil {
			s.unbook(k.by.booking)
		} else if k.by.pin != nil {
			s.unpin(k.by.pin)
		}
	}
}

// reseat makes the holds on a host anew, after its vnodes have changed.
func (s *Scheduler) reseat(now int64, h *host) {
	runs := map[job.ID]*run{}
	for _, k := range h.runs {
		runs[k.by.run.id] = k.by.run
	}
	h.runs, h.plans = nil, nil
	h.countFree()
	for _, id := range slices.SortedFunc(maps.Keys(runs), job.ID.Compare) {
		s.rehold(now, runs[id])
	}
	for _, r := range s.reservations {
		s.holdReservation(now, r)
	}
}

func (h *host) measure() {
	h.size, h.free = make([]amount, len(h.Vnodes)), make([]amount, len(h.Vnodes))
	h.total, h.working, h.smallest, h.biggest = amount{}, amount{}, everything, amount{}
	h.reserve = amount{cpus: h.Reserve.CPUs, mem: h.Reserve.Mem}
	for v, node := range h.Vnodes {
		h.size[v] = amount{cpus: int64(node.CPUs), mem: node.Mem}
		if node.GPU != nil {
			h.size[v].gpus = 1
		}
		h.total, h.smallest = h.total.plus(h.size[v]), h.smallest.atMost(h.size[v])
		h.biggest = h.biggest.atLeast(h.size[v])
		if !h.out(v) {
			h.working = h.working.plus(h.size[v])
		}
	}
	h.countFree()
}

func (h *host) countFree() {
	clear(h.free)
	for v := range h.free {
		if !h.out(v) {
			h.free[v] = h.size[v]
		}
	}
	for i := range h.runs {
		h.adjustFree(&h.runs[i], amount.minus)
	}
}

func (h *host) adjustFree(k *hold, by func(amount, amount) amount) {
	for _, p := range k.parts {
		if p.vnode < len(h.free) && !h.out(p.vnode) {
			h.free[p.vnode] = by(h.free[p.vnode], p.amount)
		}
	}
}

// prepare brings up to date what is derived from the whole set of hosts.
func (s *Scheduler) prepare() {
	if s.index.stale {
		s.largest = amount{}
		for i, h := range s.hosts {
			h.number = int32(i)
			s.largest = s.largest.atLeast(h.total)
		}
		s.index.rebuild(s.hosts)
	}
	if !s.pooled {
		s.formPools()
	}
}

// compareNames puts cn2 before cn10.
func compareNames(a, b string) int {
	stemA, stemB := strings.TrimRight(a, "0123456789"), strings.TrimRight(b, "0123456789")
	return cmp.Or(strings.Compare(stemA, stemB), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
