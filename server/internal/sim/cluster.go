// Package sim runs the server's own state and scheduler on a virtual clock.
package sim

import (
	"cmp"
	"container/heap"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/layout"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// epoch is the server's time at a simulation's 0, which the server would read as "never".
const epoch = 1_000_000_020

// cluster plays the hosts: a job runs for its runtime or its walltime, and one that is stopped uses all its grace time.
type cluster struct {
	*state.State
	now      int64
	runtimes map[uint64]int64 // by job number
	runs     map[job.ID]*run
	ends     endings
	// changed is told of each run that begins, is stopped, pauses or goes on, and ended of each that ends.
	changed func(*job.Job)
	ended   func(j *job.Job, seconds int64)
}

type run struct {
	id      job.ID
	length  int64
	done    int64 // seconds that it had run at since
	since   int64
	paused  bool
	stopped bool // it will end before its work is done
	endsAt  int64
}

func newCluster(site *layout.Layout) (*cluster, error) {
	c := &cluster{
		State: state.New(), now: epoch, runtimes: map[uint64]int64{}, runs: map[job.ID]*run{},
		changed: func(*job.Job) {}, ended: func(*job.Job, int64) {},
	}
	if _, err := c.Found(c.now, cmp.Or(site.Name, "sim"), site.Qmgr, site.Hosts); err != nil {
		return nil, err
	}
	for _, host := range site.Hosts {
		c.ReportHost(c.now, state.HostNews{Name: host.Name, Incarnation: "simulated", Abilities: momapi.AllAbilities, Up: true})
	}
	return c, nil
}

func caller(user, group string) state.Caller {
	return state.Caller{Caller: api.Caller{User: user, UID: 1, Groups: []string{cmp.Or(group, user)}, Host: "login"}, Founder: true} // a replayed job may be root's
}

func (c *cluster) submit(by state.Caller, settings []attr.Setting, runtime int64) (*job.Job, error) {
	admitted, err := c.Admit(c.now, by, state.Submitting(&api.Submission{Settings: settings}))
	if err == nil {
		c.runtimes[admitted.Job.ID.Seq] = runtime
	}
	return admitted.Job, err
}

// schedule lets the server decide, and does what it has decided.
func (c *cluster) schedule() {
	c.Schedule(c.now)
	out := c.Drain()
	for _, id := range out.Runs {
		if j := c.Job(id); j != nil && j.State.Active() {
			c.follow(j)
			c.changed(j)
		}
	}
	for _, j := range out.Finished {
		if !j.ID.IsSubjob() {
			delete(c.runtimes, j.ID.Seq)
		}
	}
}

func (c *cluster) follow(j *job.Job) {
	r := c.runs[j.ID]
	if r == nil {
		r = &run{id: j.ID, since: c.now, endsAt: -1}
		c.runs[j.ID] = r
	}
	r.catchUp(c.now)
	r.paused, r.length = j.Run.Paused, c.runtimes[j.ID.Seq]
	if j.Run.Walltime != 0 {
		r.length = min(r.length, j.Run.Walltime)
	}
	endsAt := c.now + max(0, r.length-r.done)
	switch stop := j.Run.Stop; {
	case r.paused:
		endsAt = -1
	case stop != nil && r.stopped:
		endsAt = min(r.endsAt, c.now+stop.Grace)
	case stop != nil && c.now+stop.Grace < endsAt:
		endsAt, r.stopped = c.now+stop.Grace, true
	}
	if endsAt != r.endsAt && endsAt >= 0 {
		heap.Push(&c.ends, ending{endsAt, r})
	}
	r.endsAt = endsAt
}

func (r *run) catchUp(now int64) {
	if !r.paused {
		r.done += now - r.since
	}
	r.since = now
}

// nextEnd returns when the next run ends, or 0.
func (c *cluster) nextEnd() int64 {
	for len(c.ends) > 0 {
		if next := c.ends[0]; next.at == next.run.endsAt {
			return next.at
		}
		heap.Pop(&c.ends)
	}
	return 0
}

// next returns the first moment, up to limit, at which a run ends or the server wants to be woken.
func (c *cluster) next(limit int64) int64 {
	if wake := c.WakeAt(); wake != 0 {
		limit = min(limit, max(wake, c.now+1))
	}
	return min(limit, cmp.Or(c.nextEnd(), limit))
}

// moveTo sets the clock, and ends the runs that are due.
func (c *cluster) moveTo(now int64) {
	for c.now = now; c.nextEnd() == now; {
		r := heap.Pop(&c.ends).(ending).run
		r.catchUp(now)
		r.endsAt = -1
		delete(c.runs, r.id)
		c.ended(c.Job(r.id), r.done)
		c.EndRun(now, state.Outcome{ID: r.id, Used: job.Usage{Walltime: r.done}, Heeded: r.stopped})
	}
}

// ending is out of date if its run has since been given another.
type ending struct {
	at  int64
	run *run
}

type endings []ending

func (e endings) Len() int { return len(e) }
func (e endings) Less(a, b int) bool {
	return cmp.Or(cmp.Compare(e[a].at, e[b].at), e[a].run.id.Compare(e[b].run.id)) < 0
}
func (e endings) Swap(a, b int) { e[a], e[b] = e[b], e[a] }
func (e *endings) Push(x any)   { *e = append(*e, x.(ending)) }
func (e *endings) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
