package core

import (
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/wire"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// plant journals a job as a fault in admission might have let it in, and restarts the server.
func (w *world) plant(spoil func(*job.Job)) job.ID {
	model := w.is(w.qsub("", "Hold_Types=u select=1:ngpus=1"), job.Held, "")
	planted, spec := *model, *model.Spec
	planted.ID.Seq++
	planted.Holds, planted.Comment, planted.Spec = 0, "", &spec
	spoil(&planted)
	event := state.Event{Time: w.time, Submitted: (*job.Shared)(&planted)}
	w.journal = append(w.journal, wire.Pack(record{Version: state.Version, Events: []state.Event{event}}))
	w.restart()
	return planted.ID
}

func withNoChunk(j *job.Job) { j.Spec.Select = selectspec.Select{{Count: -1}} }

func (w *world) servesOthers() {
	w.t.Helper()
	other := w.qsub("", "select=1:ngpus=1")
	w.acknowledged[other] = true
	w.pass(60)
	w.is(other, job.Finished, "and finished")
	w.checkAccounts()
}

func TestAJobThatPanicsIsSetAsideAndTheRestAreServed(t *testing.T) {
	for name, test := range map[string]struct {
		spoil   func(*job.Job)
		state   job.State
		comment string
	}{
		"when it is placed":     {withNoChunk, job.Held, "Set aside after a fault"},
		"whenever it is loaded": {func(j *job.Job) { j.Spec.Others = []*job.Spec{{}} }, job.Finished, "repeated faults"},
	} {
		t.Run(name, func(t *testing.T) {
			w := calm(t)
			running := w.qsub("", "Job_Name=endless select=1:ngpus=1")
			w.pass(1)
			planted := w.plant(test.spoil)
			for range 2 {
				w.servesOthers()
				w.is(running, job.Running, "")
				w.is(planted, test.state, test.comment)
				w.restart()
			}
			if w.reloads == 0 || w.begun[running] != 1 {
				t.Errorf("after %d reloads, the other job has begun %d times", w.reloads, w.begun[running])
			}
		})
	}
}

func TestAJobThatWasSetAsideCanBeDeleted(t *testing.T) {
	w := calm(t)
	planted := w.plant(withNoChunk)
	w.pass(2)
	w.order(owner, api.Delete, "", planted)
	w.is(planted, job.Finished, "Deleted by")
}

func TestAPanicThatNoJobExplainsPausesOnlyItsSource(t *testing.T) {
	w := calm(t)
	tries := 0
	faulty := task{source: "reports of n1", run: func(int64) {
		tries++
		panic("a fault")
	}}
	for range restSeconds + 1 {
		if _, err := w.leader.work([]task{faulty}); err != nil {
			w.recoverFrom(err)
		}
		w.second()
	}
	if tries != 2 {
		t.Errorf("it was tried %d times", tries)
	}
	w.servesOthers()
}

func TestAPanicInARequestFailsThatRequest(t *testing.T) {
	_, l := serving(t, Options{Owner: "alice"})
	r := &request{leader: l, user: owner.Caller}
	err := l.view(func(int64) error {
		l.state.Past = func(job.ID) (*job.Job, error) { panic("a fault") }
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	_, reading := r.why("7")
	_, changing := r.control(api.Order{Action: api.Delete, Jobs: []string{"7"}})
	for _, err := range []error{reading, changing} {
		if err == nil || api.AsError(err).Code != api.Internal || !strings.Contains(err.Error(), "a fault") {
			t.Errorf("got %v", err)
		}
	}
	if _, err := r.submit(api.Submission{}); err != nil {
		t.Error(err)
	}
}
