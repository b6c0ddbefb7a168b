package sched

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// survey caches what is known of a class's chances, since a listing asks about each of its jobs.
type survey struct {
	asItIs, ideally verdicts
	version         int64
	roomy           []*host // where a chunk's GPUs and cores are free
	best            amount  // the most GPUs free on a host, and the most cores on one that has enough GPUs
	impossible      string
	impossibleMem   int64
}

// Reason returns the comment of a waiting job, and when it is booked to start, or 0.
func (s *Scheduler) Reason(now int64, id job.ID) (comment string, estimatedStart int64) {
	s.prepare()
	first := s.find(id)
	if first == nil {
		return "", 0
	}
	return "Not Running: " + s.summary(now, first), s.promisedStart(now, first)
}

func (s *Scheduler) pinOf(e *entry) *pin {
	for i := 0; e.more != nil && e.more.pins > 0 && i < len(s.pins); i++ {
		if s.pins[i].entry.more == e.more {
			return s.pins[i]
		}
	}
	return nil
}

func (s *Scheduler) promisedStart(now int64, e *entry) int64 {
	if p := s.pinOf(e); p != nil {
		return max(now, p.deadline-cleanupTime)
	}
	if b := bookingOf(e); b != nil && b.from < endless {
		return max(now, b.from)
	}
	return 0
}

func (s *Scheduler) summary(now int64, first *entry) string {
	if p := s.pinOf(first); p != nil {
		return fmt.Sprintf("waits for %s to give way", plural(int64(len(p.victims)), "job"))
	}
	text, choices := "", first.choices()
	for i, e := range choices {
		if i > 0 {
			text += "; "
		}
		if len(choices) > 1 {
			text += "in " + e.lane.class.queue.Name + ", "
		}
		at := s.rankOf(e)
		if gate := s.gate(now, e, s.countersOf(e.lane), at); gate != "" {
			text += gate
		} else {
			text += s.wantOfRoom(now, e, at)
		}
	}
	return text
}

// gate returns what stops a job whatever the hosts have free, or "".
func (s *Scheduler) gate(now int64, e *entry, counters []*counter, at rank) string {
	q := e.lane.class.queue
	switch r := q.reservation; {
	case !s.policy.Enabled:
		return "scheduling is turned off on the server"
	case r == nil && q.Reservation != "":
		return "reservation " + q.Reservation + " holds no room"
	case r != nil && now < r.Start:
		return fmt.Sprintf("reservation %s begins in %s", r.ID, selectspec.Duration(r.Start-now))
	case r != nil && !e.lane.class.openEnded && now+e.walltime > r.End:
		return fmt.Sprintf("its walltime is longer than the %s left of reservation %s", selectspec.Duration(max(0, r.End-now)), r.ID)
	case !q.Started:
		return "queue " + q.Name + " is not started"
	case s.atMaxRunning(e):
		return fmt.Sprintf("the array is at its limit of %d running elements", e.spec.MaxRunning)
	}
	if c := s.limiting(now, counters, e, &at); c != nil {
		return s.describeLimit(c, e.spec)
	}
	return ""
}

// wantOfRoom says in one line what the hosts lack for a job.
func (s *Scheduler) wantOfRoom(now int64, e *entry, at rank) string {
	c := e.lane.class
	t := s.trial(now, c, e.demand, at)
	t.borrowing = c.mayBorrow()
	v := t.survey()
	switch {
	case len(s.hosts) == 0:
		return "needs a host, and none has joined the cluster"
	case !s.possible(c, e.demand, true):
		if v.impossible == "" || v.impossibleMem != e.mem {
			v.impossible, v.impossibleMem = s.impossible(c, e.demand).Error(), e.mem
		}
		return "can never run as things are: " + v.impossible
	case !s.possible(c, e.demand, false):
		return "needs hosts that are offline or down"
	case c.queue.tenant != nil && t.claimsLeft(c.queue.tenant) < 1:
		return fmt.Sprintf("needs more room than is left on the %s that its queue owns", plural(c.queue.OwnedHosts, "host"))
	}
	chunk := &c.terms[0]
	each := t.least(chunk)
	var physical, mostMem int64
	for _, h := range v.roomy {
		need := t.need(chunk, h)
		n := h.slot.free.holds(need)
		if c.place.Arrangement == selectspec.Scatter {
			n = min(n, 1)
		}
		if physical, mostMem, each.mem = physical+n, max(mostMem, h.slot.free.mem), need.mem; physical >= chunk.count {
			return t.describeObstacle(v.roomy)
		}
	}
	short, free := mem, mostMem
	switch {
	case physical > 0:
		return fmt.Sprintf("needs %d chunks of %s; there is room for %d", chunk.count, describeAmount(t.least(chunk)), physical)
	case v.best.gpus < each.gpus:
		short, free = gpus, v.best.gpus
	case v.best.cpus < each.cpus:
		short, free = cpus, v.best.cpus
	}
	wanted := short.count(*each.of(short))
	if short != gpus && each.gpus > 0 {
		wanted += " beside " + gpus.count(each.gpus)
	}
	if labels := chunk.domain.describe(); labels != "" {
		wanted += " with " + labels
	}
	return fmt.Sprintf("needs %s on one host; the best has %s free", wanted, short.show(free))
}

func (t *trial) survey() *survey {
	v, chunk := &t.class.survey, &t.class.terms[0]
	if v.version == t.s.versions.holds {
		return v
	}
	v.version, v.roomy, v.best, v.impossible = t.s.versions.holds, nil, amount{}, ""
	for i := range t.s.index.slots {
		slot := &t.s.index.slots[i]
		if !chunk.domain.has(slot.number) {
			continue
		}
		h, free := t.s.hosts[slot.number], slot.free
		if chunk.domain.usable != nil {
			free, _ = available(&room{host: h, free: h.free}, chunk)
		}
		if v.best.gpus = max(v.best.gpus, free.gpus); free.gpus >= chunk.each.gpus {
			if v.best.cpus = max(v.best.cpus, free.cpus); free.cpus >= chunk.each.cpus {
				v.roomy = append(v.roomy, h)
			}
		}
	}
	return v
}

// describeObstacle is for a job whose resources are idle, and yet not open to it. It gives the first host's reason.
func (t *trial) describeObstacle(roomy []*host) string {
	chunk := &t.class.terms[0]
	for _, h := range roomy[:min(len(roomy), manyHosts)] {
		if !h.slot.free.covers(t.need(chunk, h)) {
			continue
		}
		if why := t.shortfall(h, chunk); why != "" {
			return fmt.Sprintf("cannot have what is idle (%s: %s)", h.Name, why)
		}
	}
	switch c := t.class; {
	case c.chunks == 1:
		return "is next to be considered"
	case c.place.Arrangement == selectspec.Pack:
		return fmt.Sprintf("needs all its %d chunks on one host", c.chunks)
	case c.place.Group != "":
		return fmt.Sprintf("needs all its %d chunks on hosts with the same %s", c.chunks, c.place.Group)
	case c.queue.OwnedHosts > 0:
		return fmt.Sprintf("needs more room than is left on the %s that its queue owns", plural(c.queue.OwnedHosts, "host"))
	}
	return fmt.Sprintf("needs room for %d chunks at once and for its whole walltime", t.class.chunks)
}

// shortfall says why a host takes no chunk of a term, or "" if it takes one.
// It looks for the cause in ever stricter views: the hardware, the running jobs, then rules and promises.
func (t *trial) shortfall(h *host, chunk *term) string {
	if !chunk.domain.has(h.number) {
		return chunk.domain.mismatch(h)
	}
	need := t.need(chunk, h)
	if r := t.room(h); t.capacity(&r, chunk) > 0 {
		if tenant := r.tenant; tenant != nil && t.claimsLeft(tenant) < 1 {
			return describeAllowance(tenant)
		}
		return ""
	}
	size, _ := available(&room{host: h, free: h.size}, chunk)
	if why := lacks(size, t.least(chunk), "in all"); why != "" {
		return why
	}
	out := ""
	if i := slices.IndexFunc(h.Out, func(why string) bool { return why != "" }); i >= 0 && !t.ideal {
		if out = h.Out[i]; h.down() {
			return out
		}
		out = fmt.Sprintf(" (%s is %s)", h.Vnodes[i].Name, out)
	}
	bare := *t
	bare.bare = true
	if why := bare.busy(h, chunk, need); why != "" {
		return why + out
	}
	return t.promised(h)
}

func lacks(have, need amount, state string) string {
	for _, d := range dimensions {
		if *have.of(d) < *need.of(d) {
			return fmt.Sprintf("%s: %s %s, %s needed", d, d.show(max(0, *have.of(d))), state, d.show(*need.of(d)))
		}
	}
	return ""
}

func describeAllowance(t *tenant) string {
	if t.owner == nil {
		return "kept clear for the pool's owners"
	}
	return fmt.Sprintf("the queue is using the %s that it owns", plural(t.owner.OwnedHosts, "host"))
}

// busy says how running jobs and standing rules keep a chunk off a host.
func (t *trial) busy(h *host, chunk *term, need amount) string {
	c := t.class
	if c.queue.Reservation != "" && !slices.ContainsFunc(h.plans, func(k hold) bool {
		return k.by.reservation != nil && k.by.reservation == c.queue.reservation
	}) {
		return "not in the reservation"
	}
	if within := c.queue.reservation; within != nil && t.from < never && (t.from < within.Start || t.to > within.End) {
		return "in the reservation, but not for the job's whole time"
	}
	r := t.room(h)
	if t.capacity(&r, chunk) > 0 {
		return ""
	}
	total, vnodes := available(&r, chunk)
	if idle, _ := available(&room{host: h, free: h.free}, chunk); t.from == t.now && !idle.atLeast(total).covers(need) {
		if total.gpus > idle.gpus || total.cpus > idle.cpus {
			return lacks(total, need, "free or preemptible")
		}
		return lacks(idle, need, "free")
	}
	for i, each := range chunk.custom {
		if name := c.custom[i]; r.custom[i] < each {
			return fmt.Sprintf("%s: %s free, %s needed", name, t.s.showResource(name, max(0, r.custom[i])), t.s.showResource(name, each))
		}
	}
	switch {
	case r.rival != nil && r.rival.owner != nil:
		return "in use by its owner, queue " + r.rival.owner.Name
	case r.rival != nil:
		return "in use by guests that cannot be preempted"
	case !r.quota.covers(need):
		return lacks(r.quota, need, "left of the queue's max_per_host")
	case !r.shared.covers(need):
		return lacks(r.shared, need, "free beside what is kept for GPU jobs")
	case c.queue.Reservation != "":
		return cmp.Or(lacks(total, need, "free in the reservation"), "the reservation has too few whole vnodes free")
	case c.place.Sharing == selectspec.ExclHost || t.fillsHosts(h):
		return "partly taken, and the job needs whole hosts"
	}
	return fmt.Sprintf("only %s untouched, and the job shares none", plural(vnodes, "vnode"))
}

// promised names the first promise that the job would break on a host.
func (t *trial) promised(h *host) string {
	var first *hold
	for i := range h.plans {
		if k := &h.plans[i]; k.from < t.to && k.to > t.from && t.heeds(k.by) && (first == nil || k.from < first.from) {
			first = k
		}
	}
	if first == nil {
		return "taken"
	}
	switch by, when := first.by, describeTime(t.now, first.from); {
	case by.booking != nil:
		return fmt.Sprintf("booked for job %s %s", by.booking.entry.id, when)
	case by.pin != nil:
		return fmt.Sprintf("being cleared for job %s", by.pin.entry.id)
	case by.returning != nil:
		return fmt.Sprintf("kept for suspended job %s %s", by.returning.id, when)
	case by.reservation.Maintenance:
		return fmt.Sprintf("under maintenance %s %s", by.reservation.ID, when)
	default:
		return fmt.Sprintf("reserved by %s %s", by.reservation.ID, when)
	}
}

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
		t := s.trial(now, e.lane.class, e.demand, s.rankOf(e))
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
	for i := range t.class.terms {
		chunk := &t.class.terms[i]
		if short := t.shortfall(h, chunk); short != "" {
			why = short // the last term is the easiest
			continue
		}
		r := t.room(h)
		chunks = max(chunks, t.capacity(&r, chunk))
	}
	if chunks == 0 {
		return why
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

// roughStart adds, to the first time at which the job fits, the time that its hosts need for the work ranked ahead.
func (s *Scheduler) roughStart(now int64, e *entry) int64 {
	c, at := e.lane.class, s.rankOf(e)
	t := s.trial(now, c, e.demand, at)
	if !s.policy.Enabled || !c.queue.Started || t.earliest(never) == nil {
		return 0
	}
	start := t.from
	if limit := s.limiting(now, s.countersOf(e.lane), e, &at); limit != nil {
		frees := counter{max: limit.max, used: limit.used, charges: limit.charges, kept: limit.need(e.spec)}
		if limit.keptIn == s.versions.walks && limit.keptFor.above(&at) {
			frees.kept = max(frees.kept, limit.kept)
		}
		if frees.foresee(); frees.outlook.spare < 0 {
			return 0
		}
		start = max(start, frees.outlook.at)
	}
	if s.atMaxRunning(e) {
		firstEnd := int64(never)
		for id, r := range s.runs {
			if id.Seq == e.id.Seq {
				firstEnd = min(firstEnd, r.end())
			}
		}
		start = max(start, firstEnd)
	}
	var capacity amount
	for _, h := range c.terms[0].domain.hosts {
		capacity = capacity.plus(h.working)
	}
	var work int64
	for _, l := range s.lanes {
		if l.class.district == c.district {
			work = min(work+s.workAbove(l.root, &at, capacity), unlimited)
		}
	}
	if start += work / wholeHost; start >= endless {
		return 0
	}
	return start
}

// workAbove adds up the unbooked jobs of a tree that outrank one, in seconds of so much of capacity.
func (s *Scheduler) workAbove(e *entry, at *rank, capacity amount) int64 {
	if e == nil {
		return 0
	}
	work := s.workAbove(e.left, at, capacity)
	if own := s.rankOf(e); !own.above(at) {
		return work
	}
	count := int64(1)
	if e.id.Index == job.WholeArray {
		count = int64(e.more.pending.Len())
	}
	if bookingOf(e) != nil {
		count--
	}
	size := (&trial{class: e.lane.class, demand: e.demand}).totalAsked()
	own := mulDiv(dominantShare(size, capacity)*count, e.walltime, 1)
	return min(work+own+s.workAbove(e.right, at, capacity), unlimited)
}

// WouldStart reports whether a job would start at once, evicting nobody, if it took the place of the one of its ID.
func (s *Scheduler) WouldStart(now int64, j Job) bool {
	s.prepare()
	for i, e := range newEntries(j) {
		c, share := s.classFor(j.Choices[i]), s.fairshare.shareOf(now, e.spec.User, e.spec.Account)
		e.lane, e.key = &lane{laneKey: laneKey{class: c, share: share}}, s.keyOf(e, c, share)
		at := s.rankIn(e.lane, e.position())
		if l := s.lineOf[lineKey{share, c.district}]; l == nil {
			at = s.seniorRank(e, c.queue, share.factor, 0)
		} else if l.senior == nil || l.senior.id == e.id || !s.overdue(l.senior) && compareEntries(e, l.senior) < 0 {
			at = s.seniorRank(e, c.queue, share.factor, l.served)
		}
		t := s.trial(now, c, e.demand, at)
		if old := s.waiting[j.ID]; old != nil && bookingOf(old) != nil {
			t.ignored = &bookingOf(old).holder
		}
		if s.gate(now, e, s.countersFor(c.queue, e.spec), at) == "" && t.find() != nil {
			return true
		}
	}
	return false
}

// Blocked reports whether some waiting job would start on a running job's GPUs if that ended now.
func (s *Scheduler) Blocked(now int64, id job.ID) bool {
	s.prepare()
	r := s.runs[id]
	if r == nil {
		return false
	}
	for _, c := range s.classes {
		if !c.usesGPUs() {
			continue
		}
		var failed []miss
		for _, l := range c.lanes {
			for e := l.first; e != nil; {
				at := s.rankOf(e)
				hopeless := func(d demand) bool {
					return slices.ContainsFunc(failed, func(m miss) bool { return d.covers(m.demand) && !at.above(&m.below) })
				}
				if s.gate(now, e, s.countersOf(l), at) != "" {
					break
				}
				if !hopeless(e.demand) {
					if s.trial(now, c, e.demand, at).fitsInPlaceOf(r) {
						return true
					}
					failed = append(failed, miss{e.demand, at})
				}
				e = next(l.root, e, hopeless)
			}
		}
	}
	return false
}

func (t *trial) fitsInPlaceOf(r *run) bool {
	among := slices.Clone(r.hosts)
	if !t.class.oneHost() {
		for h := range t.candidates(t.leastOfAll()) {
			if !slices.Contains(r.hosts, h) {
				among = append(among, h)
			}
		}
	}
	if t.find() != nil {
		return false
	}
	t.among, t.ignored = among, &r.holder
	return len(among) > 0 && t.find() != nil
}
