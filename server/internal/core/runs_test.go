package core

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

func TestTheServerEndsAJobThatItsHostLetsOutrunItsWalltime(t *testing.T) {
	w := calm(t)
	operator := state.Caller{Caller: owner.Caller, Access: attr.Operator}
	late := w.qsub("", "Job_Name=endless walltime=100 select=2:ngpus=2")
	paused := w.qsub("", "Job_Name=endless walltime=100 select=1:ngpus=1")
	unlimited := w.qsub("", "Job_Name=endless select=1:ngpus=1")
	w.pass(1)
	w.order(operator, api.Signal, "suspend", paused)
	w.pass(135)
	w.is(late, job.Running, "")
	w.pass(20)
	if status := w.is(late, job.Finished, "the server ended it past its walltime").End.Status; status != job.ExitOverTime {
		t.Errorf("its status is %d", status)
	}
	w.order(operator, api.Signal, "resume", paused)
	w.pass(130)
	w.is(paused, job.Running, "")
	w.pass(25)
	w.is(paused, job.Finished, "past its walltime")
	w.is(unlimited, job.Running, "")
}

func TestARestoredServerLeavesNoRunStuckAndRepeatsNoNumber(t *testing.T) {
	w := calm(t)
	goesOn := w.qsub("", "Job_Name=endless select=1:ngpus=1")
	ended := w.qsub("", "select=1:ngpus=1")
	once := w.qsub("", "Rerunable=False select=1:ngpus=1")
	backup := slices.Clone(w.journal)
	w.pass(60)
	later := w.qsub("", "Job_Name=endless select=3:ngpus=1")
	w.pass(1)

	w.journal, w.options.RestoredAt = backup, w.time
	w.restart()
	select {
	case <-w.leader.numbered:
		t.Error("it numbers jobs before its hosts have reported")
	default:
	}
	w.pass(1)
	<-w.leader.numbered
	fresh := w.qsub("", "select=1:ngpus=1")
	if fresh.Seq <= later.Seq {
		t.Errorf("job %s follows job %s", fresh, later)
	}
	w.pass(120)
	w.is(fresh, job.Finished, "and finished")
	w.is(ended, job.Finished, "and finished")
	w.is(once, job.Finished, "restored from a backup")
	w.is(goesOn, job.Running, "")
	if w.begun[once] != 1 || w.begun[goesOn] != 1 {
		t.Errorf("jobs have begun so often: %v", w.begun)
	}
	w.order(owner, api.Delete, "", goesOn)
	w.pass(15)
	for _, h := range w.hosts {
		if len(h.runs) > 0 {
			t.Errorf("%s still has %v", h.hardware.Name, h.runs)
		}
	}
}

func TestAJobWhoseScriptCannotBeReadIsHeld(t *testing.T) {
	w := calm(t)
	const script = "echo kept"
	missing := state.Blob{Digest: job.DigestOf([]byte(script))}
	submit := func(settings ...attr.Setting) (id job.ID) {
		p := state.Submitting(&api.Submission{Settings: settings})
		p.Script = missing
		w.work(func(now int64) {
			admitted, err := w.leader.state.Admit(now, owner, p)
			w.must(err)
			id = admitted.Job.ID
		})
		return id
	}
	single := submit(attr.Setting{Name: "Resource_List", Key: "select", Value: "2:ngpus=2"})
	array := submit(attr.Setting{Name: "array_indices_submitted", Value: "1-1000"})
	w.pass(60)
	w.is(single, job.Held, "qrls")
	if left := w.is(array, job.Held, "qrls").Array.Remaining.Len(); left < 950 {
		t.Errorf("only %d elements were spared a failed start", left)
	}
	w.leader.history.AddBlob(missing.Digest, []byte(script))
	w.order(owner, api.Release, "", single)
	w.order(owner, api.Release, "", array)
	w.pass(1500)
	w.is(single, job.Finished, "and finished")
	w.is(array, job.Finished, "and finished")
}

func TestLargeLaunchesWaitForHostsToAnswer(t *testing.T) {
	w := calm(t)
	const elements = 4
	array := w.qsub(strings.Repeat("#", job.MaxScript), fmt.Sprint("array_indices_submitted=1-", elements))
	if sent := len(w.flight); sent != 1 {
		t.Errorf("%d scripts are under way", sent)
	}
	w.order(owner, api.Delete, "", array.Subjob(elements))
	w.pass(60)
	w.is(array, job.Finished, "")
	if len(w.completed) != elements-1 {
		t.Errorf("these have run: %v", w.completed)
	}
}

func TestOneUsersLargeLaunchesDoNotHoldUpAnothers(t *testing.T) {
	w := calm(t)
	script := strings.Repeat("#", job.MaxScript)
	w.qsub(script, "array_indices_submitted=1-6")
	other := w.qsubAs(state.Caller{Caller: api.Caller{User: "bob", UID: 2}}, script[:lightLaunch], "")
	for turn := int64(0); w.leader.runs[other].first().queued; turn++ {
		if turn == 3 {
			t.Fatal("it waits for the whole array")
		}
		w.leader.dueStarts(w.time + turn*launchSeconds)
	}
}
