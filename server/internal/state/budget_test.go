package state

import (
	"slices"
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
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
	// The third ran under the old request, and would wait under the new.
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

func TestWhoMayReserve(t *testing.T) {
	for qmgr, refusal := range map[string]string{
		"":                                     "acl_resv_users",
		"set server acl_resv_users=alice":      "acl_resv_user_enable",
		anyoneReserves:                         "",
		"set server acl_resv_user_enable=True": "acl_resv_users of the server does not let in user alice",
		"set server acl_resv_group_enable=True,acl_resv_groups=lab":               "",
		anyoneReserves + "set server acl_resv_host_enable=True,acl_resv_hosts=n1": "acl_resv_hosts",
		anyoneReserves + "set server resv_enable=False":                           "resv_enable",
		anyoneReserves + "set server require_account=True":                        "must name an account",
		anyoneReserves + "set server resources_max.walltime=99":                   "at most 00:01:39",
		anyoneReserves + "set server max_queued_res.ncpus=[u:PBS_GENERIC=3]":      "max_queued_res.ncpus",
		anyoneReserves + "set server max_run_res.mem=[g:lab=7gb]":                 "max_run_res.mem",
	} {
		c := newCluster(t, qmgr)
		if _, err := c.reserve(alice, 10, 100, "select=1:ngpus=1"); refusal == "" {
			c.must(err)
		} else {
			c.refused(err, refusal)
		}
		_, err := c.reserve(oscar, 10, 100, "select=1:ngpus=1")
		c.must(err)
	}
}

func TestAReservationCountsAgainstLimitsOverItsTime(t *testing.T) {
	c := newCluster(t, anyoneReserves+"set server max_run_res.ngpus=[u:PBS_GENERIC=2]")
	reserve := func(after int64, words string) error {
		_, err := c.reserve(alice, after, 100, words)
		return err
	}
	c.submit("ngpus=1 walltime=150")
	c.refused(reserve(100, "select=1:ngpus=2"), "max_run_res.ngpus")
	c.must(reserve(200, "select=1:ngpus=2"))
	c.refused(reserve(150, "select=1:ngpus=1"), "2 in use or reserved")
	c.refused(reserve(250, "select=1 place=exclhost"), "max_run_res.ngpus")
	c.must(reserve(300, "select=1:ngpus=2"))
	long, stretched := c.submit("ngpus=1 walltime=201"), c.submit("ngpus=1 min_walltime=10 max_walltime=900")
	c.are("QR", long, stretched)
	if walltime := c.job(stretched).Run.Walltime; walltime != 200 {
		t.Errorf("it may run for %d s", walltime)
	}
	c.exit(stretched, 0)
	c.must(c.Unreserve(c.now, alice, "R2"))
	c.step()
	c.are("R", long)
}

func TestAReservationIsChargedInPlaceOfItsJobs(t *testing.T) {
	c := newCluster(t, anyoneReserves+"create account lab users=alice,budget.ngpus=300s")
	_, err := c.reserve(alice, 10, 151, "select=1:ngpus=2")
	c.refused(err, "account lab")
	queue, err := c.reserve(alice, 10, 100, "select=1:ngpus=2")
	c.must(err)
	inside := c.submit("queue=" + queue + " ngpus=1")
	c.balance(0, 200)
	c.refused(c.move(alice, inside, "workq"), "needs a limit")
	c.now += 10
	c.step()
	c.now += 30
	c.exit(inside, 0)
	c.balance(0, 200)
	c.must(c.Unreserve(c.now, alice, queue))
	c.step()
	c.balance(60, 0)
	for _, share := range c.sched.Shares(c.now + 1000) {
		if want := map[string]int64{"lab": 29}[share.Account]; share.Usage != want {
			t.Errorf("of 30 s of a host, a little decayed, fairshare has %+v", share)
		}
	}
	var kinds []byte
	for _, record := range c.records {
		kinds = append(kinds, record.Kind)
	}
	if want := []byte{accounting.Requested, 'Y', 'Q', 'B', 'S', 'E', 'k', 'F'}; !slices.Equal(kinds, want) {
		t.Errorf("the records are %s", kinds)
	}
}

func TestTheJobsOfAnOperatorsReservationPayForThemselves(t *testing.T) {
	c := newCluster(t, twentySeconds)
	queue, err := c.reserve(oscar, 0, 100, "select=1:ngpus=2")
	c.must(err)
	c.submit("queue=" + queue + " ngpus=1 walltime=5")
	c.balance(0, 5)
}

func TestQrunTakesNothingFromAReservationsJob(t *testing.T) {
	c := newCluster(t, "set queue workq started=False")
	queue, err := c.reserve(oscar, 0, 100, "select=1:ncpus=6:host=n1")
	c.must(err)
	c.are("R", c.submit("queue="+queue+" ncpus=4"))
	c.refused(c.order(admin, api.Run, c.submit("select=1:ncpus=5:host=n1")), "5 cores")
	c.must(c.order(admin, api.Run, c.submit("select=1:ncpus=4:host=n1")))
	c.are("Q", c.submit("queue="+queue))
}

func TestWhatIsReservedIsNotShownAsFree(t *testing.T) {
	c := newCluster(t, "")
	queue, err := c.reserve(oscar, 0, 100, "select=1:ngpus=2:host=n1")
	c.must(err)
	c.submit("queue=" + queue + " ngpus=1")
	page, err := c.List(c.now, bob, api.ObjectQuery{Object: api.Node, Names: []string{"n1"}})
	c.must(err)
	node := page.Records[0].Attrs
	got := []string{node.Get("state", ""), node.Get("resv", ""), node.Get("resources_assigned", "ngpus"), node.Get("resources_assigned", "ncpus")}
	if !slices.Equal(got, []string{"resv-exclusive", "R1.head", "2", "8"}) {
		t.Errorf("the host is %q", got)
	}
}

// Version 1 stored a reservation as a change of settings, and knew no charge for it.
func TestAReservationOfVersion1IsKept(t *testing.T) {
	old := newCluster(t, "")
	id, err := old.reserve(oscar, 10, 100, "select=1:ngpus=2")
	old.must(err)
	r, spec := *old.config.Reservations[id], *old.config.Reservations[id].Spec
	spec.User, spec.Holding, r.Spec = "alice", job.Holding{}, &spec

	c := newCluster(t, twentySeconds+"set server max_run_res.ngpus=[u:PBS_GENERIC=1]")
	c.Apply(Event{Time: c.now, Objects: &Objects{Queues: map[string]*config.Queue{id: old.config.Queues[id]}, Reservations: map[string]*Reservation{id: &r}}})
	c.State = c.reloaded()
	inside := c.submit("queue=" + id + " ngpus=2 walltime=5")
	c.now += 10
	c.step()
	c.are("R", inside)
	c.balance(0, 10)
}
