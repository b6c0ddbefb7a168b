package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

// checkReserver lets in operators, and users whom every acl_resv list that is on names.
func (c *Config) checkReserver(caller Caller, maintenance bool) error {
	server := c.Server
	lists := [...]config.ACL{server.ResvUsers, server.ResvGroups, server.ResvHosts}
	spec := &job.Spec{User: caller.User, Groups: caller.Groups, Host: caller.Host}
	switch {
	case caller.Privileged():
		return nil
	case maintenance:
		return caller.Need(attr.Operator, "reserve hosts for maintenance")
	case !server.Reservations:
		return caller.Need(attr.Operator, "reserve while resv_enable is False")
	case !slices.ContainsFunc(lists[:], func(list config.ACL) bool { return list.Enabled }):
		return api.Errorf(api.Unauthorized, "Unauthorized Request: reservations are for operators; ask an admin to make one, or to add %s to the server's acl_resv_users and set acl_resv_user_enable",
			caller.User)
	}
	return cmp.Or(checkLists("acl_resv_", lists, spec, "the server"), checkACLs(server.Rules, spec, "the server"))
}

// reserve confirms a reservation, or says why there is no room for it.
func (a *admission) reserve(p *Proposal) (Admitted, error) {
	request := p.reservation
	request.Resources = p.settings
	// pbs_rsub takes times by the minute, so "now" may lie just past.
	if request.Start <= a.now-60 || request.End <= max(request.Start, a.now) || request.End-a.now > int64(selectspec.MaxDuration) {
		return Admitted{}, api.Errorf(api.BadTime, "Bad time specification(s): the start may not be past, and the end must follow it")
	}
	if err := attr.CheckText(request.Name + request.Account + request.Project + strings.Join(request.Users, "")); err != nil {
		return Admitted{}, api.Errorf(api.BadValue, "Illegal attribute or resource value: %v", err)
	}
	if len(a.config.Reservations) >= mostReservations {
		return Admitted{}, tooLarge("a server has at most %d reservations; delete some with pbs_rdel", mostReservations)
	}
	r := &Reservation{Seq: a.nextSeq(), Name: request.Name, Created: a.now, Start: max(request.Start, a.now), End: request.End, Spec: a.specFor(a.caller)}
	var err error
	if len(request.Hosts) > 0 {
		err = a.claimHosts(r, request)
	} else {
		err = a.findRoom(r, p)
	}
	if err != nil {
		return Admitted{}, err
	}
	if a.config.Queues[r.ID] != nil {
		return Admitted{}, api.Errorf(api.Exists, "a queue is named %s, as this reservation would be; rename that queue", r.ID)
	}
	queue := config.NewQueue(r.ID)
	queue.Enabled, queue.Started, queue.Reservation = true, true, r.ID
	queue.Rules.Users = config.ACL{Enabled: true, Entries: append(slices.Clip(request.Users), a.caller.User)}
	a.emit(Event{Time: a.now, Reserved: &reservationStep{r, queue, a.caller.String()}})
	return Admitted{ID: r.ID + "." + a.name, Warnings: a.warnings}, nil
}

func (a *admission) findRoom(r *Reservation, p *Proposal) (err error) {
	r.ID = fmt.Sprintf("R%d", r.Seq)
	r.Counted = !a.caller.Privileged() || p.reservation.Account != ""
	if r.Counted && a.inFormat1() {
		return errUpgrading("a reservation that is charged")
	}
	j := &job.Job{Spec: r.Spec}
	if err := a.set(j, p); err != nil {
		return err
	}
	for _, setting := range p.settings {
		def, _ := a.config.Catalogue.Find(setting.Key)
		if setting.Name != resourceList || !def.PerChunk && !slices.Contains([]string{"select", "place", "nodes", "procs"}, def.Name) {
			return api.Errorf(api.BadValue, "a reservation holds chunks on hosts, and %s is for a job; give it to qsub", setting.FullName())
		}
	}
	j.Spec.Account, j.Spec.Project = p.reservation.Account, cmp.Or(p.reservation.Project, job.DefaultProject)
	j.Spec.Asked = j.Spec.Asked.With("walltime", selectspec.Duration(r.End-r.Start).Value())
	if err := a.admit(j); err != nil {
		return err
	}
	r.Spec = j.Spec
	wanted := r.scheduled()
	wanted.Counted = !a.caller.Privileged()
	r.Placement, err = a.sched.FindRoom(a.now, wanted)
	if err != nil {
		return api.Errorf(api.NoResources, "Reservation denied: %v", err)
	}
	held := a.sched.Held(r.Spec, r.Placement)
	r.Spec.Holding = job.Holding{Least: held, Most: held}
	if r.Counted {
		r.Spec.Holding.Cap = r.Spec.HeldResources(held) // so that it holds no more if it has to move
	}
	if a.caller.Privileged() {
		return nil
	}
	return a.checkHoldings(j, a.config.Server.Rules.MaxQueued, "")
}

// admitReservation applies the server's rules as to a job. An operator's passes them, but not the budget that it names.
func (a *admission) admitReservation(j *job.Job) (err error) {
	excepted := a.caller.Privileged()
	if excepted {
		_, defined := a.config.Accounts[j.Spec.Account]
		if !defined {
			err = a.roster().accounts.check(j.Spec.User, j.Spec.Account, "")
		}
	} else {
		err = a.choosePayers(j)
	}
	if err != nil {
		return err
	}
	noQueue := config.NewQueue("")
	j.Spec, err = a.complete(*j.Spec, noQueue)
	if err != nil {
		return err
	}
	// The server's defaults for a whole job, such as a licence, are for the jobs inside.
	j.Spec.Resources = slices.DeleteFunc(j.Spec.Resources, a.config.usedUpByJob)
	return a.measure(j, noQueue, nil, excepted)
}

// claimHosts takes whole hosts for maintenance, and warns of what is in the way.
func (a *admission) claimHosts(r *Reservation, request *api.Reservation) error {
	r.ID, r.Maintenance, r.Spec.Place = fmt.Sprintf("M%d", r.Seq), true, selectspec.Place{Sharing: selectspec.ExclHost}
	if len(request.Resources) > 0 || request.Account != "" || request.Project != "" {
		return api.Errorf(api.BadValue, "maintenance takes whole hosts, and nobody is charged for it; leave out -l, -A and -P")
	}
	claimed, hit := set[string]{}, set[job.ID]{}
	for _, name := range request.Hosts {
		h, index, err := a.Locate(name)
		if err != nil || index != momapi.WholeHost {
			return api.Errorf(api.UnknownNode, "Unknown node %+.80q; name whole hosts", name)
		}
		if _, twice := claimed[h.Hardware.Name]; !twice {
			claimed[h.Hardware.Name] = struct{}{}
			r.addHost(h.Hardware)
		}
		for _, j := range a.RunsOn(h.Hardware.Name) {
			if j.Run.Walltime == 0 || j.Run.Started+j.Run.Walltime > r.Start {
				hit[j.ID] = struct{}{}
			}
		}
	}
	for _, j := range a.sorted(hit) {
		a.warn("job %s may still be running then", j.ID.On(a.name))
	}
	others := r.overlapping(slices.Collect(maps.Values(a.config.Reservations)))
	slices.SortFunc(others, bySeq)
	for _, other := range others {
		a.warn("reservation %s.%s lies on those hosts then", other.ID, a.name)
	}
	return nil
}

func (r *Reservation) addHost(host vnode.Host) {
	chunk := vnode.Chunk{Host: host.Name, Term: len(r.Placement)}
	for i := range host.Vnodes {
		chunk.Slices = append(chunk.Slices, host.Whole(i))
	}
	cores := vnode.SizeOf(host.Vnodes).CPUs
	r.Placement = append(r.Placement, chunk)
	r.Spec.Select = append(r.Spec.Select, selectspec.Term{Count: 1, Resources: selectspec.Resources{
		{Name: "host", Value: selectspec.Label(host.Name)}, {Name: "ncpus", Value: selectspec.Count(int64(cores))},
	}})
}
