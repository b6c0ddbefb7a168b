package state

import (
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
)

func TestADependencyThatIsRepeatedIsKeptOnce(t *testing.T) {
	c := newCluster(t, "set server scheduling=False")
	parent := c.submit("")
	child := c.submit("depend=on" + strings.Repeat(":1", 5000) + ",afterok" + strings.Repeat(":"+parent, 5000))
	if got := c.attr(child, "depend"); got != "on:5000,afterok:1.head" {
		t.Errorf("it depends on %.80s", got)
	}
}

func TestAJobDoesNotRememberDependentsThatHaveGone(t *testing.T) {
	c := newCluster(t, "set server scheduling=False")
	parent := c.submit("")
	stays := c.submit("depend=afterany:" + parent)
	for range 200 {
		child := c.submit("depend=afterok:" + parent)
		c.must(c.alter(alice, child, "depend="))
		c.must(c.alter(alice, child, "depend=afterok:"+parent))
		c.must(c.order(alice, api.Delete, child))
	}
	if filed := len(c.dependents[c.job(parent).ID]); filed > 50 {
		t.Errorf("it has %d dependents", filed)
	}
	c.must(c.order(alice, api.Delete, parent))
	c.are("Q", stays)
}

func TestTheDependentsOfADiscardedJobHearOfItsEnd(t *testing.T) {
	c := newCluster(t, "set server scheduling=False")
	faulty := c.job(c.submit("J=1-3")).ID
	dropped, freed := c.submit("depend=afterok:1[]"), c.submit("depend=afterany:1[]")
	follower, leader := c.reloaded(), New()
	leader.Past, leader.Suspects = c.Past, Suspects{}
	leader.Suspects.Add(job.Panic{Job: faulty})
	leader.Suspects.Add(job.Panic{Job: faulty})
	c.replayOn(leader)
	c.State = leader
	c.SetAside(c.now, follower.serial)
	c.step()
	c.are("FQ", dropped, freed)
	c.replayOn(follower)
	c.sameAs(follower, "a replay")
}

func TestOnlyOneJobRunsOfGroupsThatAreJoined(t *testing.T) {
	c := newCluster(t, "set server scheduling=False")
	first, second := c.submit(""), c.submit("")
	c.submit("depend=runone:" + first)
	c.submit("J=1-2 depend=runone:" + second)
	left := c.submit("depend=runone:" + second)
	joins := c.submit("depend=runone:" + first + ":" + second)
	c.must(c.alter(alice, left, "depend="))
	c.State = c.reloaded()
	c.qmgr("set server scheduling=True")
	for _, j := range c.Active() {
		if j.Run.Vetting { // it was in the winner's plan, and no host hears of it
			c.exit(j.ID.String(), 0)
		}
	}
	c.are("RFFFRF", first, second, "3", "4[]", left, joins)
	for _, id := range []string{second, "3", "4[]", joins} {
		if c.job(id).End.Ran {
			t.Errorf("job %s has run too", id)
		}
	}
}
