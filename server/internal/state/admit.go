package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/server/internal/sched"
)

// door is a way by which something comes to hold resources, or to wait for them.
type door uint8

const (
	doorSubmit door = iota
	doorAlter
	doorMove
	doorRoute
	doorRequeue // also the release of a job that could not be paid for
	doorRun
	doorReserve
)

// admission is one passage through a door.
type admission struct {
	*State
	door     door
	now      int64
	caller   Caller
	was      *job.Job   // nil for something new
	elements []*job.Job // of an array that changes, those that wait with a record of their own
	recheck  bool       // the job has to meet lists and maxima that may have changed since it came
	warnings []string
}

// admit is the site's policy, for every door. It completes the job, which must have a Spec of its own.
func (a *admission) admit(j *job.Job) error {
	j.Holds &^= job.UnpaidHold
	if a.was != nil && a.was.Holds&job.UnpaidHold != 0 {
		a.recheck = true // no change may lift that hold while its cause stands
	}
	switch {
	case a.door == doorReserve:
		return a.admitReservation(j)
	case a.door == doorRun && a.was.Holds&job.UnpaidHold == 0:
		return nil // it was admitted and is paid for, and the scheduler applies the limits on running jobs
	case a.door == doorRequeue:
		a.leaveFullQueues(j)
		return a.checkAgain(j)
	case a.door == doorRun:
		return a.checkAgain(j)
	case a.door == doorRoute:
		return a.chooseQueues(j)
	case a.was != nil && a.was.State.Active():
		return a.retime(j)
	}
	if err := a.choosePayers(j); err != nil {
		return err
	}
	if err := a.chooseQueues(j); err != nil {
		return err
	}
	return a.checkStillWelcome(j)
}

// checkAgain is for a job that was admitted before, and is to have another run.
func (a *admission) checkAgain(j *job.Job) error {
	return cmp.Or(checkStored(j), a.checkStillWelcome(j), a.checkPayers(j), a.checkBudget(j))
}

// checkStillWelcome applies today's ACLs and maxima, so that qrerun cannot keep a job going that they would now refuse.
func (a *admission) checkStillWelcome(j *job.Job) error {
	if !a.recheck || a.door == doorRun && a.caller.Access == attr.Manager {
		return nil
	}
	for i, spec := range specsOf(j) {
		queue := a.config.Queues[queuesOf(j)[i]]
		if spec.Holding.Excepted || queue.Routes() {
			continue
		}
		if err := a.config.checkAccess(queue, spec); err != nil {
			return err
		}
		for _, most := range boundsOn(queue, queue.Rules.Max, a.config.Server.Rules.Max) {
			if has := greatest(spec, most.Name); has > most.Value.N {
				return most.refusal(spec, has, "most")
			}
		}
	}
	return nil
}

// store records a job that admit has passed. Nothing else can give a job a queue or change what it asks for: see amend.
func (a *admission) store(j *job.Job) {
	j.Spec = a.specs.share(j.Spec)
	if a.was == nil {
		a.emit(Event{Time: a.now, Submitted: (*job.Shared)(j)})
	} else {
		a.emit(Event{Time: a.now, Altered: withoutProgress(*j)})
	}
}

// amend stores a change that needs no admission, such as a hold. Whatever it is given, the job keeps its request.
func (s *State) amend(now int64, j job.Job) {
	was := s.Job(j.ID)
	j.Queue, j.Spec = was.Queue, was.Spec
	j.Holds |= was.Holds & job.UnpaidHold
	s.emitAmended(now, j)
}

func (s *State) emitAmended(now int64, j job.Job) {
	s.emit(Event{Time: now, Amended: withoutProgress(j)})
}

// withoutProgress leaves out a job's run and its array's progress, which are not an editor's to change.
func withoutProgress(j job.Job) *job.Job {
	j.Run, j.Array = nil, nil
	return &j
}

func (a *admission) warn(format string, args ...any) {
	a.warnings = append(a.warnings, fmt.Sprintf(format, args...))
}

// byManager reports whether a manager is changing a job, which is how a site grants an exception.
func (a *admission) byManager() bool {
	return (a.door == doorAlter || a.door == doorMove) && a.caller.Access == attr.Manager
}

func queuesOf(j *job.Job) []string {
	if j.Spec.Queues == nil {
		return []string{j.Queue}
	}
	return j.Spec.Queues
}

// specsOf returns a job's Spec in each of its queues.
func specsOf(j *job.Job) []*job.Spec { return append([]*job.Spec{j.Spec}, j.Spec.Others...) }

// leaveQueue takes one of its several queues from a job.
func leaveQueue(j *job.Job, queue string) {
	at := slices.Index(j.Spec.Queues, queue)
	queues := slices.Delete(slices.Clone(j.Spec.Queues), at, at+1)
	specs := slices.Delete(specsOf(j), at, at+1)
	spec := *specs[0]
	spec.Queues, spec.Others = nil, nil
	if len(queues) > 1 {
		spec.Queues, spec.Others = queues, specs[1:]
	}
	j.Queue, j.Spec = queues[0], &spec
}

// formerSpec returns the job as it was in a queue, or nil if it was not there.
func (a *admission) formerSpec(queue string) *job.Spec {
	if a.was == nil {
		return nil
	}
	if at := slices.Index(queuesOf(a.was), queue); at >= 0 {
		return specsOf(a.was)[at]
	}
	return nil
}

// chooseQueues finds a job its queues and completes its Spec for them. A queue of several that refuses gives only a warning.
func (a *admission) chooseQueues(j *job.Job) error {
	names := queuesOf(j)
	var queues []string
	var specs []*job.Spec
	var refusal error
	for _, name := range names {
		queue, err := a.queue(name)
		if err != nil {
			return err
		}
		reached, spec, err := a.enter(j, queue, nil)
		if len(names) == 1 && queue.Routes() && (errors.Is(err, errNotYet) || err == nil && (j.Holds != 0 || !queue.Started)) {
			// It stays here for now, but has been seen to have somewhere to go.
			reached = queue.Name
			spec, err = a.stay(*j, queue)
		}
		switch {
		case err != nil:
			refusal = cmp.Or(refusal, err)
			a.warn("it will not run in %s: %v", name, err)
		case !slices.Contains(queues, reached):
			queues, specs = append(queues, reached), append(specs, spec)
		}
	}
	if len(queues) == 0 {
		return refusal
	}
	j.Queue, j.Spec = queues[0], specs[0]
	if len(queues) > 1 {
		j.Spec.Queues, j.Spec.Others = queues, specs[1:]
	}
	return nil
}

func (s *State) queue(name string) (*config.Queue, error) {
	if queue := s.config.Queues[s.spellQueue(name)]; queue != nil {
		return queue, nil
	}
	names := slices.Sorted(maps.Keys(s.config.Queues))
	return nil, api.Errorf(api.UnknownQueue, "Unknown queue %+.80q%s; qstat -Q lists the queues", name, selectspec.Suggest(name, names))
}

// enter returns the execution queue in which a job ends up, having come by way of route.
func (a *admission) enter(j *job.Job, queue *config.Queue, route []*config.Queue) (string, *job.Spec, error) {
	// A manager's exception is for the queue that they name, and must not decide where a job is routed.
	excepted := a.byManager() && len(route) == 0
	if err := a.checkEntry(j, queue, len(route) > 0, excepted); err != nil {
		return "", nil, err
	}
	spec, err := a.complete(*j.Spec, queue)
	if err != nil {
		return "", nil, err
	}
	entered := *j
	entered.Queue, entered.Spec = queue.Name, spec
	if queue.Routes() {
		if err := a.applyBounds(entered.Spec, queue, nil, excepted); err != nil {
			return "", nil, err
		}
		return a.route(j, queue, route)
	}
	if err := a.measure(&entered, queue, route, excepted); err != nil {
		return "", nil, err
	}
	var full error
	if !excepted {
		full = a.checkQueued(&entered, queue) // first, since it may cap the job
	}
	if err := a.checkRoom(&entered, excepted); err != nil {
		return "", nil, err
	}
	return queue.Name, entered.Spec, full
}

// measure works out what a job will keep from others in a queue, and holds that within the maxima and the budget.
func (a *admission) measure(j *job.Job, queue *config.Queue, route []*config.Queue, excepted bool) error {
	least, most, unknown := a.sched.Holding(sched.Choice{Queue: queue.Name, Spec: j.Spec})
	j.Spec.Holding = job.Holding{Least: least, Most: most, Prepaid: a.config.prepaid(queue.Name), Excepted: excepted}
	if former := a.formerSpec(queue.Name); former != nil && !excepted {
		j.Spec.Holding.Excepted = former.Holding.Excepted
		// A job may stay in a queue that is closed to its owner, but not grow there.
		if err := a.config.checkAccess(queue, j.Spec); err != nil && outgrows(j.Spec, former) {
			return err
		}
	}
	if err := a.applyBounds(j.Spec, queue, route, excepted); err != nil {
		return err
	}
	return a.fitBudget(j, unknown)
}

func outgrows(spec, former *job.Spec) bool {
	for resource := range spec.Amounts(spec.Holding.Least) {
		if resource.Value.N > former.Counts(former.Holding.Least, resource.Name) {
			return true
		}
	}
	return false
}

// checkRoom refuses a job that could never start.
func (a *admission) checkRoom(j *job.Job, excepted bool) error {
	if !a.config.Server.RejectUnsatisfiable || len(a.hosts) == 0 {
		return nil
	}
	var err error
	choice := sched.Choice{Queue: j.Queue, Spec: j.Spec}
	if !excepted { // a manager may mean to start it with qrun
		err = a.sched.OverLimit(choice)
	}
	if err == nil {
		err = a.sched.Admit(choice)
	}
	if err != nil {
		return api.Errorf(api.NoResources, "the job can never run in %s: %v", j.Queue, err)
	}
	return nil
}

// checkEntry applies the rules for entering a queue, which do not bind a job that is already in it.
func (a *admission) checkEntry(j *job.Job, queue *config.Queue, routed, excepted bool) error {
	closing := queue.Reservation != "" && a.config.Reservations[queue.Reservation].Closed
	switch {
	case a.formerSpec(queue.Name) != nil || excepted && !closing:
		return nil
	case !queue.Enabled || closing:
		return api.Errorf(api.QueueDisabled, "Queue is not enabled: %s takes no new jobs; choose another", queue.Name)
	case queue.FromRouteOnly && !routed:
		return api.Errorf(api.QueueDenied, "Access to queue is denied: %s takes jobs only from a routing queue; submit to that", queue.Name)
	}
	return a.config.checkAccess(queue, j.Spec)
}

// checkAccess applies the server's lists and a queue's.
func (c *Config) checkAccess(queue *config.Queue, spec *job.Spec) error {
	return cmp.Or(checkACLs(c.Server.Rules, spec, "the server"), checkACLs(queue.Rules, spec, "queue "+queue.Name))
}

func checkACLs(rules config.Rules, spec *job.Spec, owner string) error {
	return checkLists("acl_", [...]config.ACL{rules.Users, rules.Groups, rules.Hosts}, spec, owner)
}

// checkLists applies a list of users, one of groups and one of hosts.
func checkLists(prefix string, lists [3]config.ACL, spec *job.Spec, owner string) error {
	refuse := func(list, who string) error {
		return api.Errorf(api.Unauthorized, "Unauthorized Request: the %s%s of %s does not let in %s; ask an admin to add it", prefix, list, owner, who)
	}
	switch {
	case !lists[0].Allows(spec.Host, spec.User):
		return refuse("users", "user "+spec.User)
	case !lists[1].Allows(spec.Host, spec.Groups...):
		return refuse("groups", "a group of "+spec.User)
	case !lists[2].AllowsHost(spec.Host):
		return refuse("hosts", "host "+spec.Host)
	}
	return nil
}
