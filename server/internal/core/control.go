package core

import (
	"cmp"
	"errors"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

func (r *request) control(order api.Order) (api.Outcome, error) {
	pauses := strings.EqualFold(order.Text, "suspend") || strings.EqualFold(order.Text, "resume")
	switch {
	case order.Action == api.Signal && !pauses:
		signal, err := job.ParseSignal(cmp.Or(order.Text, "TERM"))
		if err != nil {
			return api.Outcome{}, api.Errorf(api.BadValue, "Unknown/illegal signal name: %v", err)
		}
		return r.callJobs(order.Jobs, momapi.Call{Signal: int(signal)})
	case order.Action == api.Message:
		return r.callJobs(order.Jobs, momapi.Call{Message: &momapi.Message{Text: order.Text, Streams: cmp.Or(order.Streams, "e")}})
	case order.Action == api.Alter || order.Action == api.Move:
		return r.alter(order)
	case order.Action == api.Swap && len(order.Jobs) == 2:
		return once(r, func(now int64, caller state.Caller) (outcome api.Outcome, _ error) {
			r.note(&outcome, order.Jobs[0], r.state.Swap(now, caller, order.Jobs[0], order.Jobs[1]))
			return outcome, nil
		})
	}
	return r.forEachJob(order, func(now int64, caller state.Caller, i int) ([]string, error) {
		return nil, r.state.Control(now, caller, order, order.Jobs[i])
	})
}

// portion is the outcome of an order for some of its jobs. Its first keys are those of api.Outcome, which 0.1.0 kept.
type portion struct {
	api.Outcome
	Left int `cbor:"9,keyasint,omitempty"` // the jobs that come after these
}

// forEachJob carries out an order in as many turns of the loop as keep each short.
// A retry recalls each portion that was done, and so goes on from where the last one ended.
func (r *request) forEachJob(order api.Order, act func(now int64, caller state.Caller, i int) (warnings []string, err error)) (api.Outcome, error) {
	const mostErrorsAtOnce = 4096 // they are journalled with the reply
	var whole api.Outcome
	count := len(order.Jobs)
	for part, next := 0, 0; next < count; part++ {
		done, err := oncePart(r, part, func(now int64, caller state.Caller) (portion, error) {
			done, patient := portion{Left: count - next}, r.step()
			for more := true; more; {
				i := count - done.Left
				warnings, err := act(now, caller, i)
				r.note(&done.Outcome, order.Jobs[i], err)
				done.Warnings = append(done.Warnings, warnings...)
				done.Left--
				more = done.Left > 0 && patient() && r.state.EmittedBytes() <= mostBytesPerBatch && len(done.Errors) < mostErrorsAtOnce
			}
			return done, nil
		})
		if err != nil {
			return whole, err
		}
		whole.Errors = append(whole.Errors, done.Errors...)
		whole.Warnings = append(whole.Warnings, done.Warnings...)
		next = count - done.Left
	}
	return whole, nil
}

func (l *leader) note(outcome *api.Outcome, name string, err error) {
	if err != nil {
		outcome.Errors = append(outcome.Errors, l.about(name, err))
	}
}

// about names in full the job that an error concerns.
func (l *leader) about(name string, err error) *api.Error {
	coded := api.AsError(err)
	if ref, malformed := job.ParseRef(name); malformed == nil {
		coded.Subject = ref.On(l.name)
	}
	return coded
}

// Attributes returns a job as hooks see it.
func (l *leader) Attributes(j *job.Job) attr.List {
	shown := *j
	variables, _ := l.variables(j) // a job whose environment is missing fails at its start, with that cause
	shown.Shown = &job.Shown{Variables: variables}
	return job.Attributes.Show(&shown, nil)
}

// callJobs passes a signal or a message to each job's first host.
func (r *request) callJobs(names []string, call momapi.Call) (outcome api.Outcome, err error) {
	for _, name := range names {
		jobs, err := read(r, func(_ int64, caller state.Caller) ([]*job.Job, error) { return r.state.Running(caller, name) })
		if errors.Is(err, errNotLeading) {
			return outcome, err
		}
		for _, j := range jobs {
			err = cmp.Or(err, r.callJob(j, call))
		}
		r.note(&outcome, name, err)
	}
	return outcome, nil
}

func (r *request) callJob(j *job.Job, call momapi.Call) error {
	if _, err := r.waitFor(j.ID.String(), true); err != nil {
		return err
	}
	call.Run = job.RunID{Job: j.ID, Run: j.RunCount}
	if _, err := r.call(j.Run.Placement[0].Host, call); err != nil {
		// It is not Unavailable, which the command would retry: a signal may have arrived.
		return api.Errorf(api.BadState, "Request invalid for state of job: %v", err)
	}
	return nil
}
