package state

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
)

func TestARequestBecomesChunks(t *testing.T) {
	c := newCluster(t, `create resource fast type=boolean,flag=h
		set node n1 resources_available.fast=True
		create queue gpu queue_type=e,enabled=True,default_chunk.ngpus=1,whole_vnodes=True,resources_max.walltime=3600`)
	for _, want := range []struct{ asked, chunks, place, walltime string }{
		{"", "1:ncpus=1", "pack", ""},
		{"ncpus=4 mem=2gb", "1:mem=2gb:ncpus=4", "pack", ""},
		{"select=2:mem=1gb+ngpus=1 walltime=90", "2:mem=1gb:ncpus=1+1:ngpus=1", "free", "00:01:30"},
		{"nodes=2:ppn=4#excl mem=8gb", "2:ncpus=4:mem=4194304kb:mpiprocs=4", "scatter:excl", ""},
		{"nodes=1:ppn=1:gpus=2:fast", "1:ncpus=1:ngpus=2:fast=True", "scatter", ""},
		{"nodes=n2", "1:ncpus=1:host=n2", "scatter", ""},
		{"procs=3", "3:ncpus=1:mpiprocs=1", "free", ""},
		{"queue=gpu select=1:ngpus=2", "1:ngpus=2:ncpus=8", "free", "01:00:00"},
	} {
		id := c.submit("Hold_Types=u " + want.asked)
		chunks, place, walltime := c.attr(id, "schedselect"), c.attr(id, "Resource_List.place"), c.attr(id, "Resource_List.walltime")
		if chunks != want.chunks || place != want.place || walltime != want.walltime {
			t.Errorf("%v: got %s, %s, %s", want, chunks, place, walltime)
		}
	}
}

func TestARefusalNamesItsCause(t *testing.T) {
	c := newCluster(t, `create queue gpu queue_type=e,enabled=True,resources_min.ngpus=1,resources_max.walltime=3600
		create queue closed queue_type=e
		create queue guests queue_type=e,enabled=True,acl_group_enable=True,acl_groups=guests`)
	for asked, cause := range map[string]string{
		"select=1 mem=1gb":          "resource is: mem",
		"select=1 nodes=1":          "Cannot be used with select",
		"nodes=2 ncpus=3":           "does not divide",
		"nodes=2:bigmem":            "bigmem",
		"ncpu=2":                    "did you mean ncpus?",
		"select=1:ngpus=3":          "can never run",
		"select=2:mpiprocs=6000000": "lower mpiprocs",
		"walltime=0":                "at least one second",
		"min_walltime=10":           "together",
		"queue=gpus":                "did you mean gpu?",
		"queue=gpu":                 "ngpus=0, and queue gpu takes at least 1",
		"queue=closed":              "not enabled",
		"queue=guests":              "acl_groups",
		"Hold_Types=o":              "only operators",
		"group_list=wheel":          "not in group",
		"max_run_subjobs=2":         "is for arrays",
		"depend=afterok:99":         "no other job",
		"comment=hello":             "only operators",
		"queue=gpu ngpus=1 min_walltime=60 max_walltime=7200": "takes at most 01:00:00",
	} {
		c.refuses(asked, cause)
	}
	if _, err := c.try(admin, ""); api.AsError(err).Code != api.BadUser {
		t.Errorf("root's job got %v", err)
	}
	if id := c.submit(""); id != "1" {
		t.Errorf("refusals used up job numbers: the first job is %s", id)
	}
}

func TestLimitsCountElementsAndEveryChange(t *testing.T) {
	c := newCluster(t, `set server scheduling=False,max_queued="[u:PBS_GENERIC=5],[u:bob=9]"
		set queue workq resources_max.walltime=4:00:00`)
	c.refuses("J=1-10", "max_queued")
	array, single := c.submit("J=1-4"), c.submit("walltime=1:00:00")
	c.refuses("", "max_queued")
	_, err := c.try(bob, "J=1-9")
	c.must(err)
	c.must(c.alter(alice, single, "Job_Name=renamed"))
	c.refused(c.alter(alice, single, "walltime=9:00:00"), "at most 04:00:00")
	c.must(c.order(alice, api.Delete, array[:1]+"[2-3]"))
	c.submit("J=1-2")
	c.refuses("", "max_queued")
}

func TestARoutingQueueTakesNoRuleForRunningJobs(t *testing.T) {
	c := newCluster(t, `create queue in queue_type=r,max_queued="[o:PBS_ALL=9]"`)
	_, err := c.Configure(c.now, `set queue in max_run="[o:PBS_ALL=2]"`)
	c.refused(err, "cannot have max_run; set that on the destinations")
}

func TestARoutingQueueKeepsHeldJobs(t *testing.T) {
	c := newCluster(t, `create queue small queue_type=e,enabled=True,started=True,from_route_only=True,resources_max.ncpus=2
		create queue large queue_type=e,enabled=True,started=True,from_route_only=True,resources_max.ncpus=4
		create queue in queue_type=r,enabled=True,started=True,route_destinations="small,large"`)
	c.refuses("queue=small", "only from a routing queue")
	c.refuses("queue=in ncpus=8 Hold_Types=u", "rejected by all")
	small, held := c.submit("queue=in"), c.submit("queue=in ncpus=3 Hold_Types=u")
	before := c.attr(held, "queue")
	c.must(c.order(alice, api.Release, held))
	if got := c.attr(small, "queue") + " " + before + " " + c.attr(held, "queue"); got != "small in large" {
		t.Errorf("the queues are %s", got)
	}
	c.are("RR", small, held)
}

func TestABudgetCountsWhatIsSpentAndPromised(t *testing.T) {
	c := newCluster(t, `create account grant users=alice,budget.ngpus=10:00:00`)
	_, err := c.try(bob, "Account_Name=grant")
	c.refused(err, "not among the users")
	c.refuses("Account_Name=grnat", "did you mean grant?")
	c.refuses("Account_Name=grant ngpus=1", "needs a limit")
	first := c.submit("Account_Name=grant ngpus=2 walltime=4:00:00")
	c.refuses("Account_Name=grant ngpus=1 walltime=1:00:00 J=1-3", "has 02:00:00 of ngpus left")
	c.refused(c.alter(admin, first, "walltime=6:00:00"), "has 10:00:00 of ngpus left")
	c.now += 3600
	c.exit(first, 0)
	c.refuses("Account_Name=grant ngpus=1 walltime=8:00:01", "02:00:00 spent")
	c.submit("Account_Name=grant ngpus=1 walltime=8:00:00")
}

func TestASettingThatCannotWorkChangesNothing(t *testing.T) {
	c := newCluster(t, "create resource seats type=long,flag=q\nset server resources_available.seats=1")
	c.submit("Hold_Types=u")
	before := c.Config()
	for script, cause := range map[string]string{
		"set queue workq Priority=5,hosts=\"n[1-3]\"":                 "n3",
		"set queue workq resources_min.ncpus=4,resources_max.ncpus=2": "would exceed",
		"set queue workq,nosuch started=False":                        "Unknown queue",
		"set server default_queue=nosuch":                             "Unknown queue",
		"set server reserve_per_gpu.ncpus=5":                          "5",
		"set server resources_default.select=x:y":                     "resources_default",
		"delete queue workq":                                          "job 1.head uses it",
		"delete resource seats":                                       "the server uses it",
		"create resource ngpus type=string":                           "built in",
		"delete node n1":                                              "would add it again",
	} {
		_, err := c.Configure(c.now, script)
		c.refused(err, cause)
	}
	if c.Config() != before {
		t.Error("a refused directive changed the settings")
	}
}

func TestARequestTooLargeForTheJournalIsRefused(t *testing.T) {
	c := newCluster(t, "create queue other queue_type=e,enabled=True")
	long := strings.Repeat("x", 1<<20)
	var addresses strings.Builder
	for n := range 300_000 {
		fmt.Fprintf(&addresses, "user%d,", n)
	}
	id := c.submit("Hold_Types=u software=" + long)
	c.refused(c.alter(alice, id, "arch=x"+long), "limit of 2 MiB")
	c.refuses("queue=workq,other software=x"+long, "limit of 2 MiB")
	c.refuses("Mail_Users="+addresses.String(), "limit of 2 MiB")
	c.refuses("queue="+addresses.String(), "longer than 4096")
}

func TestAJobWaitsWithinTheLimitsOfEachOfItsQueues(t *testing.T) {
	c := newCluster(t, `set server scheduling=False,max_queued="[o:PBS_ALL=4]"
		create queue fast queue_type=e,enabled=True,started=True,max_queued="[u:PBS_GENERIC=1]"`)
	first, second := c.submit("queue=workq,fast"), c.submit("queue=workq,fast")
	c.must(c.alter(alice, first, "walltime=60"))
	if a, b := c.job(first).Spec.Queues, c.job(second).Spec.Queues; len(a) != 2 || b != nil {
		t.Errorf("the jobs' further queues are %v and %v", a, b)
	}
	c.refuses("queue=fast", "would exceed queue generic's per-user limit")
	c.submit("J=1-2")
	c.must(c.order(alice, api.Delete, second))
	c.must(c.order(admin, api.Run, first))
	c.submit("queue=fast")
}

func TestARoutingQueueKeepsWhatItsDestinationCannotTakeYet(t *testing.T) {
	c := newCluster(t, `set queue workq max_queued="[u:PBS_GENERIC=1]"
		create queue in queue_type=r,enabled=True,started=True,route_destinations=workq,max_queued="[u:PBS_GENERIC=3]"`)
	held := c.submit("queue=in Hold_Types=u")
	first, second, third := c.submit("queue=in"), c.submit("queue=in"), c.submit("queue=in")
	c.refuses("queue=in", "unfinished jobs in in come to 3")
	c.refuses("queue=in J=1-2", "rejected by all")
	later := func() { c.now++; c.step() }
	c.exit(first, 0)
	later()
	c.must(c.order(alice, api.Release, held))
	c.are("QRQ", held, second, third)
	c.qmgr("set queue workq enabled=False")
	c.exit(second, 0)
	later()
	c.are("QQ", held, third)
	c.qmgr("set queue workq enabled=True")
	later()
	c.are("RQ", held, third)
}

func TestAListMayNameAHostWithItsDomain(t *testing.T) {
	c := newCluster(t, `set server managers=bob@Login.example.org,operators="alice@login2.example.org,alice@*.example.org"
		set queue workq acl_host_enable=True,acl_hosts=LOGIN.example.org,acl_user_enable=True,acl_users="-bob@login.example.org,*"`)
	c.submit("")
	_, err := c.try(bob, "")
	c.refused(err, "acl_users")
	if identify := c.Config().Identify; !identify(bob.Caller).Privileged() || identify(alice.Caller).Privileged() {
		t.Error("bob should be a manager on login, and alice no operator there")
	}
}

func TestQalterPlacesAJobOfAnyForm(t *testing.T) {
	c := newCluster(t, "set server scheduling=False")
	for _, form := range []string{"ncpus=4", "nodes=2:ppn=2", "procs=4", "select=2:ncpus=2"} {
		id := c.submit(form)
		c.must(c.alter(alice, id, "place=pack:excl"))
		if got := c.attr(id, "Resource_List.ncpus") + " " + c.attr(id, "Resource_List.place"); got != "4 pack:excl" {
			t.Errorf("%s became %s", form, got)
		}
	}
}

func TestTheServersDefaultYieldsToALowerMaximum(t *testing.T) {
	c := newCluster(t, `set server resources_default.walltime=24:00:00
		set queue workq resources_max.walltime=48:00:00
		create queue short queue_type=e,enabled=True,resources_max.walltime=1:00:00`)
	if got := c.attr(c.submit(""), "Resource_List.walltime") + " " + c.attr(c.submit("queue=short"), "Resource_List.walltime"); got != "24:00:00 01:00:00" {
		t.Errorf("the walltimes are %s", got)
	}
}
