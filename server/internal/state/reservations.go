package state

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	selectspec "github.com/kerf-hpc/kerf/select"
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
}

func (r *Reservation) scheduled() sched.Reservation {
	return sched.Reservation{ID: r.ID, Start: r.Start, End: r.End, Spec: r.Spec, Placement: r.Placement, Maintenance: r.Maintenance}
}

func (s *State) applyReservation(now int64, id string, r *Reservation) {
	if r == nil {
		s.sched.RemoveReservation(now, id)
		return
	}
	s.lastSeq = max(s.lastSeq, r.Seq)
	if !r.Closed {
		s.sched.SetReservation(now, r.scheduled())
	}
}

// Reserve confirms a reservation, or says why there is no room for it.
func (s *State) Reserve(now int64, caller Caller, request api.Reservation) (api.Reserved, error) {
	// pbs_rsub takes times by the minute, so "now" may lie just past.
	if request.Start <= now-60 || request.End <= max(request.Start, now) || request.End-now > int64(selectspec.MaxDuration) {
		return api.Reserved{}, api.Errorf(api.BadTime, "Bad time specification(s): the start may not be past, and the end must follow it")
	}
	if err := attr.CheckText(request.Name + strings.Join(request.Users, "")); err != nil {
		return api.Reserved{}, api.Errorf(api.BadValue, "Illegal attribute or resource value: %v", err)
	}
	r := &Reservation{
		Seq: s.nextSeq(), Name: request.Name, Created: now, Start: max(request.Start, now), End: request.End,
		Spec: &job.Spec{Server: s.name, User: caller.User, Groups: caller.Groups, Host: caller.Host, Project: job.DefaultProject},
	}
	var warnings []string
	var err error
	if len(request.Hosts) > 0 {
		warnings, err = s.claimHosts(caller, r, request)
	} else {
		err = s.findRoom(now, caller, r, request)
	}
	if err != nil {
		return api.Reserved{}, err
	}
	if s.config.Queues[r.ID] != nil {
		return api.Reserved{}, api.Errorf(api.Exists, "a queue is named %s, as this reservation would be; rename that queue", r.ID)
	}
	queue := config.NewQueue(r.ID)
	queue.Enabled, queue.Started, queue.Reservation = true, true, r.ID
	queue.Rules.Users = config.ACL{Enabled: true, Entries: append(slices.Clip(request.Users), caller.User)}
	s.emit(Event{Time: now, Objects: &Objects{Queues: map[string]*config.Queue{r.ID: queue}, Reservations: map[string]*Reservation{r.ID: r}}})
	return api.Reserved{ID: r.ID + "." + s.name, Warnings: warnings}, nil
}

func (s *State) findRoom(now int64, caller Caller, r *Reservation, request api.Reservation) (err error) {
	r.ID = fmt.Sprintf("R%d", r.Seq)
	if !s.config.Server.Reservations {
		if err := caller.Need(attr.Operator, "reserve while resv_enable is False"); err != nil {
			return err
		}
	}
	if err := cmp.Or(checkACLs(s.config.Server.Rules, r.Spec, "the server"), s.set(caller, &job.Job{Spec: r.Spec}, request.Resources, nil)); err != nil {
		return err
	}
	r.Spec.Asked = r.Spec.Asked.With("walltime", selectspec.Duration(request.End-request.Start).Value())
	queue := config.NewQueue(r.ID)
	if r.Spec, err = s.complete(*r.Spec, queue); err != nil {
		return err
	}
	if err := s.config.checkBounds(r.Spec.Resources, queue); err != nil && !caller.Privileged() {
		return err
	}
	if r.Placement, err = s.sched.FindRoom(now, r.scheduled()); err != nil {
		return api.Errorf(api.NoResources, "Reservation denied: %v", err)
	}
	return nil
}

// claimHosts takes whole hosts for maintenance, and warns of what is in the way.
func (s *State) claimHosts(caller Caller, r *Reservation, request api.Reservation) (warnings []string, err error) {
	r.ID, r.Maintenance, r.Spec.Place = fmt.Sprintf("M%d", r.Seq), true, selectspec.Place{Sharing: selectspec.ExclHost}
	if err := caller.Need(attr.Operator, "reserve hosts for maintenance"); err != nil {
		return nil, err
	}
	if len(request.Resources) > 0 {
		return nil, api.Errorf(api.BadValue, "maintenance takes whole hosts; leave out -l")
	}
	claimed, hit := set[string]{}, set[job.ID]{}
	for _, name := range s.NodeNames(request.Hosts) {
		h, index, err := s.Locate(name)
		if err != nil || index != momapi.WholeHost {
			return nil, api.Errorf(api.UnknownNode, "Unknown node %+.80q; name whole hosts", name)
		}
		if _, twice := claimed[h.Hardware.Name]; !twice {
			claimed[h.Hardware.Name] = struct{}{}
			r.addHost(h.Hardware)
		}
		for _, j := range s.RunsOn(h.Hardware.Name) {
			if j.Run.Walltime == 0 || j.Run.Started+j.Run.Walltime > r.Start {
				hit[j.ID] = struct{}{}
			}
		}
	}
	for _, j := range s.sorted(hit) {
		warnings = append(warnings, fmt.Sprintf("job %s may still be running then", j.ID.On(s.name)))
	}
	for _, other := range sortedValues(s.config.Reservations) {
		if other.overlaps(r) {
			warnings = append(warnings, fmt.Sprintf("reservation %s.%s lies on those hosts then", other.ID, s.name))
		}
	}
	return warnings, nil
}

func (r *Reservation) addHost(host vnode.Host) {
	chunk, cores := vnode.Chunk{Host: host.Name, Term: len(r.Placement)}, 0
	for i, v := range host.Vnodes {
		slice := vnode.Slice{Vnode: i, CPUs: v.CPUs, Mem: v.Mem}
		if v.GPU != nil {
			slice.GPUs = 1
		}
		chunk.Slices, cores = append(chunk.Slices, slice), cores+v.CPUs
	}
	r.Placement = append(r.Placement, chunk)
	r.Spec.Select = append(r.Spec.Select, selectspec.Term{Count: 1, Resources: selectspec.Resources{
		{Name: "host", Value: selectspec.Label(host.Name)}, {Name: "ncpus", Value: selectspec.Count(int64(cores))},
	}})
}

func (r *Reservation) overlaps(other *Reservation) bool {
	hosts := other.Placement.Hosts()
	return r.Start < other.End && other.Start < r.End &&
		slices.ContainsFunc(r.Placement.Hosts(), func(host string) bool { return slices.Contains(hosts, host) })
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
		s.close(now, *r, fmt.Sprintf("Reservation %s was deleted by %s", r.ID, caller))
	}
	return err
}

func (s *State) close(now int64, r Reservation, cause string) {
	queue := *s.config.Queues[r.ID]
	r.Closed, queue.Enabled, queue.Started = true, false, false
	s.emit(Event{Time: now, Objects: &Objects{Queues: map[string]*config.Queue{r.ID: &queue}, Reservations: map[string]*Reservation{r.ID: &r}}})
	for j := range s.jobs.freeze().all {
		if j = s.Job(j.ID); j != nil && (j.Queue == r.ID || slices.Contains(j.Spec.Queues, r.ID)) {
			s.evict(now, j, r.ID, cause)
		}
	}
}

// evict ends a job whose queue is going, unless it has another.
func (s *State) evict(now int64, j *job.Job, queue, cause string) {
	at := slices.Index(j.Spec.Queues, queue)
	if at < 0 || j.Queue == queue && j.State.Active() {
		s.Abort(now, j.ID, cause)
		return
	}
	queues := slices.Delete(slices.Clone(j.Spec.Queues), at, at+1)
	specs := slices.Delete(append([]*job.Spec{j.Spec}, j.Spec.Others...), at, at+1)
	kept, spec := *j, *specs[0]
	if spec.Queues, spec.Others = nil, nil; len(queues) > 1 {
		spec.Queues, spec.Others = queues, specs[1:]
	}
	kept.Queue, kept.Spec = queues[0], &spec
	s.replace(now, &kept)
}

// closeReservations ends those whose time is up, and removes those that have no job left.
func (s *State) closeReservations(now int64) {
	for _, r := range sortedValues(s.config.Reservations) {
		if !r.Closed && r.End <= now {
			s.close(now, *r, fmt.Sprintf("Reservation %s has ended", r.ID))
		}
		if s.config.Reservations[r.ID].Closed && s.Counts(r.ID).Total() == 0 && !s.holdsJobs(r.ID) {
			s.emit(Event{Time: now, Objects: &Objects{Queues: map[string]*config.Queue{r.ID: nil}, Reservations: map[string]*Reservation{r.ID: nil}}})
		}
	}
}

func (s *State) holdsJobs(queue string) bool {
	for h := range s.holdings {
		if h.queue == queue {
			return true
		}
	}
	return false
}
