package state

import (
	"fmt"
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
)

const gb = 1 << 30

// checkRules holds busySite to its rules. It adds things up by itself, from the jobs and the reservations.
func (c *busyCluster) checkRules() {
	c.t.Helper()
	c.checkNothingIsAssignedTwice()
	c.checkStarts()
	c.checkRunLimits()
	c.checkQueueLength()
	c.checkBudgets()
	for j := range c.Snapshot().Jobs {
		switch {
		case slices.Contains(queuesOf(j), "closed"):
			c.t.Fatalf("job %s has passed the hook", j.ID)
		case j.Spec.User == "alice" && j.Spec.Account == "" && !j.Spec.Holding.Prepaid:
			c.t.Fatalf("job %s is charged to nobody", j.ID)
		case j.Spec.Project == "other":
			c.t.Fatalf("job %s has a project of its own", j.ID)
		}
	}
}

func (c *busyCluster) checkNothingIsAssignedTwice() {
	for name, h := range c.hosts {
		used := make([]load, len(h.Hardware.Vnodes))
		for _, j := range c.RunsOn(name) {
			for _, slice := range j.Spec.HeldOn(&h.Hardware, j.Run.Placement) {
				if j.Run.Paused {
					slice.CPUs = 0
				}
				used[slice.Vnode].Add(slice)
			}
		}
		for i, v := range h.Hardware.Vnodes {
			if used[i].CPUs > v.CPUs || used[i].GPUs > 1 || used[i].Mem > v.Mem {
				c.t.Fatalf("%s holds %+v", v.Name, used[i].Slice)
			}
		}
	}
}

// checkStarts sees that what a new run counts for is what its hosts fence in, and is within its queue's maxima.
func (c *busyCluster) checkStarts() {
	for _, j := range c.Active() {
		id := job.RunID{Job: j.ID, Run: j.RunCount}
		if _, seen := c.seen[id]; seen {
			continue
		}
		c.seen[id] = struct{}{}
		var fenced job.Amount
		for _, name := range j.Run.Placement.Hosts() {
			var here load
			for _, slice := range j.Spec.HeldOn(&c.hosts[name].Hardware, j.Run.Placement) {
				here.Add(slice)
			}
			if here.CPUs == 0 || here.Mem == 0 {
				c.t.Fatalf("job %s holds only %+v of %s", j.ID, here.Slice, name)
			}
			fenced = job.Amount{CPUs: fenced.CPUs + int64(here.CPUs), GPUs: fenced.GPUs + int64(here.GPUs), Mem: fenced.Mem + here.Mem}
		}
		_, excepted := c.excepted[j.ID.Seq]
		over := j.Queue == "low" && fenced.Mem > 12*gb || j.Queue == "workq" && fenced.CPUs > 12
		if fenced != j.Run.Held || over && !excepted {
			c.t.Fatalf("job %s in %s has %+v, and counts for %+v", j.ID, j.Queue, fenced, j.Run.Held)
		}
	}
}

func (c *busyCluster) checkRunLimits() {
	var jobs, foreseen []*job.Job
	licences := map[string]int64{}
	for _, j := range c.Active() {
		if _, excepted := c.excepted[j.ID.Seq]; !excepted {
			licences[j.Spec.User] += j.Spec.Resources.N("licence")
		}
		if licences[j.Spec.User] > 3 {
			c.t.Fatalf("licences: %v", licences)
		}
		if j.Run.Paused {
			c.stretched[j.ID.Seq] = struct{}{}
		}
		if _, excepted := c.excepted[j.ID.Seq]; excepted || c.config.Queues[j.Queue].Reservation != "" {
			continue
		}
		jobs = append(jobs, j)
		if _, stretched := c.stretched[j.ID.Seq]; !stretched && j.State == job.Running {
			foreseen = append(foreseen, j)
		}
	}
	for _, together := range [][]*job.Job{jobs, append(foreseen, c.ChargedReservations()...)} {
		used := map[string]int64{}
		for _, j := range together {
			used["jobs of "+j.Spec.User]++
			used["GPUs of "+j.Spec.User] += j.Run.Held.GPUs
			used["memory of "+j.Spec.Project] += j.Run.Held.Mem
		}
		for what, most := range map[string]int64{"jobs of bob": 3, "GPUs of alice": 3, "GPUs of bob": 3, "memory of ice": 28 * gb} {
			if used[what] > most {
				c.t.Fatalf("%s: %d of %d", what, used[what], most)
			}
		}
	}
}

func (c *busyCluster) checkQueueLength() {
	var jobs int64
	for j := range c.Snapshot().Jobs {
		_, excepted := c.excepted[j.ID.Seq]
		if !excepted && (j.Queue == "low" || !j.State.Active() && slices.Contains(j.Spec.Queues, "low")) {
			jobs += weight(j)
		}
	}
	if jobs > 6 {
		c.t.Fatalf("low has %d jobs", jobs)
	}
}

// checkBudgets lets only a cut overdraw an account, and then by nothing that waits or starts later.
func (c *busyCluster) checkBudgets() {
	for _, balance := range c.Balances(admin) {
		what := fmt.Sprint(balance.Resource, " of ", balance.Account)
		var owed int64
		for _, j := range append(c.Active(), c.ChargedReservations()...) {
			held := map[string]int64{"licence": j.Spec.Resources.N("licence")}
			if !j.Spec.Holding.Prepaid {
				held["ncpus"], held["ngpus"] = j.Run.Held.CPUs, j.Run.Held.GPUs
			}
			if j.Spec.Account == balance.Account {
				owed += held[balance.Resource] * j.Run.Walltime
			}
		}
		before := c.earlier[what]
		total := balance.Spent + balance.Promised
		onlyCut := total <= before.Spent+before.Promised && c.promised[balance.Account].waiting[balance.Resource] == 0
		if total > balance.Budget && !onlyCut || owed > balance.Promised || balance.Spent < before.Spent {
			c.t.Fatalf("%s: %+v, after %+v, and what runs may cost %d", what, balance, before, owed)
		}
		c.earlier[what] = balance
	}
}
