package state

import (
	"slices"
	"testing"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/hookrun"
)

const gpuQueue = "create queue gpu queue_type=e,enabled=True\n"

func TestAHookSeesOneSpelling(t *testing.T) {
	c := newCluster(t, gpuQueue+"create resource rack type=string,flag=h\nset node n1 resources_available.rack=East")
	var seen []attr.List
	c.withHook("queuejob", func(request hookrun.Request) hookrun.Result {
		seen = append(seen, request.Job)
		return hookrun.Result{}
	})
	for _, want := range []struct{ asked, name, key, value string }{
		{"queue=gpu@HEAD.example.org:15001", "queue", "", "gpu"},
		{"queue=gpu.head", "queue", "", "gpu"},
		{"QUEUE=gpu,gpu@head,", "queue", "", "gpu"},
		{"HOST=N1.example.org", resourceList, "host", "n1"},
		{"select=NCPUS=02:vnode=N1[1]:RACK=east", resourceList, "select", "1:ncpus=2:vnode=n1[1]:rack=East"},
		{"select=ncpus=2", resourceList, "select", "ncpus=2"},
		{"select=1:gpu_model=a100|A100", resourceList, "select", "1:gpu_model=A100:ngpus=1"},
		{"gpu_mem=1gb", resourceList, "ngpus", "1"},
		{"nodes=N2:GPUS=2", resourceList, "select", "1:host=n2:ngpus=2"},
		{"nodes=2#exclhost", resourceList, "place", "scatter:exclhost"},
		{"select=1 place=EXCL", resourceList, "place", "excl"},
		{"walltime=1h", resourceList, "walltime", "01:00:00"},
		{"Rerunable=FALSE", "Rerunable", "", "n"},
	} {
		seen = nil
		c.submit(want.asked)
		if len(seen) != 1 || seen[0].Get(want.name, want.key) != want.value {
			t.Errorf("for %s the hook saw %v", want.asked, seen)
		}
	}
}

func TestAHookSeesEachQueueAtEachDoor(t *testing.T) {
	c := newCluster(t, gpuQueue+"set server scheduling=False")
	var seen []string
	c.withHook("queuejob,modifyjob,movejob", func(request hookrun.Request) hookrun.Result {
		queue := request.Job.Get("queue", "")
		if queue == "" {
			queue = request.OldJob.Get("queue", "")
		}
		seen = append(seen, string(request.Event)+" "+queue)
		return hookrun.Result{}
	})
	id := c.submit("queue=workq,gpu")
	c.must(c.alter(alice, id, "walltime=60"))
	c.must(c.move(alice, id, "@head"))
	c.must(c.alter(alice, id, "queue=workq,gpu"))
	want := []string{"queuejob workq", "queuejob gpu", "modifyjob workq", "modifyjob gpu", "movejob workq", "modifyjob workq", "modifyjob gpu", "movejob gpu"}
	if !slices.Equal(seen, want) {
		t.Errorf("the hook saw %q", seen)
	}
}

func TestWhatAHookGivesForOneQueueIsNotTakenToAnother(t *testing.T) {
	c := newCluster(t, gpuQueue)
	c.withHook("queuejob", func(request hookrun.Request) (result hookrun.Result) {
		if request.Job.Get("queue", "") == "gpu" && request.Job.Get(resourceList, "walltime") == "" {
			result.Settings = []attr.Setting{resource("walltime", "60")}
		}
		return result
	})
	c.refuses("queue=workq,gpu", "another Resource_List.walltime in gpu than in workq")
	c.submit("queue=workq,gpu walltime=30")
}

func TestAHookMayRewriteTheSelectOfAnOldForm(t *testing.T) {
	c := newCluster(t, "")
	c.withHook("queuejob", func(request hookrun.Request) hookrun.Result {
		return hookrun.Result{Settings: []attr.Setting{resource("select", request.Job.Get(resourceList, "select")+":ompthreads=1")}}
	})
	id := c.submit("nodes=2:ppn=2 mem=2gb")
	if chunks, place := c.attr(id, "schedselect"), c.attr(id, "Resource_List.place"); chunks != "2:ncpus=2:mem=1048576kb:mpiprocs=2:ompthreads=1" || place != "scatter" {
		t.Errorf("got %s and %s", chunks, place)
	}
}

func TestNothingIsAdmittedThatHooksHaveNotSeen(t *testing.T) {
	c := newCluster(t, gpuQueue+anyoneReserves)
	id := c.submit("Hold_Types=u")
	c.withHook("queuejob,modifyjob,movejob,resvsub", func(hookrun.Request) hookrun.Result { return hookrun.Result{} })
	for _, p := range []*Proposal{
		Submitting(&api.Submission{}), Altering(id, settings("ncpus=2")), Moving(id, "gpu"), Reserving(api.Reservation{Start: c.now, End: c.now + 1}),
	} {
		_, err := c.Admit(c.now, admin, p)
		c.refused(err, map[bool]string{false: "has not seen this request", true: "root may not"}[p.door == doorSubmit])
	}
	_, err := c.Admit(c.now, alice, Submitting(&api.Submission{}))
	c.refused(err, "has not seen this request")

	larger := Altering(id, settings("ngpus=2"))
	c.Parse(alice, larger)
	larger.Review(c)
	c.must(c.move(alice, id, "gpu"))
	_, err = c.Admit(c.now, alice, larger)
	c.refused(err, "it changed while hooks looked")

	_, err = c.propose(alice, Altering(id, []attr.Setting{{Name: resourceList, Key: "ncpus", Op: attr.Add, Value: "1"}}))
	c.refused(err, "Invalid request")
}

func TestAResvsubHookChangesWhatIsReserved(t *testing.T) {
	c := newCluster(t, anyoneReserves+"set server resources_max.ncpus=2")
	c.withHook(string(hooks.ResvSub), func(hookrun.Request) hookrun.Result {
		return hookrun.Result{Settings: []attr.Setting{{Name: "reserve_duration", Value: "50"}, resource("select", "1:ncpus=2")}}
	})
	queue, err := c.reserve(alice, 10, 100, "select=1:ncpus=8")
	c.must(err)
	if r := c.config.Reservations[queue]; r.End-r.Start != 50 || r.Spec.Holding.Least.CPUs != 2 {
		t.Errorf("it holds %+v for %d s", r.Spec.Holding.Least, r.End-r.Start)
	}
}
