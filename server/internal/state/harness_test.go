package state

import (
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
	"github.com/kerf-hpc/kerf/vnode"
)

var (
	alice = Caller{Caller: api.Caller{User: "alice", UID: 1, Groups: []string{"lab"}, Host: "login"}}
	bob   = Caller{Caller: api.Caller{User: "bob", UID: 2, Groups: []string{"guests"}, Host: "login"}}
	admin = Caller{Caller: api.Caller{User: "root", Host: "head"}, Access: attr.Manager}
)

// cluster is a state with two hosts of 8 cores and 2 GPUs, a clock, and all that it has put out.
type cluster struct {
	*State
	t       testing.TB
	now     int64
	events  []Event
	records []accounting.Record
	over    map[job.ID]*job.Job
}

func newCluster(t testing.TB, qmgr string) *cluster {
	c := &cluster{State: New(), t: t, now: 1_000_000, over: map[job.ID]*job.Job{}}
	c.Past = func(id job.ID) *job.Job { return c.over[id] }
	hosts := []vnode.Host{emulated("n1", 2), emulated("n2", 2)}
	_, err := c.Found(c.now, "head", "", hosts)
	c.must(err)
	c.qmgr(qmgr)
	for _, host := range hosts {
		c.ReportHost(c.now, HostNews{Name: host.Name, Incarnation: "first", Up: true})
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
	defer c.step()
	j, _, err := c.Submit(c.now, caller, Request{Submission: &api.Submission{Settings: settings(words)}})
	if err != nil {
		return "", err
	}
	return j.ID.String(), nil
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
	defer c.step()
	return c.Alter(c.now, caller, name, settings(words), nil)
}

func (c *cluster) job(name string) *job.Job {
	c.t.Helper()
	j, err := c.One(name)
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
