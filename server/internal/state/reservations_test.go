package state

import (
	"slices"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
)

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

func TestAReservationSparesItsJobsNothingOfALicence(t *testing.T) {
	const site = anyoneReserves + "create resource licence type=long,flag=q\n"
	reserving := func(rule string) *cluster {
		c := newCluster(t, site+rule)
		_, err := c.reserve(alice, 0, 100, "select=1:ncpus=4")
		c.must(err)
		return c
	}
	c := reserving("set server max_run_res.licence=[u:PBS_GENERIC=2]")
	c.are("RQR", c.submit("queue=R1 licence=2"), c.submit("queue=R1 licence=1"), c.submit("queue=R1"))
	reserving("set server max_queued_res.licence=[u:PBS_GENERIC=2]").refuses("queue=R1 licence=3", "max_queued_res.licence")

	c = reserving("create account lab users=alice,budget.licence=20s")
	c.refuses("queue=R1 licence=3 walltime=7", "account lab")
	id := c.submit("queue=R1 licence=2 walltime=10")
	c.now += 4
	c.exit(id, 0)
	c.balance(8, 0)
}

func TestAJobThatOutlastsItsReservationIsCountedAndCharged(t *testing.T) {
	c := newCluster(t, anyoneReserves+twentySeconds+"set server max_run_res.ngpus=[u:PBS_GENERIC=2]")
	queue, err := c.reserve(alice, 0, 5, "select=1:ngpus=2")
	c.must(err)
	straggler := c.submit("queue=" + queue + " ngpus=2")
	c.now++
	c.must(c.Unreserve(c.now, alice, queue))
	next := c.submit("ngpus=1 walltime=1")
	c.are("EQ", straggler, next)
	c.sameAs(c.reloaded(), "a snapshot")
	c.now += 6
	c.exit(straggler, 271)
	c.are("R", next)
	c.balance(14, 1)
}

func TestInAReservationCoresFollowItsGPUs(t *testing.T) {
	for reserved, want := range map[string]string{
		"select=1:ngpus=2":                        "4 cores, 1 GPUs, 8 GB",
		"select=1:ngpus=2:ncpus=4":                "2 cores, 1 GPUs, 4 GB",
		"select=1:ngpus=2:ncpus=1":                "1 cores, 1 GPUs, 2 GB",
		"select=1:ngpus=2:ncpus=1 place=exclhost": "4 cores, 1 GPUs, 8 GB",
	} {
		c := newCluster(t, "")
		queue, err := c.reserve(oscar, 0, 100, reserved)
		c.must(err)
		id := c.submit("queue=" + queue + " select=1:ngpus=1")
		c.are("R", id)
		c.holds(id, want)
	}
}

func TestAJobWaitsForTheFirstGapBetweenReservations(t *testing.T) {
	c := newCluster(t, anyoneReserves+"set server max_run_res.ngpus=[u:PBS_GENERIC=2]")
	for _, after := range []int64{50, 200, 300, 600} {
		_, err := c.reserve(alice, after, 100, "select=1:ngpus=2")
		c.must(err)
	}
	id := c.submit("ngpus=1 walltime=200")
	if why, _ := c.sched.Explain(c.now, c.job(id).ID); why.Start != c.now+400 {
		t.Errorf("it is to start in %d s", why.Start-c.now)
	}
}

func TestADefaultWalltimeDoesNotKeepAJobOutOfAReservation(t *testing.T) {
	c := newCluster(t, "set server resources_max.walltime=8h")
	queue, err := c.reserve(oscar, 0, 100, "select=1")
	c.must(err)
	c.are("R", c.submit("queue="+queue))
}

func TestAQueueDoesNotGoWhileARunningJobMayReturnToIt(t *testing.T) {
	c := newCluster(t, anyoneReserves+"create queue spare queue_type=e,enabled=True,started=True")
	reserved, err := c.reserve(alice, 100, 100, "ncpus=1")
	c.must(err)
	id := c.submit("walltime=10 queue=workq,spare," + reserved)
	c.are("R", id)
	_, err = c.Configure(c.now, "delete queue spare")
	c.refused(err, "job "+id)
	c.must(c.Unreserve(c.now, alice, reserved))
	c.step()
	c.must(c.order(alice, api.Rerun, id))
	c.exit(id, 271)
	if j := c.job(id); len(j.Spec.Queues) != 2 || j.RunCount != 2 || len(c.config.Reservations) > 0 {
		t.Errorf("run %d is for %v, and %d reservations are left", j.RunCount, j.Spec.Queues, len(c.config.Reservations))
	}
}
