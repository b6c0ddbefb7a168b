package state

import (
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
	if changed := len(out.Finished) + len(out.Runs); changed > 3*mostConsequences {
		c.t.Fatalf("one step has changed %d jobs", changed)
	}
	return finished
}

// finishInSteps also swaps the state for its own snapshot while it has a backlog.
func (c *cluster) finishInSteps() {
	if c.oneStep() {
		c.t.Fatal("it took only one step")
	}
	c.State = c.reloaded()
	for finished := false; !finished; {
		finished = c.oneStep()
	}
}

const many = 5 * mostConsequences

func TestManyDependentsHearOfAnEndInSteps(t *testing.T) {
	for name, parentOf := range map[string]func(n int) int{"a chain": func(n int) int { return n }, "a fan": func(int) int { return 1 }} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "set server scheduling=False")
			head := c.submit("")
			for n := 1; n <= many; n++ {
				c.submit(fmt.Sprint("depend=afterok:", parentOf(n)))
			}
			freed := c.submit(fmt.Sprint("depend=afternotok:", parentOf(many+1)))
			c.must(c.Control(c.now, alice, api.Order{Action: api.Delete}, head))
			c.finishInSteps()
			c.are("Q", freed)
			if left := c.Counts("").Total(); left != 1 {
				t.Errorf("%d jobs are left", left)
			}
		})
	}
}

func TestTheRunningElementsOfALargeArrayAreStoppedInSteps(t *testing.T) {
	c := newCluster(t, "")
	large, err := vnode.Emulate("large", vnode.Shape{CPUs: many, Mem: 1 << 40})
	c.must(err)
	c.ReportHost(c.now, HostNews{Name: large.Name, Hardware: &large, Abilities: momapi.AllAbilities, Up: true})
	array := c.submit(fmt.Sprint("J=1-", many))
	c.must(c.Control(c.now, alice, api.Order{Action: api.Delete}, array))
	c.finishInSteps()
	if exiting := c.job(array).Array.Exiting; exiting != many {
		t.Errorf("%d elements are stopping", exiting)
	}
}
