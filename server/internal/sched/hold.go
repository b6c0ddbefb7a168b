package sched

import (
	"slices"
	"sort"

	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

const (
	// endless is the time that a job with no walltime is taken to run: far longer than any walltime.
	endless = 1 << 40
	// never is after every hold.
	never = 1 << 60
)

// hold is what one holder has of one host from one moment up to another.
type hold struct {
	from, to int64
	total    amount
	asked    amount // less than total if the job keeps more from others than it uses
	parts    []part
	custom   selectspec.Resources
	by       *holder
}

type part struct {
	vnode int
	amount
}

// holder is a run, a suspended run's return, a booking, a pin or a reservation.
type holder struct {
	hosts []*host
	queue *queue // nil for a reservation
	// rank is that of a booking or a return. Jobs of a better rank take no notice of the holds.
	rank     rank
	yields   bool
	usesGPUs bool
	borrows  bool // it lies in cores or memory that are kept for GPUs

	run         *run // if it is running
	returning   *run
	booking     *booking
	pin         *pin
	reservation *reservation
}

// inside returns the reservation that the holder takes its room from, if that has not ended.
func (by *holder) inside(now int64) *reservation {
	if by.queue == nil || by.queue.reservation == nil || by.queue.reservation.End <= now {
		return nil
	}
	return by.queue.reservation
}

// footprint is what a placement takes of one host.
type footprint struct {
	host *host
	hold
}

// footprints adds up a placement by host, widened to whole vnodes or hosts if the job excludes others.
func (s *Scheduler) footprints(placement vnode.Placement, terms selectspec.Select, sharing selectspec.Sharing) []footprint {
	var prints []footprint
	position := map[string]int{}
	for _, chunk := range placement {
		i := len(prints) - 1
		if i < 0 || prints[i].host.Name != chunk.Host {
			h := s.hostNamed[chunk.Host]
			if h == nil {
				continue
			}
			var seen bool
			if i, seen = position[chunk.Host]; !seen {
				i, position[chunk.Host] = len(prints), len(prints)
				prints = append(prints, footprint{host: h})
			}
		}
		f := &prints[i]
		for _, slice := range chunk.Slices {
			f.add(slice.Vnode, amount{int64(slice.GPUs), int64(slice.CPUs), slice.Mem})
		}
		if chunk.Term < len(terms) {
			f.addCustom(s.policy.Catalogue, terms[chunk.Term].Resources)
		}
	}
	for i := range prints {
		prints[i].widen(sharing)
	}
	return prints
}

func (f *footprint) add(vnode int, some amount) {
	if vnode >= len(f.host.size) {
		return
	}
	f.total = f.total.plus(some)
	for i := range f.parts {
		if f.parts[i].vnode == vnode {
			f.parts[i].amount = f.parts[i].plus(some)
			return
		}
	}
	f.parts = append(f.parts, part{vnode, some})
}

func (f *footprint) addCustom(known selectspec.Catalogue, resources selectspec.Resources) {
	for _, r := range resources {
		if isCustomAmount(known, r.Name) {
			r.Value.N += f.custom.N(r.Name)
			f.custom = f.custom.With(r.Name, r.Value)
		}
	}
}

func isCustomAmount(known selectspec.Catalogue, name string) bool {
	if name == "ncpus" || name == "ngpus" || name == "mem" {
		return false
	}
	return slices.ContainsFunc(known, func(def selectspec.Definition) bool { return def.Name == name && def.Consumable })
}

func (f *footprint) widen(sharing selectspec.Sharing) {
	f.asked = f.total
	if sharing != selectspec.Excl && sharing != selectspec.ExclHost {
		return
	}
	touched := f.parts
	f.parts, f.total = nil, amount{}
	for v, size := range f.host.size {
		if sharing == selectspec.ExclHost || slices.ContainsFunc(touched, func(p part) bool { return p.vnode == v }) {
			f.add(v, size)
		}
	}
}

// only returns the footprint cut down to at most so much of each vnode.
func (f footprint) only(mask amount) footprint {
	cut := footprint{f.host, hold{asked: f.asked.atMost(mask)}}
	for _, p := range f.parts {
		cut.add(p.vnode, p.atMost(mask))
	}
	return cut
}

// occupy puts a holder's holds on the hosts.
func (s *Scheduler) occupy(by *holder, prints []footprint, from, to int64) {
	for _, f := range prints {
		h, k := f.host, f.hold
		k.from, k.to, k.by = from, to, by
		by.hosts = append(by.hosts, h)
		if by.run == nil {
			h.plans = append(h.plans, k)
			continue
		}
		if t := tenantOf(by.queue, h); t != nil && !h.keptBy(t, to) {
			s.addGain(h) // the tenant's other jobs may now use the host for as long without prolonging a claim
			s.settled = false
		}
		h.runs = slices.Insert(h.runs, sort.Search(len(h.runs), func(i int) bool { return h.runs[i].to > to }), k)
		h.adjustFree(&k, amount.minus)
		s.index.update(h)
	}
	s.versions.holds++
}

// vacate takes a holder's holds away, and notes who may profit.
func (s *Scheduler) vacate(by *holder) {
	for _, h := range by.hosts {
		list := &h.plans
		if by.run != nil {
			list = &h.runs
		}
		i := slices.IndexFunc(*list, func(k hold) bool { return k.by == by })
		if i < 0 {
			continue
		}
		k := (*list)[i]
		*list = slices.Delete(*list, i, i+1)
		if by.run != nil {
			h.adjustFree(&k, amount.plus)
			s.index.update(h)
		}
		s.noteGain(h, by)
	}
	by.hosts = nil
	s.versions.holds++
}

func (s *Scheduler) noteGain(h *host, from *holder) {
	for i := range h.plans {
		if b := h.plans[i].by.booking; b != nil && (!from.yields || from.rank.above(&b.rank)) {
			b.gained = true
		}
	}
	if t := tenantOf(from.queue, h); t != nil && (from.run == nil || !h.keptBy(t, from.run.end())) {
		s.versions.claims++
	}
	if s.walk == nil || !from.yields || from.rank.above(&s.walk.at) {
		s.settled = false
	}
	s.addGain(h)
	s.versions.gains++
}

func (s *Scheduler) addGain(h *host) {
	if len(s.gains) > len(s.hosts)/8+64 {
		s.versions.misses++ // trying every class again is cheaper than trying each on so many hosts
		s.gains = s.gains[:0]
	}
	s.gains = append(s.gains, h)
}
