package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/server/internal/sched"
)

// admit finds a job its queues and completes its Spec for them. A queue of several that refuses gives only a warning.
func (s *State) admit(j *job.Job) (warnings []string, err error) {
	names := j.Spec.Queues
	if names == nil {
		names = []string{j.Queue}
	}
	var queues []string
	var specs []*job.Spec
	var refusal error
	for _, name := range names {
		queue, err := s.queue(name)
		if err != nil {
			return nil, err
		}
		reached, spec, err := s.enter(j, queue, nil)
		if len(names) == 1 && queue.Routes() && (errors.Is(err, errNotYet) || err == nil && (j.Holds != 0 || !queue.Started)) {
			// It stays here for now, but has been seen to have somewhere to go.
			reached = queue.Name
			spec, err = s.stay(*j, queue)
		}
		switch {
		case err != nil:
			refusal = cmp.Or(refusal, err)
			warnings = append(warnings, fmt.Sprintf("it will not run in %s: %v", name, err))
		case !slices.Contains(queues, reached):
			queues, specs = append(queues, reached), append(specs, spec)
		}
	}
	if len(queues) == 0 {
		return nil, refusal
	}
	j.Queue, j.Spec = queues[0], specs[0]
	if len(queues) > 1 {
		j.Spec.Queues, j.Spec.Others = queues, specs[1:]
	}
	return warnings, nil
}

// queue finds a queue by a user's name for it. A reservation's may be given as its id.
func (s *State) queue(name string) (*config.Queue, error) {
	if queue := cmp.Or(s.config.Queues[name], s.config.Queues[strings.TrimSuffix(name, "."+s.name)]); queue != nil {
		return queue, nil
	}
	names := slices.Sorted(maps.Keys(s.config.Queues))
	return nil, api.Errorf(api.UnknownQueue, "Unknown queue %+.80q%s; qstat -Q lists the queues", name, selectspec.Suggest(name, names))
}

// enter returns the execution queue in which a job ends up, having come by way of route.
func (s *State) enter(j *job.Job, queue *config.Queue, route []string) (string, *job.Spec, error) {
	if err := s.checkDoor(j, queue, len(route) > 0); err != nil {
		return "", nil, err
	}
	spec, err := s.complete(*j.Spec, queue)
	if err != nil {
		return "", nil, err
	}
	if err := s.config.checkBounds(spec.Resources, queue); err != nil {
		return "", nil, err
	}
	if queue.Routes() {
		return s.route(j, queue, route)
	}
	entered := *j
	entered.Queue, entered.Spec = queue.Name, spec
	if err := s.checkBudget(&entered); err != nil {
		return "", nil, err
	}
	if s.config.Server.RejectUnsatisfiable && len(s.hosts) > 0 {
		if err := s.sched.Admit(sched.Choice{Queue: queue.Name, Spec: spec}); err != nil {
			return "", nil, api.Errorf(api.NoResources, "the job can never run in %s: %v", queue.Name, err)
		}
	}
	return queue.Name, spec, s.checkQueued(&entered, queue)
}

// checkDoor applies the rules for entering a queue, which do not bind a job that is already in it.
func (s *State) checkDoor(j *job.Job, queue *config.Queue, routed bool) error {
	if was := s.Job(j.ID); was != nil && (was.Queue == queue.Name || slices.Contains(was.Spec.Queues, queue.Name)) {
		return nil
	}
	switch {
	case !queue.Enabled:
		return api.Errorf(api.QueueDisabled, "Queue is not enabled: %s takes no new jobs; choose another with -q", queue.Name)
	case queue.FromRouteOnly && !routed:
		return api.Errorf(api.QueueDenied, "Access to queue is denied: %s takes jobs only from a routing queue; submit to that", queue.Name)
	}
	return checkACLs(queue.Rules, j.Spec, "queue "+queue.Name)
}

func checkACLs(rules config.Rules, spec *job.Spec, owner string) error {
	refuse := func(list, who string) error {
		return api.Errorf(api.Unauthorized, "Unauthorized Request: the %s of %s does not let in %s; ask an admin to add it", list, owner, who)
	}
	switch {
	case !rules.Users.Allows(spec.Host, spec.User):
		return refuse("acl_users", "user "+spec.User)
	case !rules.Groups.Allows(spec.Host, spec.Groups...):
		return refuse("acl_groups", "a group of "+spec.User)
	case !rules.Hosts.AllowsHost(spec.Host):
		return refuse("acl_hosts", "host "+spec.Host)
	}
	return nil
}
