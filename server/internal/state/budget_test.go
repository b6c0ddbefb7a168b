package state

import (
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
)

func (c *cluster) balance(spent, promised int64) {
	c.t.Helper()
	if b := c.Balances(admin)[0]; b.Spent != spent || b.Promised != promised {
		c.t.Errorf("%d is spent and %d promised; want %d and %d", b.Spent, b.Promised, spent, promised)
	}
}

// rerunAfter has a job requeue itself.
func (c *cluster) rerunAfter(seconds int64, name string) {
	c.t.Helper()
	c.now += seconds
	c.must(c.order(alice, api.Rerun, name))
	c.exit(name, 271)
}

const twentySeconds = "create account lab users=alice,budget.ngpus=20s\n"

func TestAJobThatRerunsItselfIsHeldAtItsBudget(t *testing.T) {
	c := newCluster(t, twentySeconds)
	id := c.submit("ngpus=1 walltime=10")
	c.rerunAfter(7, id)
	c.are("R", id)
	c.balance(7, 10)
	c.rerunAfter(7, id)
	c.are("H", id)
	c.balance(14, 0)
	if comment := c.job(id).Comment; !strings.Contains(comment, "account lab has 00:00:06 of ngpus left") || c.attr(id, "Hold_Types") != "s" {
		t.Errorf("it has hold %s, and says %q", c.attr(id, "Hold_Types"), comment)
	}
	c.refused(c.order(alice, api.Release, id), "account lab")
	c.refused(c.Control(c.now, admin, api.Order{Action: api.Release, Text: "uos"}, id), "account lab")
	c.refused(c.order(admin, api.Run, id), "account lab")
	c.refused(c.alter(admin, id, "Hold_Types=n"), "account lab")
	c.must(c.alter(alice, id, "walltime=6"))
	c.are("R", id)
	c.rerunAfter(0, id)
	c.balance(15, 0)
	c.qmgr("set account lab budget.ngpus+=1m")
	c.must(c.order(alice, api.Release, id))
	c.are("R", id)
}

func TestAJobIsHeldAtItsRequeueOnceItsUserHasLeftTheAccount(t *testing.T) {
	c := newCluster(t, twentySeconds)
	id := c.submit("")
	c.qmgr("set account lab users=bob")
	c.rerunAfter(1, id)
	c.are("H", id)
}

func TestAnArrayIsPromisedForItsRequeuedElementsToo(t *testing.T) {
	c := newCluster(t, twentySeconds)
	array := c.submit("J=1-3 ngpus=1 walltime=4")
	c.qmgr("set server scheduling=False")
	c.rerunAfter(1, "1[1]")
	c.rerunAfter(0, "1[2]")
	c.balance(2, 12)
	c.refused(c.alter(alice, array, "walltime=8"), "may use 00:00:16")
	c.must(c.alter(alice, array, "walltime=7"))
	c.balance(2, 18)
	// The third keeps the request under which it ran, and even that is too much now.
	c.rerunAfter(0, "1[3]")
	c.are("QQH", "1[1]", "1[2]", "1[3]")
	c.must(c.order(alice, api.Hold, array))
	c.balance(3, 14)
	if comment := c.job(array).Comment; !strings.Contains(comment, "element 1[3]: Held") {
		t.Errorf("the array says %q", comment)
	}
}

func TestAJobIsPromisedItsCostliestQueue(t *testing.T) {
	c := newCluster(t, twentySeconds+"set server scheduling=False\ncreate queue two queue_type=e,enabled=True,default_chunk.ngpus=2")
	c.submit("queue=workq,two select=1 walltime=8")
	c.balance(0, 16)
}

func TestAShorterWalltimeGivesBackNothingThatIsUsed(t *testing.T) {
	c := newCluster(t, twentySeconds)
	id := c.submit("ngpus=1 walltime=20")
	c.now += 15
	c.refused(c.alter(alice, id, "walltime=1"), "use qdel")
	c.must(c.alter(alice, id, "walltime=16"))
	c.refused(c.alter(admin, id, "walltime=21"), "account lab")
	c.balance(0, 16)
}

func TestWaitingJobsAreHeldOnceNothingIsLeft(t *testing.T) {
	c := newCluster(t, twentySeconds+"set server max_run=[o:PBS_ALL=1]")
	first, second, free := c.submit("ngpus=1 walltime=10"), c.submit("ngpus=1 walltime=10"), c.submit("")
	c.now += 20 // it outstays its walltime by the kill_delay
	c.exit(first, -29)
	c.are("HR", second, free)
}

func TestAJobIsGivenItsAccountAndProject(t *testing.T) {
	for kind, attribute := range map[string]string{"account": "Account_Name", "project": "project"} {
		c := newCluster(t, strings.ReplaceAll("create KIND open\ncreate KIND ice users=alice\ncreate KIND fire users=bob", "KIND", kind))
		gets := func(words, want string) {
			t.Helper()
			if got := c.attr(c.submit("Hold_Types=u "+words), attribute); got != want {
				t.Errorf("%q has the %s %q, not %q", words, kind, got, want)
			}
		}
		gets("", "ice")
		gets(attribute+"=", "ice")
		gets(attribute+"=open", "open")
		c.refuses(attribute+"=fire", "not among the users of "+kind+" fire")
		c.refuses(attribute+"=other", "there is no "+kind)
		c.refused(c.alter(alice, "1", attribute+"=fire"), "not among the users")
		c.qmgr("set " + kind + " fire users+=alice")
		c.refuses("", "belongs to the "+kind+"s fire, ice; choose one")
		c.qmgr("set user alice default_" + kind + "=fire")
		gets("", "fire")
	}
}

func TestAProjectsLimitBindsItsMembers(t *testing.T) {
	c := newCluster(t, "create project ice users=alice\nset server max_run=[p:ice=1]")
	c.are("RQ", c.submit(""), c.submit("project=_pbs_project_default"))
}

func TestAChangedBudgetBindsTheJobsThatWait(t *testing.T) {
	c := newCluster(t, "create account lab users=alice\nset server scheduling=False")
	endless, old, array, free := c.submit("ngpus=1"), c.submit("ngpus=1 walltime=10"), c.submit("J=1-2 ngpus=1 walltime=5"), c.submit("")
	c.qmgr("set account lab budget.ngpus=20s")
	c.are("HQQQ", endless, old, array, free)
	c.qmgr("set account lab budget.ngpus=19s")
	c.are("QHQ", old, array, free)
	c.balance(0, 10)
}

func TestAnElementTakesNoRequestThatWasNotAdmittedForIt(t *testing.T) {
	c := newCluster(t, twentySeconds+"create queue debug queue_type=e,enabled=True,max_queued=[o:PBS_ALL=1]")
	array := c.submit("J=1-2 walltime=10")
	c.must(c.alter(alice, array, "queue=debug ngpus=1 walltime=900"))
	c.qmgr("set server scheduling=False")
	c.rerunAfter(1, "1[1]")
	c.rerunAfter(0, "1[2]")
	c.must(c.order(alice, api.Hold, array))
	c.must(c.order(alice, api.Release, array))
	if element := c.job("1[2]"); element.Queue != "workq" || element.Spec.Walltime() != 10 {
		t.Errorf("it waits in %s for %d s", element.Queue, element.Spec.Walltime())
	}
}
