package core

import (
	"iter"
	"math"
	"slices"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/hookrun"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// site is who hooks act as.
var site = state.Caller{Caller: api.Caller{User: "hook"}, Access: attr.Manager}

// runHooks must not be called in the loop, which hooks may ask questions of.
func (l *leader) runHooks(all []config.Hook, request hookrun.Request) hookrun.Result {
	request.Server, request.Resources, request.Lookup = l.name, l.config.Load().Catalogue, l.lookup
	result := l.hooks.Run(l.ctx, all, request)
	if len(result.Vnodes)+len(result.Labels) > 0 {
		_ = l.change(func(now int64) error { // a leader that is deposed changes nothing
			for _, change := range result.Vnodes {
				if err := l.state.WithdrawNamed(now, change); err != nil {
					l.log.Warn("a hook names an unknown vnode", "event", request.Event, "vnode", change.Name)
				}
			}
			for host, settings := range result.Labels {
				if err := l.label(now, host, settings); err != nil {
					l.log.Warn("a hook's resources were refused", "event", request.Event, "host", host, "err", err)
				}
			}
			return nil
		})
	}
	return result
}

func (l *leader) lookup(object api.Object, name string) (records []attr.Record, err error) {
	if object == hookrun.Jobs {
		return l.lookupJobs(name)
	}
	query := api.ObjectQuery{Object: object}
	if name != "" {
		query.Names, err = expandNames(object, []string{name})
	}
	for more := true; more && err == nil; more = query.Cursor != "" {
		err = l.view(func(now int64) error {
			page, err := l.state.List(now, site, query)
			records, query.Cursor = append(records, page.Records...), page.Cursor
			return err
		})
	}
	return records, err
}

func (l *leader) lookupJobs(name string) (records []attr.Record, err error) {
	var found iter.Seq[*job.Job]
	err = l.view(func(int64) error {
		found = l.jobsNamed(name)
		return nil
	})
	if err != nil {
		return nil, err
	}
	jobs := slices.Collect(found)
	err = l.viewEach(len(jobs), func(now int64, i int) {
		if jobs[i].State.Active() {
			jobs[i] = l.live(now, jobs[i])
		}
	})
	if err != nil {
		return nil, err
	}
	for _, j := range jobs {
		records = append(records, attr.Record{Name: j.ID.On(l.name), Attrs: l.Attributes(j)})
	}
	return records, nil
}

// jobsNamed returns the unfinished job that a hook names, or all for "".
func (l *leader) jobsNamed(name string) iter.Seq[*job.Job] {
	if name == "" {
		return l.state.Frozen()
	}
	var jobs []*job.Job
	if j, err := l.state.One(site, name); err == nil && !j.State.Over() {
		jobs = append(jobs, j)
	}
	return slices.Values(jobs)
}

// vet asks runjob hooks about a run that no host has heard of yet. It reports whether the run has ended.
func (l *leader) vet(now int64, r *run, j *job.Job) (ended bool) {
	if j.Run.Stop != nil {
		l.endRun(now, r, state.Outcome{ID: j.ID, Heeded: true})
		return true
	}
	if r.vetting {
		return false
	}
	r.vetting = true
	l.afterCommit(func() {
		defer l.gates.enter(l.ctx, vetting, j.Spec.User)()
		result := l.runHooks(l.config.Load().HookList, hookrun.Request{
			Event: hooks.RunJob, Requestor: "Scheduler", RequestorHost: l.name, JobID: j.ID.On(l.name), Job: l.Attributes(j),
		})
		if l.ctx.Err() == nil {
			l.enqueue(task{run: func(now int64) { l.vetted(now, r, result) }})
		}
	})
	return false
}

func (l *leader) vetted(now int64, r *run, result hookrun.Result) {
	id, comment := r.id.Job, oneLine(result.Rejection)
	switch {
	case l.runs[id] != r || l.state.Job(id).Run.Stop != nil:
	case result.Rejection == "":
		l.state.Approve(now, id)
	case result.Delete:
		l.state.Abort(now, id, comment)
	default:
		l.endRun(now, r, state.Outcome{ID: id, Retry: true, Comment: "Not Running: " + comment})
		if len(result.Settings) == 0 {
			return
		}
		if err := l.state.Postpone(now, id, result.Settings); err != nil {
			l.log.Warn("a runjob hook's change was refused", "hook", result.Hook, "job", id, "err", err)
		}
	}
}

// runPeriodic starts each periodic hook that is due. Its interval counts from the end of its last run.
func (l *leader) runPeriodic(now int64) {
	for _, hook := range l.state.Config().HookList {
		last, seen := l.chores.periodic[hook.Name]
		switch one := []config.Hook{hook}; {
		case !hookrun.Any(one, hooks.Periodic):
		case !seen:
			l.chores.periodic[hook.Name] = now
		case now-hook.Freq >= last:
			l.chores.periodic[hook.Name] = math.MaxInt64
			l.afterCommit(func() {
				if result := l.runHooks(one, hookrun.Request{Event: hooks.Periodic}); result.Rejection != "" {
					l.log.Warn("a periodic hook failed", "hook", hook.Name, "cause", result.Rejection)
				}
				l.enqueue(task{readOnly: true, run: func(now int64) { l.chores.periodic[hook.Name] = now }})
			})
		}
	}
}
