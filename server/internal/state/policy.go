package state

import (
	"maps"
	"slices"

	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/server/internal/sched"
)

// policy returns the settings as the scheduler takes them after a change.
func (c *Config) policy(change Objects) sched.Policy {
	server := c.Server
	policy := sched.Policy{
		Enabled: server.Scheduling, Order: server.JobOrder, HalfLife: server.HalfLife, AgeLimit: server.AgeLimit,
		GroupKey: server.GroupKey, Catalogue: c.Catalogue, Limits: runLimits(server.Rules.MaxRun), Available: server.Rules.Available,
		AccountShares: map[string]int64{}, UserShares: map[string]int64{}, Discreet: !server.QueryOtherJobs,
	}
	for _, name := range slices.Sorted(maps.Keys(change.Queues)) {
		if q := change.Queues[name]; q == nil || q.Routes() {
			policy.GoneQueues = append(policy.GoneQueues, name)
		} else {
			policy.Queues = append(policy.Queues, scheduledQueue(q))
		}
	}
	for name, account := range change.Accounts {
		policy.AccountShares[name] = 0
		if account != nil {
			policy.AccountShares[name] = max(account.Shares, 1)
		}
	}
	for name, user := range change.Users {
		policy.UserShares[name] = 0
		if user != nil {
			policy.UserShares[name] = max(user.Shares, 1)
		}
	}
	return policy
}

func scheduledQueue(q *config.Queue) sched.Queue {
	return sched.Queue{
		Name: q.Name, Started: q.Started, Priority: q.Priority, Hosts: q.HostNames(), WholeVnodes: q.WholeVnodes,
		MaxPerHost: q.MaxPerHost, Preemptible: q.Preemptible, Grace: q.PreemptGrace, OwnedHosts: q.OwnedHosts,
		Limits: runLimits(q.Rules.MaxRun), Available: q.Rules.Available, Reservation: q.Reservation,
		Needs: momapi.Needs(&job.Spec{}, q.KillDelay),
	}
}

func runLimits(limits config.Limits) (converted sched.Limits) {
	for _, limit := range limits {
		converted = append(converted, sched.Limit{Resource: limit.Resource, Entity: limit.Entity, Name: limit.Name, Max: limit.Max.N})
	}
	return converted
}

// scheduled returns a host as the scheduler takes it.
func (c *Config) scheduled(h *Host) sched.Host {
	host := sched.Host{
		Host: h.Hardware, Priority: h.Node.Priority, Queue: h.Node.Queue, Resources: h.Node.Resources,
		Reserve: c.reserveOn(h), Lacks: momapi.AllAbilities.Without(h.Abilities),
	}
	for i := range h.Hardware.Vnodes {
		offline, comment := h.Offline(i)
		reason := "offline"
		switch {
		case h.Down:
			reason = "down"
		case !offline:
			continue
		case comment != "":
			reason += ": " + comment
		}
		if host.Out == nil {
			host.Out = make([]string, len(h.Hardware.Vnodes))
		}
		host.Out[i] = reason
	}
	return host
}

func (c *Config) reserveOn(h *Host) sched.Reserve {
	reserve := h.Node.Reserve.WithDefaults(c.Server.Reserve)
	return sched.Reserve{CPUs: reserve.N("ncpus"), Mem: reserve.N("mem")}
}
