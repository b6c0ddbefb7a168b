package state

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
	"github.com/kerf-hpc/kerf/server/internal/sched"
	"github.com/kerf-hpc/kerf/vnode"
)

const busySite = `create queue low queue_type=e,enabled=True,started=True,Priority=-1,preemptible=requeue
create queue nap queue_type=e,enabled=True,started=True,Priority=-2,preemptible=suspend
create queue in queue_type=r,enabled=True,started=True,route_destinations="low,workq"
set queue low max_queued="[o:PBS_ALL=6]"
set queue workq max_queued="[o:PBS_ALL=20]"
create account grant budget.ncpus=1000:00:00
set server max_queued="[u:PBS_GENERIC=40]",max_run="[u:bob=3]"`

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// act does something at random. Much of it is refused, which must change nothing.
func (c *cluster) act(random *rand.Rand) {
	name := "1"
	if live := slices.Collect(c.Snapshot().Jobs); len(live) > 0 {
		name = pick(random, live...).ID.String()
	}
	element := fmt.Sprintf("%d[%s]", c.lastSeq-random.Uint64N(3), pick(random, "1", "4", "2-5"))
	switch active := c.Active(); random.IntN(12) {
	case 0, 1, 2, 3:
		_, _ = c.try(pick(random, alice, bob), fmt.Sprint(
			pick(random, "", "ncpus=6 ", "select=2:ngpus=1 place=scatter ", "select=2:ncpus=8 ", "ngpus=2 walltime=100 Account_Name=grant "),
			pick(random, "", "", "queue=low ", "queue=nap ", "queue=in ", "queue=workq,low ", fmt.Sprintf("queue=R%d,workq ", c.lastSeq)),
			pick(random, "", "", "", "J=1-5 ", "J=1-5%1 ", "Hold_Types=u ", "Rerunable=n ", fmt.Sprint("Execution_Time=", c.now+30, " ")),
			pick(random, "", "", "", "depend=on:1", "depend="+pick(random, "after", "afterok", "afternotok", "afterany", "beforeok", "runone")+":"+name)))
	case 4, 5, 6:
		if len(active) > 0 {
			retry := random.IntN(6) == 0
			c.EndRun(c.now, Outcome{ID: pick(random, active...).ID, Status: random.Int32N(2), Heeded: random.IntN(4) > 0, Retry: retry, Used: job.Usage{Walltime: 5}})
		}
	case 7, 8:
		order := pick(random, api.Order{Action: api.Delete}, api.Order{Action: api.Delete, Erase: true}, api.Order{Action: api.Hold}, api.Order{Action: api.Release, Text: "us"},
			api.Order{Action: api.Rerun}, api.Order{Action: api.Run}, api.Order{Action: api.Move, Text: "low"},
			api.Order{Action: api.Signal, Text: "suspend"}, api.Order{Action: api.Signal, Text: "resume"})
		_ = c.Control(c.now, admin, order, pick(random, name, name, element))
	case 9:
		_ = c.alter(admin, name, pick(random, "walltime=50", "select=1:ncpus=2", "max_run_subjobs=2", "depend=afterany:"+fmt.Sprint(c.lastSeq)))
		_ = c.Swap(c.now, admin, name, fmt.Sprint(c.lastSeq))
	case 10:
		c.shake(random, pick(random, "n1", "n2"))
	default:
		if c.now += random.Int64N(50); random.IntN(4) == 0 {
			_, _ = c.Reserve(c.now, alice, api.Reservation{Start: c.now + 20, End: c.now + 120, Resources: settings("select=1:ncpus=2")})
		}
	}
	c.step()
}

// shake restarts a host, or changes its hardware, or removes it and lets it join again.
func (c *cluster) shake(random *rand.Rand, name string) {
	if c.Host(name) != nil && random.IntN(6) == 0 {
		c.RemoveHost(c.now, name)
		return
	}
	hardware := emulated(name, pick(random, 2, 2, 2, 1))
	c.ReportHost(c.now, HostNews{Name: name, Hardware: &hardware, Incarnation: pick(random, "first", "first", "second"), Up: random.IntN(5) > 0})
}

// facts is all of a state but its scheduler, whose indexes depend on the order of events.
type facts struct {
	Head     header
	Jobs     []*job.Job
	Counts   map[string]Counts
	Holdings map[string]int64
	Balances []api.Balance
	Active   []*job.Job
}

func factsOf(s *State) facts {
	snapshot := s.Snapshot()
	f := facts{Head: snapshot.head, Jobs: slices.Collect(snapshot.Jobs), Counts: map[string]Counts{}, Holdings: map[string]int64{}, Balances: s.Balances(admin), Active: s.Active()}
	f.Head.Sched = sched.Saved{}
	for queue := range s.config.Queues {
		f.Counts[queue] = s.Counts(queue)
	}
	for key, held := range s.holdings {
		f.Holdings[fmt.Sprint(key)] = held.jobs
	}
	return f
}

func (c *cluster) sameAs(other *State, how string) {
	c.t.Helper()
	// Comparing encodings is far quicker than cmp, which is only for the message.
	canonical, _ := cbor.CanonicalEncOptions().EncMode()
	want, got := factsOf(c.State), factsOf(other)
	wanted, err := canonical.Marshal(want)
	c.must(err)
	if found, _ := canonical.Marshal(got); !bytes.Equal(wanted, found) {
		c.t.Fatalf("the state differs after %s:\n%s", how, cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(bundle{})))
	}
}

func (c *cluster) reloaded() *State { return c.load(c.Snapshot()) }

func (c *cluster) load(snapshot Snapshot) *State {
	var stored bytes.Buffer
	c.must(snapshot.Write(&stored))
	opened, err := Open(&stored)
	c.must(err)
	loaded, err := opened.Load(opened.Jobs)
	c.must(err)
	loaded.Past = c.Past
	return loaded
}

func (c *cluster) replayOn(follower *State) (records []accounting.Record) {
	var events []Event
	c.must(wire.Decode(wire.Encode(c.events), &events))
	for _, event := range events {
		follower.Apply(event)
	}
	c.events = nil
	return follower.Drain().Records
}

func TestAFollowerAndASnapshotMatchTheLeader(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, c, follower := rand.New(rand.NewPCG(seed, 0)), newCluster(t, busySite), New()
			var replayed []accounting.Record
			for range 6 {
				for range 60 {
					c.act(random)
					c.checkNothingIsOverbooked()
				}
				replayed = append(replayed, c.replayOn(follower)...)
				c.sameAs(follower, "a replay")
				c.sameAs(c.reloaded(), "a snapshot")
				// Either may take over.
				follower.Past = c.Past
				c.State, follower = pick(random, follower, c.reloaded()), c.reloaded()
			}
			c.drain()
			replayed = append(replayed, c.replayOn(follower)...)
			same := func(a, b accounting.Record) bool {
				return a.Serial == b.Serial && a.Kind == b.Kind && a.Job.ID == b.Job.ID
			}
			if !slices.EqualFunc(c.records, replayed, same) {
				t.Error("a replay gives other accounting records")
			}
			c.checkEachRunIsAccountedOnce()
		})
	}
}

func (c *cluster) checkNothingIsOverbooked() {
	for name, h := range c.hosts {
		for i, load := range c.loads(h) {
			if v := h.Hardware.Vnodes[i]; load.CPUs > v.CPUs || load.GPUs > 1 || load.Mem > v.Mem {
				c.t.Fatalf("vnode %d of %s holds %+v", i, name, load)
			}
		}
	}
}

// drain lifts every hold and ends every run. No job may then be left behind.
func (c *cluster) drain() {
	for range 500 {
		for _, hardware := range []vnode.Host{emulated("n1", 2), emulated("n2", 2)} {
			c.ReportHost(c.now, HostNews{Name: hardware.Name, Hardware: &hardware, Incarnation: "first", Up: true})
		}
		for j := range c.Snapshot().Jobs {
			if j.State == job.Held {
				_ = c.Control(c.now, admin, api.Order{Action: api.Release, Text: "us"}, j.ID.String())
			}
		}
		for _, j := range c.Active() {
			c.EndRun(c.now, Outcome{ID: j.ID, Heeded: true})
		}
		c.now += 30
		if c.step(); c.jobs.count == 0 && len(c.holdings) == 0 {
			return
		}
	}
	c.t.Fatalf("jobs are left behind, such as %+v", slices.Collect(c.Snapshot().Jobs)[0])
}

func (c *cluster) checkEachRunIsAccountedOnce() {
	open := map[job.ID]bool{}
	for _, record := range c.records {
		switch id := record.Job.ID; record.Kind {
		case accounting.Started, accounting.Ended, accounting.Rerun:
			if open[id] == (record.Kind == accounting.Started) {
				c.t.Fatalf("job %s has a record %c out of turn", id, record.Kind)
			}
			open[id] = !open[id]
		}
	}
	for id, running := range open {
		if running {
			c.t.Errorf("job %s has no end record", id)
		}
	}
}

func TestDependentsAreDroppedInOneOrderAfterASnapshot(t *testing.T) {
	c := newCluster(t, "set server scheduling=False")
	parent, late := c.submit(""), c.submit("")
	c.submit("depend=afterok:" + parent)
	c.must(c.alter(alice, late, "depend=afterok:"+parent))
	follower := c.reloaded()
	c.events, c.records = nil, nil
	c.must(c.order(alice, api.Delete, parent))
	if !slices.EqualFunc(c.records, c.replayOn(follower), func(a, b accounting.Record) bool { return a.Job.ID == b.Job.ID }) {
		t.Error("a serial number stands for another job's record after a replay")
	}
}

func TestAReplayDoesNotDependOnWhichSpecsAreShared(t *testing.T) {
	c := newCluster(t, busySite)
	array := c.submit("J=1-3%1")
	c.must(c.Control(c.now, alice, api.Order{Action: api.Move, Text: "low"}, array))
	c.qmgr("set server scheduling=False")
	c.must(c.order(alice, api.Rerun, "1[1]"))
	c.exit("1[1]", 271)
	follower := c.reloaded()
	c.events, follower.specs = nil, specCache{}
	c.must(c.order(alice, api.Hold, array))
	c.replayOn(follower)
	c.sameAs(follower, "a replay")
}
