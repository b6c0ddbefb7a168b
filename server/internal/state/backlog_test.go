package state

import (
	"errors"
	"fmt"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/vnode"
)

// oneStep is step for a server that has time for one tick only.
func (c *cluster) oneStep() (finished bool) {
	ticks := 0
	finished = c.ScheduleWhile(c.now, func() bool {
		ticks++
		return ticks == 1
	})
	out := c.Drain()
	c.events = append(c.events, out.Events...)
	if changed := max(len(out.Finished)+len(out.Runs), len(out.Events)); changed > 3*mostConsequences+8 {
		c.t.Fatalf("one step has changed %d jobs", changed)
	}
	return finished
}

// inSteps sees that a change takes several steps, and that a follower which began from a snapshot keeps up with each.
// Midway, the leader is swapped for its own snapshot.
func (c *cluster) inSteps(change func() error) {
	c.t.Helper()
	follower := c.reloaded()
	c.events = nil
	c.must(change())
	if c.oneStep() {
		c.t.Fatal("it took only one step")
	}
	c.replayOn(follower)
	c.sameAs(follower, "one step")
	c.State = c.reloaded()
	for finished := false; !finished; {
		finished = c.oneStep()
	}
	c.replayOn(follower)
	c.sameAs(follower, "all steps")
}

func (c *cluster) orderInSteps(action api.Action, name string) {
	c.t.Helper()
	c.inSteps(func() error { return c.Control(c.now, alice, api.Order{Action: action}, name) })
}

func (c *cluster) submitMany(count int, words string) (ids []string) {
	for range count {
		ids = append(ids, c.submit(words))
	}
	return ids
}

// runLargeArray returns an array of many elements, which all run.
func (c *cluster) runLargeArray() string {
	large, err := vnode.Emulate("large", vnode.Shape{CPUs: many, Mem: 1 << 40})
	c.must(err)
	c.ReportHost(c.now, HostNews{Name: large.Name, Hardware: &large, Abilities: momapi.AllAbilities, Up: true})
	return c.submit(fmt.Sprint("J=1-", many))
}

const many = 4 * mostConsequences

func TestManyDependentsHearOfAnEndInSteps(t *testing.T) {
	for name, parentOf := range map[string]func(n int) int{"a chain": func(n int) int { return n }, "a fan": func(int) int { return 1 }} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "set server scheduling=False")
			head := c.submit("")
			for n := 1; n <= many; n++ {
				c.submit(fmt.Sprint("depend=afterok:", parentOf(n)))
			}
			freed := c.submit(fmt.Sprint("depend=afternotok:", parentOf(many+1)))
			c.orderInSteps(api.Delete, head)
			c.are("Q", freed)
			if left := c.Counts("").Total(); left != 1 {
				t.Errorf("%d jobs are left", left)
			}
		})
	}
}

func TestDependentsThatHaveGoneDoNotChangeWhichOthersWait(t *testing.T) {
	c := newCluster(t, "set server scheduling=False")
	head := c.submit("")
	for _, id := range c.submitMany(many+10, "depend=afterok:"+head)[:10] {
		c.must(c.order(alice, api.Delete, id))
	}
	c.orderInSteps(api.Delete, head)
}

func TestTheRunningElementsOfALargeArrayAreStoppedInSteps(t *testing.T) {
	for _, action := range []api.Action{api.Delete, api.Rerun} {
		t.Run(fmt.Sprint(action), func(t *testing.T) {
			c := newCluster(t, "")
			array := c.runLargeArray()
			c.orderInSteps(action, array)
			for _, j := range c.Active() {
				if j.Run.Stop == nil || j.Run.Stop.Requeue != (action == api.Rerun) {
					t.Fatalf("%s has the order %+v", j.ID, j.Run.Stop)
				}
			}
		})
	}
}

func TestNoElementStartsWhileItsDeletionWaits(t *testing.T) {
	c := newCluster(t, "")
	array := c.runLargeArray()
	c.qmgr("set server scheduling=False")
	c.must(c.order(alice, api.Rerun, array))
	for _, j := range c.Active() {
		c.EndRun(c.now, Outcome{ID: j.ID, Heeded: true})
	}
	c.step()
	c.inSteps(func() error {
		_, err := c.Configure(c.now, "set server scheduling=True")
		return errors.Join(err, c.Control(c.now, alice, api.Order{Action: api.Delete}, array))
	})
	if started := len(c.Active()); started > 0 {
		t.Errorf("%d elements have started", started)
	}
}

func TestJobsThatFallDueTogetherAreQueuedInSteps(t *testing.T) {
	c := newCluster(t, "set server scheduling=False")
	ids := c.submitMany(many, fmt.Sprint("Execution_Time=", c.now+20))
	for _, id := range ids[many-10:] { // these leave a timer that no snapshot has
		c.must(c.alter(alice, id, fmt.Sprint("Execution_Time=", c.now+10)))
		c.must(c.alter(alice, id, fmt.Sprint("Execution_Time=", c.now+20)))
	}
	c.now += 20
	c.inSteps(func() error { return nil })
	if queued := c.Counts("").Queued; queued != many {
		t.Errorf("%d jobs are queued", queued)
	}
}

func TestARoutingQueueIsEmptiedInSteps(t *testing.T) {
	c := newCluster(t, "set server scheduling=False\ncreate queue in queue_type=r,enabled=True,route_destinations=workq")
	c.submitMany(many, "queue=in")
	c.inSteps(func() error {
		_, err := c.Configure(c.now, "set queue in started=True")
		return err
	})
	if routed := c.Counts("workq").Queued; routed != many {
		t.Errorf("%d jobs were routed", routed)
	}
}

func TestAReservationsJobsAreEvictedInSteps(t *testing.T) {
	c := newCluster(t, anyoneReserves+"set server scheduling=False")
	queue, err := c.reserve(alice, 100, 100, "ncpus=1")
	c.must(err)
	c.submitMany(many, "queue="+queue)
	kept := c.submit("queue=" + queue + ",workq")
	c.inSteps(func() error { return c.Unreserve(c.now, alice, queue) })
	c.step()
	if c.job(kept).Queue != "workq" || c.Counts("").Total() != 1 || len(c.config.Reservations) > 0 {
		t.Errorf("%+v are left, and %d reservations", c.Counts(""), len(c.config.Reservations))
	}
}

func TestReservationsThatBeginTogetherDoSoInSteps(t *testing.T) {
	c := newCluster(t, anyoneReserves)
	for range 8 {
		_, err := c.reserve(alice, 100, 100, "select=1:ncpus=1:mem=1gb")
		c.must(err)
	}
	c.now += 100
	c.inSteps(func() error { return nil })
	if begun := len(c.ChargedReservations()); begun != 8 {
		t.Errorf("%d have begun", begun)
	}
}
