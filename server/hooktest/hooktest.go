// Package hooktest runs a hook against a described job, without a cluster.
package hooktest

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/hookrun"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/layout"
	"github.com/kerf-hpc/kerf/internal/momapi"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

// Trial is one run of a hook.
type Trial struct {
	Hook        momapi.Hook // with one event
	User, Group string
	Qsub        []string // the arguments that describe the job
	Qalter      []string // and those that change it, in modifyjob
	Layout      *layout.Layout
	Qmgr        string
	Log         *slog.Logger
}

// Run runs the hook for real: what it does to this machine is done.
func (t Trial) Run(ctx context.Context) (Outcome, error) {
	if err := hookrun.Check(t.Hook); err != nil {
		return Outcome{}, err
	}
	dir, err := os.MkdirTemp("", "kerf-hook-")
	if err != nil {
		return Outcome{}, err
	}
	defer os.RemoveAll(dir)
	request, err := t.request(dir)
	if err != nil {
		return Outcome{}, err
	}
	runner := hookrun.New(filepath.Join(dir, "hooks"), t.Log)
	defer runner.Close()
	return outcomeOf(request, runner.Run(ctx, []momapi.Hook{t.Hook}, request)), nil
}

func (t Trial) request(dir string) (hookrun.Request, error) {
	cluster, err := t.site()
	if err != nil {
		return hookrun.Request{}, err
	}
	event := hooks.Event(t.Hook.Events[0])
	request := hookrun.Request{Event: event, Server: cluster.name, Resources: cluster.resources, Lookup: cluster.lookup}
	if hookrun.OnHost(event) {
		request.Host, request.FirstHost = &cluster.hosts[0], true
	}
	switch aboutJob := strings.Contains(string(event), "job"); {
	case len(t.Qalter) > 0 && event != hooks.ModifyJob:
		return request, fmt.Errorf("only modifyjob has a change to the job, and the event is %s", event)
	case event == hooks.ResvSub:
		return t.reservation(dir, cluster, request)
	case !aboutJob && len(t.Qsub) > 0:
		return request, fmt.Errorf("%s has no job, so %+q is left over", event, t.Qsub[0])
	case !aboutJob:
		return request, nil
	}
	submission, err := cluster.submission(dir, t.Qsub)
	if err != nil {
		return request, err
	}
	if event == hooks.QueueJob || event == hooks.ModifyJob || event == hooks.MoveJob {
		request.Requestor, request.RequestorHost = t.User, submitHost
	}
	if event == hooks.QueueJob {
		request.Job = hookrun.Submitted(submission, cluster.resources)
		return request, nil
	}
	j, err := t.job(cluster, submission, event)
	if err != nil {
		return request, err
	}
	request.JobID, request.Job = j.ID.On(cluster.name), job.Attributes.Show(j, nil)
	request.Lookup = withJob(request)
	switch event {
	case hooks.ModifyJob:
		changes, err := alterations(t.Qalter)
		if err == nil {
			changes, err = cluster.spellOut(changes)
		}
		request.OldJob, request.Job = request.Job, hookrun.Altered(changes, cluster.resources)
		return request, err
	case hooks.MoveJob:
		request.OldJob = hookrun.Moved(request.Job, cluster.server.DefaultQueue)
	case hooks.ExecJobLaunch:
		request.Env = append(slices.Clone(submission.Variables), "PBS_JOBID="+request.JobID, "USER="+t.User, "PATH=/bin:/usr/bin")
		if request.Argv = submission.Command; request.Argv == nil {
			request.Argv = []string{"/bin/bash"}
		}
	}
	return request, nil
}

// reservation makes the job that is described a reservation, which begins in an hour and lasts for its walltime.
func (t Trial) reservation(dir string, cluster *site, request hookrun.Request) (hookrun.Request, error) {
	const hour = 3600
	submission, err := cluster.submission(dir, t.Qsub)
	if err != nil {
		return request, err
	}
	j := &job.Job{Spec: &job.Spec{Server: request.Server, User: t.User}}
	if err := set(job.Attributes, j, api.Directive{Settings: submission.Settings}, request.Resources); err != nil {
		return request, err
	}
	r := api.Reservation{Name: j.Name, Account: j.Spec.Account, Project: j.Spec.Project, Start: cmp.Or(j.Spec.NotBefore, time.Now().Unix()+hour)}
	r.End = r.Start + cmp.Or(j.Spec.Asked.N("walltime"), hour)
	for _, resource := range j.Spec.Asked.Without("walltime") {
		r.Resources = append(r.Resources, attr.Setting{Name: "Resource_List", Key: resource.Name, Value: resource.Value.String()})
	}
	request.Requestor, request.RequestorHost, request.Job = t.User, submitHost, hookrun.Reserved(&r, request.Resources)
	return request, nil
}

const submitHost = "login1"

func (t Trial) site() (*site, error) {
	shape := cmp.Or(t.Layout, &layout.Layout{})
	hosts := shape.Hosts
	if len(hosts) == 0 {
		host, err := vnode.Emulate("node1", vnode.Shape{CPUs: 32, Mem: 256 << 30, GPUs: 2, GPUModel: "A100", GPUMem: 40 << 30})
		if err != nil {
			return nil, err
		}
		hosts = []vnode.Host{host}
	}
	return newSite(cmp.Or(shape.Name, "head"), hosts, shape.Qmgr+"\n"+t.Qmgr)
}

// job returns the job as far along as the event, with all its chunks on the first vnode. No default or limit applies.
func (t Trial) job(cluster *site, submission *api.Submission, event hooks.Event) (*job.Job, error) {
	now := time.Now().Unix()
	j := &job.Job{
		ID: job.ID{Seq: 1, Index: job.Single}, State: job.Queued, Queue: cluster.server.DefaultQueue, Created: now, Modified: now,
		Arguments: submission.Arguments, Shown: &job.Shown{Variables: submission.Variables},
		Spec: &job.Spec{Server: cluster.name, User: t.User, Group: t.Group, Host: submitHost, WorkDir: submission.WorkDir, Terminal: submission.Terminal},
	}
	if err := set(job.Attributes, j, api.Directive{Settings: submission.Settings}, cluster.resources); err != nil {
		return nil, err
	}
	asked := j.Spec.Asked
	chunks, err := selectspec.Parse(cmp.Or(asked.Text("select"), "1"), cluster.resources)
	if err != nil {
		return nil, err
	}
	perChunk := slices.DeleteFunc(slices.Clone(asked), func(r selectspec.Resource) bool {
		def, _ := cluster.resources.Find(r.Name)
		return !def.PerChunk
	})
	j.Spec.Select = chunks.WithDefaults(perChunk.WithDefaults(selectspec.Resources{{Name: "ncpus", Value: selectspec.Count(1)}}))
	totals, err := j.Spec.Select.Totals(cluster.resources)
	j.Spec.Resources = asked.WithDefaults(totals).Sorted()
	if event != hooks.ModifyJob && event != hooks.MoveJob {
		j.State, j.RunCount, j.Run = job.Running, 1, runOn(&cluster.hosts[0], j.Spec.Select, now)
	}
	if event == hooks.ExecJobEpilogue || event == hooks.ExecJobEnd {
		j.State, j.End = job.Exiting, &job.End{Time: now, Ran: true}
	}
	return j, err
}

func runOn(host *vnode.Host, chunks selectspec.Select, now int64) *job.Run {
	var slots, vnodes []string
	for _, term := range chunks {
		held := host.Vnodes[0].Name
		for _, name := range []string{"ncpus", "mem", "ngpus"} {
			if value, has := term.Resources.Get(name); has && value.Type == selectspec.Bytes {
				held += ":" + name + "=" + selectspec.Kilobytes(value.N).String()
			} else if has {
				held += ":" + name + "=" + value.String()
			}
		}
		for range term.Count {
			slots = append(slots, fmt.Sprintf("%s/%d*%d", host.Name, len(slots), term.Resources.N("ncpus")))
			vnodes = append(vnodes, "("+held+")")
		}
	}
	return &job.Run{Started: now, ExecHost: strings.Join(slots, "+"), ExecVnode: strings.Join(vnodes, "+")}
}
