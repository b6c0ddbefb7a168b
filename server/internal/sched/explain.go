package sched

import (
	"fmt"
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
)

// Explain says why a waiting job does not start, host by host. It reports false for a job that is not waiting.
func (s *Scheduler) Explain(now int64, id job.ID) (Explanation, bool) {
	s.prepare()
	first := s.find(id)
	if first == nil {
		return Explanation{}, false
	}
	x := Explanation{Summary: s.summary(now, first), Start: s.promisedStart(now, first)}
	var trials []*trial
	for _, e := range first.choices() {
		t := s.trialOf(now, e, s.countersOf(e.lane), s.rankOf(e))
		t.borrowing, t.evicting, trials = t.class.mayBorrow(), s.mayEvict(t.class), append(trials, t)
		if p := s.pinOf(e); p != nil {
			t.ignored = &p.holder
		}
	}
	position := map[string]int{}
	for _, h := range s.hosts {
		usable := slices.IndexFunc(trials, func(t *trial) bool { return t.class.uses(h.number) })
		why := trials[max(usable, 0)].verdict(h)
		if _, seen := position[why]; !seen {
			position[why], x.Hosts = len(x.Hosts), append(x.Hosts, HostReason{Reason: why})
		}
		x.Hosts[position[why]].Names = append(x.Hosts[position[why]].Names, h.Name)
	}
	if x.Start == 0 && bookingOf(first) == nil {
		x.Start = s.roughStart(now, first)
		x.Rough = x.Start != 0
	}
	return x, true
}

// verdict says what a host has for the job: room for some chunks, or else why none.
func (t *trial) verdict(h *host) (why string) {
	var chunks int64
	terms := t.class.terms
	easiest := &terms[len(terms)-1] // of those that may use the host, if any may
	for i := range terms {
		chunk := &terms[i]
		if !chunk.domain.has(h.number) {
			continue
		}
		easiest = chunk
		r := t.room(h)
		if capacity := t.capacity(&r, chunk); capacity > chunks && t.shortfall(h, chunk) == "" {
			chunks = capacity
		}
	}
	if chunks == 0 {
		return t.shortfall(h, easiest)
	}
	if why = "has room"; t.class.chunks > 1 {
		why = fmt.Sprintf("room for %d of %d chunks", chunks, t.class.chunks)
	}
	gentle := *t
	if gentle.evicting = false; t.evicting && !gentle.takesAChunk(h) {
		why += " once preemptible jobs have left"
	}
	return why
}
