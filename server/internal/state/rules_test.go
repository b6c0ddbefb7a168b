package state

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/vnode"
)

// join adds a host of 16 cores and 64 GB.
func (c *cluster) join(name string, gpus int, swap int64) {
	host, err := vnode.Emulate(name, vnode.Shape{CPUs: 16, Mem: 64 * gb, GPUs: gpus, GPUModel: "H100", GPUMem: 80 * gb})
	c.must(err)
	host.Swap = swap
	c.ReportHost(c.now, HostNews{Name: name, Hardware: &host, Incarnation: "first", Up: true})
}

func (c *cluster) holds(name, want string) {
	c.t.Helper()
	held := c.job(name).Held()
	if got := fmt.Sprintf("%d cores, %d GPUs, %d GB", held.CPUs, held.GPUs, held.Mem/gb); got != want {
		c.t.Errorf("job %s holds %s, not %s", name, got, want)
	}
}

func TestWhatAJobHolds(t *testing.T) {
	const reserve = "set server reserve_per_gpu.ncpus=2"
	for _, want := range []struct{ qmgr, asked, held, listedCores string }{
		{"", "", "1 cores, 0 GPUs, 2 GB", "1"},
		{"", "select=1:ngpus=1", "4 cores, 1 GPUs, 8 GB", "1"},
		{"", "select=2:ngpus=2", "16 cores, 4 GPUs, 32 GB", "2"},
		{"", "ngpus=2", "8 cores, 2 GPUs, 16 GB", "1"},
		{"", "nodes=1:gpus=1", "4 cores, 1 GPUs, 8 GB", "1"},
		{"", "select=1:ngpus=1:mem=3gb", "4 cores, 1 GPUs, 3 GB", "1"},
		{"", "select=1:ngpus=2:ncpus=3", "3 cores, 2 GPUs, 6 GB", "3"},
		{"", "select=1:gpu_model=a100", "4 cores, 1 GPUs, 8 GB", "1"},
		{"", "gpu_mem=10gb", "4 cores, 1 GPUs, 8 GB", "1"},
		{"", "select=1:gpu_model=A100:ngpus=0", "1 cores, 0 GPUs, 2 GB", "1"},
		{"set queue workq default_chunk.gpu_model=A100", "", "1 cores, 0 GPUs, 2 GB", "1"},
		{"set queue workq default_chunk.ngpus=1", "select=1", "4 cores, 1 GPUs, 8 GB", "1"},
		{"set queue workq default_chunk.ncpus=1", "select=1:ngpus=1", "1 cores, 1 GPUs, 2 GB", "1"},
		{"set server default_chunk.ncpus=2", "select=1:ngpus=1", "2 cores, 1 GPUs, 4 GB", "2"},
		{reserve, "select=1:ngpus=2", "4 cores, 2 GPUs, 8 GB", "1"},
		{reserve + ",reserve_per_gpu.mem=3gb", "select=1:ngpus=2", "4 cores, 2 GPUs, 6 GB", "1"},
		{"", "select=1:ncpus=0:mem=0", "1 cores, 0 GPUs, 2 GB", "0"},
		{"", "select=3:ncpus=0:mem=1gb", "1 cores, 0 GPUs, 3 GB", "0"},
		{"", "select=2:ncpus=0:mem=1gb place=scatter", "2 cores, 0 GPUs, 2 GB", "0"},
		{"", "select=1:ncpus=8:mem=1gb+1:ncpus=0:mem=1gb place=pack", "8 cores, 0 GPUs, 2 GB", "8"},
		{"", "select=1:ncpus=1 place=excl", "4 cores, 1 GPUs, 8 GB", "1"},
		{"", "select=2:ncpus=1 place=scatter:exclhost", "16 cores, 4 GPUs, 32 GB", "2"},
		{"", "vmem=5gb", "1 cores, 0 GPUs, 5 GB", "1"},
		{"", "mem=1gb vmem=5gb", "1 cores, 0 GPUs, 5 GB", "1"},
	} {
		t.Run(want.asked, func(t *testing.T) {
			c := newCluster(t, want.qmgr)
			id := c.submit("Hold_Types=u " + want.asked)
			c.holds(id, want.held)
			c.must(c.order(alice, api.Release, id))
			c.are("R", id)
			c.holds(id, want.held)
			if listed := c.attr(id, "Resource_List.ncpus"); listed != want.listedCores {
				t.Errorf("Resource_List.ncpus is %s, and PBS shows %s", listed, want.listedCores)
			}
		})
	}
}

func TestCoresStillFollowAfterAnotherPlace(t *testing.T) {
	c := newCluster(t, "")
	id := c.submit("Hold_Types=u ngpus=1")
	c.must(c.alter(alice, id, "place=free"))
	c.holds(id, "4 cores, 1 GPUs, 8 GB")
}

func TestSwapIsSharedOutWithMemory(t *testing.T) {
	c := newCluster(t, "")
	c.join("swaps", 0, 64*gb)
	c.refuses("vmem=1pb", "vmem=1pb")
	c.refuses("mem=1gb vmem=129gb", "can never run")
	id := c.submit("mem=1gb vmem=100gb")
	c.holds(id, "1 cores, 0 GPUs, 50 GB")
	c.are("Q", c.submit("mem=1gb vmem=40gb"))
}

func TestMaximaAndLimitsCountWhatIsHeld(t *testing.T) {
	for _, want := range []struct{ qmgr, asked, refusal string }{
		{"set queue workq resources_max.mem=8gb", "select=1:ncpus=8", "it would hold mem=16gb, since memory follows"},
		{"set queue workq resources_max.vmem=8gb", "select=1:ncpus=8", "it would hold vmem=16gb"},
		{"set queue workq resources_max.mem=8gb", "mem=1gb vmem=9gb", "its vmem is held as memory"},
		{"set server resources_max.ncpus=2", "select=1:ngpus=1", "since cores follow GPUs"},
		{"set server resources_max.ngpus=1", "select=1 place=exclhost", "place=exclhost keeps whole hosts"},
		{"set server resources_max.ompthreads=2", "select=1:ompthreads=3", "at most 2"},
		{"set server max_run_res.ngpus=[u:PBS_GENERIC=1]", "select=2:ncpus=1 place=scatter:exclhost", "max_run_res.ngpus = 1"},
		{"set server max_run_res.ncpus=[u:PBS_GENERIC=3]", "select=1 place=excl", "max_run_res.ncpus = 3"},
		{"set server max_queued_res.mem=[u:PBS_GENERIC=9gb]", "J=1-5", "max_queued_res.mem"},
		{"set queue workq max_per_host.ncpus=4", "select=1 place=exclhost", "max_per_host"},
		{"create queue in queue_type=r,enabled=True,started=True,route_destinations=workq,resources_max.mem=8gb", "queue=in ncpus=8", "queue in takes at most 8gb"},
		{"create account lab users=alice,budget.ngpus=00:01:00", "select=1 place=exclhost walltime=31", "may use 00:01:02"},
	} {
		newCluster(t, want.qmgr).refuses(want.asked, want.refusal)
	}
}

func TestNoCoresIsNotFree(t *testing.T) {
	c := newCluster(t, "")
	c.submit("J=1-30 select=1:ncpus=0:mem=0")
	if running := len(c.Active()); running != 16 {
		t.Errorf("%d elements run on 16 cores", running)
	}
}

func TestAJobGoesOnlyWhereItStaysWithinItsRules(t *testing.T) {
	for _, rule := range []string{
		"set queue workq resources_max.ncpus=4",
		"set server max_run_res.ncpus=[u:PBS_GENERIC=19]",
		"create account lab users=alice,budget.ncpus=00:05:00",
	} {
		c := newCluster(t, rule)
		c.join("big", 1, 0)
		c.qmgr("set node big Priority=5")
		_, err := c.try(bob, "select=4:ngpus=1:gpu_model=A100:ncpus=1")
		c.must(err)
		c.submit("ncpus=4 walltime=5")
		// Its GPU comes with 16 cores on the host that is free, and with 4 on the others.
		id := c.submit("select=1:ngpus=1 walltime=60")
		c.are("Q", id)
		c.exit("1", 0)
		c.holds(id, "4 cores, 1 GPUs, 8 GB")
		c.are("R", id)
	}
}

func TestAManagersExceptionStaysAndGoesNoFurther(t *testing.T) {
	c := newCluster(t, `set queue workq resources_max.walltime=100,resources_max.ncpus=2
		create queue tiny queue_type=e,enabled=False,resources_max.ncpus=1,max_queued=[o:PBS_ALL=0],acl_user_enable=True`)
	id := c.submit("Hold_Types=u")
	c.refused(c.alter(alice, id, "walltime=200"), "at most 00:01:40")
	c.refused(c.alter(oscar, id, "walltime=200"), "at most 00:01:40")
	c.must(c.alter(admin, id, "walltime=200 ncpus=4"))
	c.must(c.alter(alice, id, "Job_Name=mine walltime=150"))
	c.refused(c.alter(alice, id, "walltime=160"), "at most 00:01:40")
	c.refused(c.move(alice, id, "tiny"), "not enabled")
	c.must(c.move(admin, id, "tiny"))
	c.must(c.move(admin, id, "workq"))
	c.must(c.order(alice, api.Release, id))
	c.holds(id, "4 cores, 0 GPUs, 8 GB")
	c.are("R", id)
}

func TestOnlyAManagersQrunPassesALimit(t *testing.T) {
	c := newCluster(t, "set server max_run=[u:PBS_GENERIC=1]")
	c.submit("")
	id := c.submit("")
	c.refused(c.order(oscar, api.Run, id), "only a manager's qrun passes a limit")
	c.refused(c.Control(c.now, admin, api.Order{Action: api.Run, Text: "(n2:ncpus=4)"}, id), "qalter changes the amounts")
	c.must(c.Control(c.now, admin, api.Order{Action: api.Run, Text: "(N2.example.org[1])"}, id))
	if where := c.attr(id, "exec_vnode"); where != "(n2[1]:ncpus=1)" {
		t.Errorf("it runs on %s", where)
	}
}

const preempting = `create queue low queue_type=e,enabled=True,started=True,Priority=-1,preemptible=`

func TestAJobThatIsEndingIsWaitedForAndNotSuspended(t *testing.T) {
	c := newCluster(t, preempting+"suspend")
	ending := c.submit("queue=low select=2:ncpus=8:mem=1gb")
	c.must(c.order(alice, api.Delete, ending))
	next := c.submit("select=2:ncpus=8:mem=1gb")
	c.are("EQ", ending, next)
	c.exit(ending, 271)
	c.are("R", next)
}

func TestAVictimIsRequeuedByWhatItSaysNow(t *testing.T) {
	for change, fate := range map[[2]string]string{{"n", "y"}: "Q", {"y", "n"}: "F"} {
		c := newCluster(t, preempting+"requeue")
		victim := c.submit("queue=low select=2:ncpus=8 Rerunable=" + change[0])
		c.must(c.alter(alice, victim, "Rerunable="+change[1]))
		c.submit("select=2:ncpus=8")
		c.exit(victim, 271)
		c.are(fate, victim)
	}
}

func TestMetDependenciesLiftTheSystemHold(t *testing.T) {
	c := newCluster(t, "")
	parent := c.submit("")
	child := c.submit("depend=afterok:" + parent)
	c.must(c.Control(c.now, admin, api.Order{Action: api.Hold, Text: "so"}, child))
	c.refused(c.alter(alice, child, "depend=after:"+parent), "system hold")
	c.must(c.Control(c.now, admin, api.Order{Action: api.Release, Text: "o"}, child))
	c.are("H", child)
	c.exit(parent, 0)
	c.are("R", child)
	late, err := c.try(oscar, "Hold_Types=s depend=afterok:"+parent)
	c.must(err)
	c.are("R", late)
}

func TestOptionsThatCouldHaveNoEffectAreRefused(t *testing.T) {
	c := newCluster(t, "set server job_order=fifo")
	c.refuses("Priority=5", "job_order is fifo")
	c.refuses("Checkpoint=s", "-W warn")
	c.submit("Priority=0 Checkpoint=n")
}

func TestALimitOfZeroDoesNotPassAMaximum(t *testing.T) {
	c := newCluster(t, "set server resources_max.cput=60")
	for _, limit := range []string{"cput", "pcput", "pmem", "pvmem", "file"} {
		c.refuses(limit+"=0", "limit of 0")
	}
}

func TestElementsGetAFileEach(t *testing.T) {
	c := newCluster(t, "")
	c.submit("J=1-2 Output_Path=/w/all.log Error_Path=/dev/null")
	c.submit("J=7 Output_Path=/w/one.log")
	c.submit("J=1-2 Hold_Types=u")
	c.must(c.alter(alice, "3[]", "Error_Path=/w/errors"))
	got := []string{c.job("1[1]").OutputPath(), c.job("1[2]").OutputPath(), c.job("1[2]").ErrorPath(), c.job("2[7]").OutputPath(), c.job("3[2]").ErrorPath()}
	if want := []string{"/w/all.log.1", "/w/all.log.2", "/dev/null", "/w/one.log.7", "/w/errors.2"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestPBSsRestrictionsBindOrAreErrors(t *testing.T) {
	for line, want := range map[string]string{
		"set server max_user_run=1":                "max_run=[u:PBS_GENERIC=1]",
		"set server max_running=2,max_group_run=3": "max_run=[o:PBS_ALL=2],[g:PBS_GENERIC=3]",
		"set server max_user_res.ngpus=4":          "max_run_res.ngpus=[u:PBS_GENERIC=4]",
		"set server max_queuable=5":                "max_queued=[o:PBS_ALL=5]",
		"set server max_run_soft=[u:a=1]":          "error: set max_run",
		"set server default_qsub_arguments=-V":     "error: queuejob hook",
		"set queue workq max_array_size=10":        "error: the server's max_array_size",
		"set node n1 sharing=force_excl":           "error: resources_default.place",
		"set node n1 resv_enable=false":            "error: the node's queue",
		"set node n1 resources_available.ncpus=4":  "error: the MOM finds ncpus=8",
		"set server max_run_res.gpu_mem=[u:a=1gb]": "error: does not add up",
		"create account a budget.ngpus=1000":       "error: for 1000 hours write 1000:00:00",
		"create account a budget.ngpus=1000:00":    "error: has no unit",
		"set user alice default_account=none":      "error: must exist",
		"set node n1 sharing=default_shared":       "warning: no effect",
		"set node n1 resources_available.ncpus=8":  "warning: stays so",
		"set server scheduler_iteration=600":       "warning: no effect",
		"set server max_run=[p:PBS_GENERIC=1]":     "warning: create project",
	} {
		c := newCluster(t, "")
		warnings, err := c.Configure(c.now, line)
		kind, words, _ := strings.Cut(want, ": ")
		full, value, _ := strings.Cut(want, "=")
		name, key, _ := strings.Cut(full, ".")
		switch {
		case kind == "error":
			c.refused(err, words)
		case kind == "warning" && (err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], words)):
			t.Errorf("%s: %q, %v", line, warnings, err)
		case kind != "warning" && (err != nil || c.showServer(true).Get(name, key) != value):
			t.Errorf("%s: %v, %v", line, c.showServer(true).Get(name, key), err)
		}
	}
}

func TestUsersOfAnyName(t *testing.T) {
	for _, name := range []string{"ann@ad.example.com", `AD\ann`, "20231234"} {
		c := newCluster(t, fmt.Sprintf(`set queue workq acl_user_enable=True,acl_users='%s',max_run='[u:%[1]s=1]'
			set server operators='%[1]s@LOGIN.example.org'
			create account lab
			set user '%[1]s' default_account=lab`, name))
		user := c.config.Identify(api.Caller{User: name, UID: 9, Host: "login"})
		first, err := c.try(user, "User_List="+name)
		c.must(err)
		second, err := c.try(user, "User_List="+name+"@login")
		c.must(err)
		c.are("RQ", first, second)
		if j := c.job(first); j.Spec.Account != "lab" || !user.Privileged() || !deletedByOwner(j, deletionComment(user.String())) {
			t.Errorf("%s has account %q and the rights of a %s", name, j.Spec.Account, user.Access)
		}
		_, err = c.try(Caller{Caller: api.Caller{User: "ann", UID: 8, Host: "login"}}, "")
		c.refused(err, "acl_users")
	}
}

func TestHostsByAnySpelling(t *testing.T) {
	c := newCluster(t, "")
	c.join("Gpu01.a.org", 2, 0)
	c.join("twin.a.org", 2, 0)
	c.join("twin.b.org", 2, 0)
	for typed, want := range map[string]string{
		"N1": "n1", "n1.example.org": "n1", "N2.Example.org[1]": "n2[1]", "gpu01": "Gpu01.a.org", "GPU01.A.ORG[0]": "Gpu01.a.org[0]",
		"TWIN.b.org": "twin.b.org", "gpu01.b.org": "", "twin": "",
	} {
		if _, _, err := c.Locate(typed); (err != nil) != (want == "") || err == nil && c.spellNode(typed) != want {
			t.Errorf("%s is %s, %v", typed, c.spellNode(typed), err)
		}
		if want == "" {
			continue
		}
		resource := map[bool]string{false: "host", true: "vnode"}[strings.Contains(typed, "[")]
		if j := c.job(c.submit("select=1:" + resource + "=" + typed)); j.State != job.Running || !strings.Contains(j.Run.ExecVnode, want) {
			t.Errorf("a job for %s is %s", typed, j.Comment)
		}
	}
}

func TestMaxQueuedBindsWhereHostsDiffer(t *testing.T) {
	c := newCluster(t, "set server max_queued_res.ngpus=[u:PBS_GENERIC=2]")
	c.join("plain", 0, 0)
	c.qmgr("set server scheduling=False")
	ids := []string{c.submit("select=1 place=exclhost"), c.submit("select=1 place=exclhost"), c.submit("select=1 place=exclhost")}
	c.qmgr("set server scheduling=True")
	var gpus int64
	for _, id := range ids {
		gpus += c.job(id).Held().GPUs
	}
	if gpus > 2 {
		t.Errorf("they hold %d GPUs", gpus)
	}
}

func TestARequeuedJobLeavesTheQueuesThatHaveFilled(t *testing.T) {
	c := newCluster(t, "create queue debug queue_type=e,enabled=True,max_queued=[o:PBS_ALL=1]")
	first, second := c.submit("queue=workq,debug"), c.submit("queue=workq,debug")
	c.qmgr("set queue workq started=False\nset queue debug started=True")
	c.rerunAfter(1, first)
	c.rerunAfter(1, second)
	c.are("RQ", first, second)
}

func TestAJobThatHasLostItsRouteIsHeld(t *testing.T) {
	c := newCluster(t, "create queue in queue_type=r,enabled=True,route_destinations=workq")
	id := c.submit("queue=in ncpus=4")
	c.qmgr("set queue workq resources_max.ncpus=2\nset queue in started=True")
	c.are("H", id)
	c.must(c.alter(alice, id, "ncpus=2"))
	c.must(c.order(alice, api.Release, id))
	c.are("R", id)
}

func TestOtherUsersAccountsStayPrivate(t *testing.T) {
	c := newCluster(t, "set server query_other_jobs=False\ncreate account secret users=alice\nset user alice default_account=secret")
	page, err := c.List(c.now, bob, api.ObjectQuery{Object: api.User})
	c.must(err)
	if guess, _ := c.List(c.now, bob, api.ObjectQuery{Object: api.Account, Names: []string{"secre"}}); guess.Errors[0].Text != "Unknown account" {
		t.Errorf("bob is told %q", guess.Errors[0].Text)
	}
	_, err = c.try(bob, "Account_Name=secre")
	if len(page.Records) > 0 || err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("bob is shown %v, and told %v", page.Records, err)
	}
}

func TestQrerunMeetsTheRulesOfToday(t *testing.T) {
	for _, change := range []string{
		"set queue workq acl_user_enable=True,acl_users=bob",
		"set server acl_user_enable=True,acl_users=bob",
		"set queue workq resources_max.walltime=60",
	} {
		c := newCluster(t, "")
		id := c.submit("walltime=100")
		c.qmgr(change)
		c.rerunAfter(1, id)
		if c.order(alice, api.Release, id) == nil || c.alter(alice, id, "Job_Name=other") == nil {
			t.Errorf("after %q its owner can lift the hold", change)
		}
		c.are("H", id)
		c.must(c.alter(admin, id, "Job_Name=allowed"))
		c.rerunAfter(1, id)
		c.are("R", id)
	}
}

func TestAJobDoesNotGrowInAQueueThatIsClosedToItsOwner(t *testing.T) {
	c := newCluster(t, "create queue vip queue_type=e,enabled=True,acl_user_enable=True,acl_users=bob")
	id := c.submit("ngpus=1 walltime=100 Hold_Types=u")
	c.must(c.move(admin, id, "vip"))
	c.refused(c.alter(alice, id, "ngpus=2"), "acl_users")
	c.refused(c.alter(alice, id, "walltime=101"), "acl_users")
	c.must(c.alter(alice, id, "walltime=99"))
}

func TestARefusalNamesTheRuleThatStopsTheJob(t *testing.T) {
	c := newCluster(t, "create account lab users=alice,budget.ncpus=10h\nset queue workq hosts=n1")
	c.refuses("select=1:ngpus=1:host=n2 walltime=5", "can never run")
	c.qmgr("set queue workq max_queued=[u:PBS_GENERIC=2]")
	c.refuses("J=1-3 walltime=5", "submit less")
}

func TestAUserWhomTheServerShutsOutGetsNothingMore(t *testing.T) {
	const shutOut = "set server acl_user_enable=True,acl_users=bob"
	c := newCluster(t, "create queue in queue_type=r,enabled=True,route_destinations=workq\n"+
		"create queue long queue_type=e,enabled=True,resources_default.walltime=900")
	waiting, rerun := c.submit("Hold_Types=u ncpus=1"), c.submit("walltime=100")
	c.qmgr(shutOut)
	c.rerunAfter(1, rerun)
	for door, err := range map[string]error{
		"qalter to more cores":     c.alter(alice, waiting, "ncpus=2"),
		"qmove to a longer queue":  c.move(alice, waiting, "long"),
		"qmove to a routing queue": c.move(alice, rerun, "in"),
	} {
		if err == nil || !strings.Contains(err.Error(), "acl_users of the server") {
			t.Errorf("%s: %v", door, err)
		}
	}
	c.must(c.alter(alice, waiting, "Job_Name=other"))
	c.must(c.alter(admin, waiting, "ncpus=2"))
}
