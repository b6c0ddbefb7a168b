package core

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/hookrun"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// review has the site's hooks see some proposals, outside the loop. With no hook it costs no turn of the loop.
func (r *request) review(proposals ...*state.Proposal) error {
	config := r.config.Load()
	if !slices.ContainsFunc(proposals, func(p *state.Proposal) bool { return p.NeedsReview(config) }) {
		return nil
	}
	for parsed := 0; parsed < len(proposals); {
		_, err := read(r, func(_ int64, caller state.Caller) (api.None, error) {
			patient := r.step()
			for more := true; more; more = parsed < len(proposals) && patient() {
				r.state.Parse(caller, proposals[parsed])
				parsed++
			}
			return api.None{}, nil
		})
		if err != nil {
			return err
		}
	}
	for _, p := range proposals {
		p.Review(r)
	}
	return nil
}

// RunHooks implements state.Reviewer.
func (r *request) RunHooks(event hookrun.Request) hookrun.Result {
	defer r.gates.enter(r.ctx, reviewing, r.user.User)()
	event.Requestor, event.RequestorHost = r.user.User, r.user.Host
	return r.runHooks(r.config.Load().HookList, event)
}

// alter lets hooks see each change before any is made.
func (r *request) alter(order api.Order) (api.Outcome, error) {
	proposals := make([]*state.Proposal, len(order.Jobs))
	for i, name := range order.Jobs {
		if order.Action == api.Move {
			proposals[i] = state.Moving(name, order.Text)
		} else {
			proposals[i] = state.Altering(name, order.Settings)
		}
	}
	if err := r.review(proposals...); err != nil {
		return api.Outcome{}, err
	}
	outcome, err := r.forEachJob(order, func(now int64, caller state.Caller, i int) (warnings []string, _ error) {
		admitted, err := r.state.Admit(now, caller, proposals[i])
		proposals[i] = nil // it may have grown large
		for _, warning := range admitted.Warnings {
			warnings = append(warnings, admitted.ID+": "+warning)
		}
		return warnings, err
	})
	outcome.Warnings = append(r.mailWarnings(order.Settings), outcome.Warnings...)
	return outcome, err
}

func (r *request) reserve(reservation api.Reservation) (_ api.Reserved, err error) {
	reservation.Hosts, err = r.expandNames(api.Node, reservation.Hosts)
	if err != nil {
		return api.Reserved{}, err
	}
	if err := r.awaitNumbers(); err != nil {
		return api.Reserved{}, err
	}
	p := state.Reserving(reservation)
	if err := r.review(p); err != nil {
		return api.Reserved{}, err
	}
	return once(r, func(now int64, caller state.Caller) (api.Reserved, error) {
		admitted, err := r.state.Admit(now, caller, p)
		return api.Reserved{ID: admitted.ID, Warnings: admitted.Warnings}, err
	})
}

// mailWarnings tells one who asks for mail that none can be sent. A script is not refused for it.
func (r *request) mailWarnings(settings []attr.Setting) []string {
	wanted := false
	for _, setting := range settings {
		switch {
		case strings.EqualFold(setting.Name, "Mail_Points") && strings.EqualFold(setting.Value, "n"):
			return nil
		case strings.EqualFold(setting.Name, "Mail_Points"), strings.EqualFold(setting.Name, "Mail_Users"):
			wanted = true
		}
	}
	if !wanted {
		return nil
	}
	mailer := r.config.Load().Server.Mailer
	if _, err := os.Stat(mailer); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return []string{"no mail will be sent, since the server has no " + mailer + "; ask an admin to install it, or to set the server's mailer"}
}
