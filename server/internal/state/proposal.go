package state

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/job"
)

// Proposal is what a user asks for, on its way through Parse, Review and Admit. Admit is the only way in,
// and it refuses a proposal that the site's hooks have not reviewed.
type Proposal struct {
	Script, Env Blob     // of a submission; with no Content if it is stored already
	Warnings    []string // for the user, if it is admitted

	door        door
	submission  *api.Submission
	reservation *api.Reservation
	name        string         // of the job to alter or move
	settings    []attr.Setting // of the job or the reservation
	hooked      []attr.Setting // those of them that hooks made

	// Parse sets these, so that Review needs nothing from the state.
	parsed  bool
	config  *Config
	speller job.Speller
	was     *job.Job
	oldForm oldForm

	reviewed bool
	refusal  error
}

// Submitting proposes a new job. Hooks change the submission's variables in place.
func Submitting(submission *api.Submission) *Proposal {
	return &Proposal{door: doorSubmit, submission: submission, settings: submission.Settings}
}

// Altering proposes a change to a job's attributes.
func Altering(name string, settings []attr.Setting) *Proposal {
	return &Proposal{door: doorAlter, name: name, settings: settings}
}

// Moving proposes another queue for a waiting job.
func Moving(name, queue string) *Proposal {
	return &Proposal{door: doorMove, name: name, settings: []attr.Setting{{Name: "queue", Value: queue}}}
}

// Reserving proposes a reservation.
func Reserving(reservation api.Reservation) *Proposal {
	return &Proposal{door: doorReserve, reservation: &reservation, settings: reservation.Resources}
}

// Parse gives a proposal its one spelling, and finds the job that it concerns. Admit reports what is wrong.
func (s *State) Parse(caller Caller, p *Proposal) {
	p.parsed, p.config = true, s.config
	p.speller = job.Speller{Server: s.name, Resources: s.config.Catalogue}
	p.settings = s.speller().Settings(p.settings)
	if slices.ContainsFunc(p.settings, func(s attr.Setting) bool { return s.Op != attr.Set && s.Op != attr.Unset }) {
		p.refusal = api.Errorf(api.InvalidRequest, `Invalid request: a job's attributes are set with "="`)
		return
	}
	p.oldForm = s.readOldForm(p)
	switch p.door {
	case doorSubmit:
		p.refusal = s.checkSubmitter(caller)
	case doorAlter:
		p.was, p.refusal = s.Commanded(caller, p.name)
	case doorMove:
		p.settings[0].Value = cmp.Or(p.settings[0].Value, s.config.Server.DefaultQueue)
		p.was, p.refusal = s.waiting(caller, p.name)
	case doorReserve:
		p.reservation.Hosts = s.spellHosts(p.reservation.Hosts)
		p.refusal = s.config.checkReserver(caller, len(p.reservation.Hosts) > 0)
	}
}

// Admitted is what a proposal has made or changed.
type Admitted struct {
	ID       string
	Job      *job.Job // nil for a reservation
	Warnings []string
}

// Admit applies the site's policy to a proposal, and carries it out.
func (s *State) Admit(now int64, caller Caller, p *Proposal) (Admitted, error) {
	if !p.parsed {
		s.Parse(caller, p)
	}
	if err := s.checkReview(p); err != nil {
		return Admitted{}, err
	}
	a := &admission{State: s, door: p.door, now: now, caller: caller, warnings: p.Warnings}
	switch p.door {
	case doorSubmit:
		return a.submit(p)
	case doorReserve:
		return a.reserve(p)
	}
	return a.alter(p)
}

// checkReview makes sure that the hooks have seen what is about to be done.
func (s *State) checkReview(p *Proposal) error {
	switch {
	case p.refusal != nil:
		return p.refusal
	case !p.reviewed && p.NeedsReview(s.config):
		return api.Errorf(api.Unavailable, "a hook was added that has not seen this request; try again")
	case !p.reviewed || p.was == nil:
		return nil
	}
	is := s.Job(p.was.ID)
	if is != nil && (is.Queue != p.was.Queue || !reflect.DeepEqual(is.Spec, p.was.Spec)) {
		return badState("it changed while hooks looked at this request; try again")
	}
	return nil
}
