package state

import (
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/hookrun"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
	"github.com/kerf-hpc/kerf/vnode"
)

var (
	alice = Caller{Caller: api.Caller{User: "alice", UID: 1, Groups: []string{"lab"}, Host: "login"}}
	bob   = Caller{Caller: api.Caller{User: "bob", UID: 2, Groups: []string{"guests"}, Host: "login"}}
	oscar = Caller{Caller: api.Caller{User: "oscar", UID: 3, Groups: []string{"staff"}, Host: "login"}, Access: attr.Operator}
	admin = Caller{Caller: api.Caller{User: "root", Host: "head"}, Access: attr.Manager}
)

const anyoneReserves = "set server acl_resv_user_enable=True,acl_resv_users=*\n"

// cluster is a state with two hosts of 8 cores and 2 GPUs, a clock, and all that it has put out.
type cluster struct {
	*State
	t       testing.TB
	now     int64
	events  []Event
	records []accounting.Record
	over    map[job.ID]*job.Job
	hook    func(hookrun.Request) hookrun.Result
}

func newCluster(t testing.TB, qmgr string) *cluster {
	c := &cluster{State: New(), t: t, now: 1_000_000, over: map[job.ID]*job.Job{}}
	c.Past = func(id job.ID) (*job.Job, error) { return c.over[id], nil }
	hosts := []vnode.Host{emulated("n1", 2), emulated("n2", 2)}
	_, err := c.Found(c.now, "head", "", hosts)
	c.must(err)
	c.qmgr(qmgr)
	for _, host := range hosts {
		c.ReportHost(c.now, HostNews{Name: host.Name, Incarnation: "first", Abilities: momapi.AllAbilities, Up: true})
	}
	return c
}

func emulated(name string, gpus int) vnode.Host {
	host, _ := vnode.Emulate(name, vnode.Shape{CPUs: 8, Mem: 16 << 30, GPUs: gpus, GPUModel: "A100", GPUMem: 40 << 30})
	return host
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) refused(err error, words string) {
	c.t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		c.t.Errorf("got %v; want an error that says %q", err, words)
	}
}

func (c *cluster) qmgr(script string) {
	c.t.Helper()
	_, err := c.Configure(c.now, script)
	c.must(err)
	c.step()
}

func (c *cluster) step() {
	c.Schedule(c.now)
	out := c.Drain()
	c.events, c.records = append(c.events, out.Events...), append(c.records, out.Records...)
	for _, j := range out.Finished {
		c.over[j.ID] = j
	}
}

// settings reads "queue=q ncpus=2". A name that is no attribute is a resource.
func settings(words string) (all []attr.Setting) {
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		switch _, err := job.Attributes.Find(name); {
		case name == "J":
			all = append(all, attr.Setting{Name: "array_indices_submitted", Value: value})
		case err == nil:
			all = append(all, attr.Setting{Name: name, Value: value})
		default:
			all = append(all, attr.Setting{Name: "Resource_List", Key: name, Value: value})
		}
	}
	return all
}

func (c *cluster) try(caller Caller, words string) (string, error) {
	admitted, err := c.propose(caller, Submitting(&api.Submission{Settings: settings(words)}))
	if err != nil {
		return "", err
	}
	return admitted.Job.ID.String(), nil
}

func (c *cluster) submit(words string) string {
	c.t.Helper()
	id, err := c.try(alice, words)
	c.must(err)
	return id
}

func (c *cluster) refuses(words, cause string) {
	c.t.Helper()
	_, err := c.try(alice, words)
	c.refused(err, cause)
}

func (c *cluster) order(caller Caller, action api.Action, name string) error {
	defer c.step()
	return c.Control(c.now, caller, api.Order{Action: action}, name)
}

func (c *cluster) alter(caller Caller, name, words string) error {
	_, err := c.propose(caller, Altering(name, settings(words)))
	return err
}

func (c *cluster) move(caller Caller, name, queue string) error {
	_, err := c.propose(caller, Moving(name, queue))
	return err
}

// reserve asks for a reservation from so many seconds on, and returns its queue.
func (c *cluster) reserve(caller Caller, after, seconds int64, words string) (string, error) {
	r := api.Reservation{Start: c.now + after, End: c.now + after + seconds, Users: []string{"alice", "bob"}}
	for _, setting := range settings(words) {
		if setting.Name == "Account_Name" {
			r.Account = setting.Value
		} else {
			r.Resources = append(r.Resources, setting)
		}
	}
	admitted, err := c.propose(caller, Reserving(r))
	return strings.TrimSuffix(admitted.ID, ".head"), err
}

// propose takes a proposal through the door as the server does.
func (c *cluster) propose(caller Caller, p *Proposal) (Admitted, error) {
	defer c.step()
	if p.NeedsReview(c.config) {
		c.Parse(caller, p)
		p.Review(c)
	}
	return c.Admit(c.now, caller, p)
}

// withHook has a function stand for a hook at some events.
func (c *cluster) withHook(events string, hook func(hookrun.Request) hookrun.Result) {
	c.qmgr(`create hook rule event="` + events + `"`)
	_, err := c.Manage(c.now, admin, api.Directive{Verb: api.Import, Object: api.Hook, Names: []string{"rule"}, ContentType: hookrun.Executable, Content: []byte("#!/bin/sh")})
	c.must(err)
	c.hook = hook
}

func (c *cluster) RunHooks(request hookrun.Request) hookrun.Result {
	if !hookrun.Any(c.config.HookList, request.Event) {
		return hookrun.Result{}
	}
	return c.hook(request)
}

func (c *cluster) Attributes(j *job.Job) attr.List { return job.Attributes.Show(j, nil) }

func (c *cluster) job(name string) *job.Job {
	c.t.Helper()
	j, err := c.One(admin, name)
	c.must(err)
	return j
}

func (c *cluster) exit(name string, status int32) {
	c.t.Helper()
	j := c.job(name)
	c.EndRun(c.now, Outcome{ID: j.ID, Status: status, Heeded: true, Used: job.Usage{Walltime: c.now - j.Run.Started}})
	c.step()
}

func (c *cluster) attr(name, attribute string) string {
	attribute, key, _ := strings.Cut(attribute, ".")
	return job.Attributes.Show(c.job(name), nil).Get(attribute, key)
}

// are checks the state of each job against its letter.
func (c *cluster) are(letters string, names ...string) {
	c.t.Helper()
	got := ""
	for _, name := range names {
		got += c.job(name).State.String()
	}
	if got != letters {
		c.t.Errorf("jobs %v are %s, not %s", names, got, letters)
	}
}
