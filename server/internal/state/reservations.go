package state

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
	"github.com/kerf-hpc/kerf/server/internal/sched"
	"github.com/kerf-hpc/kerf/vnode"
)

// Reservation holds resources for a time. Jobs enter it through the queue that has its ID as name.
type Reservation struct {
	ID          string          `cbor:"1,keyasint,omitempty"` // R5, or M5 for maintenance
	Seq         uint64          `cbor:"2,keyasint,omitempty"`
	Name        string          `cbor:"3,keyasint,omitempty"`
	Spec        *job.Spec       `cbor:"4,keyasint,omitempty"`
	Created     int64           `cbor:"5,keyasint,omitempty"`
	Start       int64           `cbor:"6,keyasint,omitempty"`
	End         int64           `cbor:"7,keyasint,omitempty"`
	Placement   vnode.Placement `cbor:"8,keyasint,omitempty"`
	Maintenance bool            `cbor:"9,keyasint,omitempty"`
	Closed      bool            `cbor:"10,keyasint,omitempty"` // it goes once its last job has ended
	// Counted says that limits, budgets, fairshare and reports count it in place of its jobs.
	// It is false for an operator's that names no account, whose jobs pay for themselves.
	Counted      bool  `cbor:"11,keyasint,omitempty" since:"2"`
	Begun        bool  `cbor:"12,keyasint,omitempty" since:"2"`
	ChargedUntil int64 `cbor:"13,keyasint,omitempty" since:"2"` // set when it is closed
}

func (r *Reservation) scheduled() sched.Reservation {
	return sched.Reservation{
		ID: r.ID, Start: r.Start, End: r.End, Spec: r.Spec, Placement: r.Placement, Maintenance: r.Maintenance,
		Counted: r.counts(), Begun: r.Begun, Closed: r.Closed,
	}
}

func (r *Reservation) counts() bool { return r != nil && r.Counted && !r.Closed }

// coresFor returns the cores that go with so many of a reservation's GPUs, or 0 if it has each GPU's own.
func (r *Reservation) coresFor(gpus int64) (cores int64) {
	if r == nil || r.Spec.Place.Sharing >= selectspec.Excl {
		return 0
	}
	for _, term := range r.Spec.Select {
		if has := term.Resources.N("ngpus"); has > 0 && !term.FollowsGPUs() {
			share := max(1, term.Resources.N("ncpus")*gpus/has)
			cores = min(cmp.Or(cores, share), share)
		}
	}
	return cores
}

// asJob returns a reservation as limits, budgets and the accounting log take it: a job that runs for all its time.
func (r *Reservation) asJob() *job.Job {
	return &job.Job{
		ID: job.ID{Seq: r.Seq, Index: job.Single}, Name: r.Name, Queue: r.ID, Spec: r.Spec, State: job.Running, Created: r.Created,
		Run: &job.Run{Started: r.Start, Walltime: r.End - r.Start, Held: r.Spec.Holding.Least},
	}
}

// ChargedReservations returns, as jobs, the reservations that are being charged for now.
func (s *State) ChargedReservations() (jobs []*job.Job) {
	for _, r := range sortedValues(s.config.Reservations) {
		if r.counts() && r.Begun {
			jobs = append(jobs, r.asJob())
		}
	}
	return jobs
}

// applyReservation follows a reservation that is new, has changed or is gone.
func (s *State) applyReservation(now int64, was, r *Reservation) {
	s.tallyReservation(r, +1)
	s.tallyReservation(was, -1)
	if r == nil {
		s.sched.RemoveReservation(now, was.ID)
		return
	}
	s.lastSeq, s.reservationsDue = max(s.lastSeq, r.Seq), min(s.reservationsDue, r.due())
	s.sched.SetReservation(now, r.scheduled())
}

func (s *State) tallyReservation(r *Reservation, sign int64) {
	if r.counts() {
		s.holdFor(holderOf("", r.Spec), claim{r.Spec, r.Spec.Holding.Least}, sign)
		s.promise(r.asJob(), sign)
	}
}

// reservationStep is a reservation that is confirmed, begins or closes.
type reservationStep struct {
	Reservation *Reservation  `cbor:"1,keyasint,omitempty"`
	Queue       *config.Queue `cbor:"2,keyasint,omitempty"`
	Requestor   string        `cbor:"3,keyasint,omitempty"` // who made or deleted it
}

func (s *State) applyReservationStep(now int64, step reservationStep) {
	r := step.Reservation
	isNew := s.config.Reservations[r.ID] == nil
	s.applyObjects(now, Objects{Queues: map[string]*config.Queue{r.ID: step.Queue}, Reservations: map[string]*Reservation{r.ID: r}})
	j := r.asJob()
	j.Run.ExecVnode = s.execVnode(r.Placement, r.Spec.Select)
	if r.Closed && r.Begun {
		j.Run.Used.Walltime = r.ChargedUntil - r.Start
	}
	record := func(kind byte, requestor string) {
		s.serial++
		s.out.Records = append(s.out.Records, accounting.Record{Serial: s.serial, Time: now, Kind: kind, Job: j, Requestor: requestor, Charged: r.Counted})
	}
	switch {
	case isNew:
		record(accounting.Requested, step.Requestor)
		record(accounting.Confirmed, step.Requestor)
	case !r.Closed:
		record(accounting.Begun, "")
	case step.Requestor != "":
		record(accounting.Cancelled, step.Requestor)
	}
	if r.Closed && r.Begun {
		record(accounting.Finished, "")
		if r.Counted {
			s.charge(j)
		}
	}
}

// overlapping returns those of some reservations that have one of r's hosts at the same time.
func (r *Reservation) overlapping(others []*Reservation) (found []*Reservation) {
	hosts := set[string]{}
	for _, chunk := range r.Placement {
		hosts[chunk.Host] = struct{}{}
	}
	shared := func(chunk vnode.Chunk) bool {
		_, has := hosts[chunk.Host]
		return has
	}
	for _, other := range others {
		if r.Start < other.End && other.Start < r.End && slices.ContainsFunc(other.Placement, shared) {
			found = append(found, other)
		}
	}
	return found
}

func (s *State) reservation(name string) (*Reservation, error) {
	id, server, _ := strings.Cut(name, ".")
	r := cmp.Or(s.config.Reservations[strings.ToUpper(id)], s.config.Reservations["R"+id])
	if r == nil || r.Closed || !(job.Ref{Server: server}).IsOn(s.name) {
		return nil, about(name, api.Errorf(api.UnknownResv, "Unknown Reservation Id"))
	}
	return r, nil
}

// Unreserve deletes a reservation with its jobs.
func (s *State) Unreserve(now int64, caller Caller, name string) error {
	r, err := s.reservation(name)
	if err == nil && r.Spec.User != caller.User {
		err = caller.Need(attr.Operator, "delete another user's reservation")
	}
	if err == nil {
		s.begin(now, r)
		s.close(now, *s.config.Reservations[r.ID], caller.String())
	}
	return err
}

// begin records that a reservation's time has come, if it has.
func (s *State) begin(now int64, r *Reservation) {
	if r.Begun || r.Closed || now < r.Start || s.inFormat1() {
		return
	}
	begun := *r
	begun.Begun = true
	s.emit(Event{Time: now, Reserved: &reservationStep{Reservation: &begun, Queue: s.config.Queues[r.ID]}})
}

// close ends a reservation and its jobs: at a requestor's word or, with none, because its time is up.
func (s *State) close(now int64, r Reservation, requestor string) {
	queue, cause := *s.config.Queues[r.ID], fmt.Sprintf("Reservation %s has ended", r.ID)
	if requestor != "" {
		cause = fmt.Sprintf("Reservation %s was deleted by %s", r.ID, requestor)
	}
	r.Closed, r.ChargedUntil = true, min(now, r.End)
	queue.Enabled, queue.Started = false, false
	s.emit(Event{Time: now, Reserved: &reservationStep{&r, &queue, requestor}})
	if s.naming[r.ID] == 0 {
		return
	}
	e := eviction{Queue: r.ID, Cause: cause}
	var inside []*job.Job
	for j := range s.jobs.freeze().all {
		if e.concerns(j) {
			inside = append(inside, j)
		}
	}
	first, later := s.atOnce(inside)
	for _, was := range first {
		if j := s.Job(was.ID); j != nil && e.concerns(j) { // evicting one may have changed the next
			s.emit(s.evicting(now, j, e))
		}
	}
	s.emitDeferred(now, consequence{Jobs: later, Eviction: &e})
}

// eviction empties a queue that is going.
type eviction struct {
	Queue string `cbor:"1,keyasint,omitempty"`
	Cause string `cbor:"2,keyasint,omitempty"`
}

func (e eviction) concerns(j *job.Job) bool {
	return j.Queue == e.Queue || slices.Contains(j.Spec.Queues, e.Queue)
}

// evicting returns the event that ends a job, or leaves it in its other queues if it has any.
func (s *State) evicting(now int64, j *job.Job, e eviction) Event {
	if !slices.Contains(j.Spec.Queues, e.Queue) || j.Queue == e.Queue && j.State.Active() {
		return s.aborting(now, j, e.Cause)
	}
	kept := *j
	leaveQueue(&kept, e.Queue)
	return Event{Time: now, Amended: withoutProgress(kept)} // it was admitted to each queue that it keeps
}

// advanceReservations begins and ends those whose time has come, and removes those that have no job left.
// It reports whether it got to the end.
func (s *State) advanceReservations(now int64, patient func() bool) (finished bool) {
	if now < s.reservationsDue {
		return true
	}
	var due []*Reservation
	s.reservationsDue = math.MaxInt64
	for _, r := range s.config.Reservations {
		if r.due() <= now {
			due = append(due, r)
		}
		s.reservationsDue = min(s.reservationsDue, r.due())
	}
	slices.SortFunc(due, bySeq)
	emitted := len(s.out.Events)
	for _, r := range due {
		if len(s.out.Events) > emitted && !patient() {
			return false
		}
		s.begin(now, r)
		if !r.Closed && r.End <= now {
			s.close(now, *s.config.Reservations[r.ID], "")
		}
		if s.config.Reservations[r.ID].Closed && s.naming[r.ID] == 0 {
			s.emit(Event{Time: now, Objects: &Objects{Queues: map[string]*config.Queue{r.ID: nil}, Reservations: map[string]*Reservation{r.ID: nil}}})
		}
	}
	return true
}

// due returns when a reservation next needs looking at. One that is closed does until its jobs have gone.
func (r *Reservation) due() int64 {
	switch {
	case r.Closed:
		return 0
	case r.Begun:
		return r.End
	}
	return r.Start
}

func bySeq(a, b *Reservation) int { return cmp.Compare(a.Seq, b.Seq) }
