package state

import (
	"fmt"
	"slices"

	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
)

// readmit takes a job through admission before it may run again.
// One that was preempted or lost its host did not ask for another run, and like a waiting job is spared a recheck.
func (s *State) readmit(now int64, was *job.Job, recheck bool) error {
	a, j := &admission{State: s, door: doorRequeue, now: now, was: was, recheck: recheck}, *was
	if err := a.admit(&j); err != nil {
		return err
	}
	if j.Holds != was.Holds {
		j.Comment = ""
	}
	if j.Spec != was.Spec || j.Holds != was.Holds {
		s.emitAmended(now, j) // it asks for nothing new
	}
	return nil
}

// holdUnpaid keeps a job from running, and takes back what was promised to it.
func (s *State) holdUnpaid(now int64, j job.Job, cause error) {
	j.Holds |= job.UnpaidHold
	j.Comment = fmt.Sprintf("Held by the site's rules: %v; once that has changed, run qrls", cause)
	s.amend(now, j)
}

// holdBeyondBudget holds an account's waiting jobs, the newest first, until it can pay for the rest.
// They were promised their time, but a budget can be cut, and jobs outstay their walltime by their queue's kill_delay.
func (s *State) holdBeyondBudget(now int64, name string) {
	account := s.config.Accounts[name]
	if account == nil {
		return
	}
	for _, budget := range account.Budget {
		resource := budget.Name
		overdrawn := func() bool { return s.spent[name][resource]+s.promised[name].all[resource] > budget.Value.N }
		if !overdrawn() || s.promised[name].waiting[resource] == 0 {
			continue
		}
		cause := fmt.Errorf("account %s has too little of its budget for %s left", name, resource)
		for _, id := range slices.Backward(s.waitingOn(name)) {
			if j := s.Job(id); overdrawn() && weight(j)*costOf(j, resource) > 0 {
				s.holdUnpaid(now, *j, cause)
			}
		}
	}
}

// holdUnbounded holds the waiting jobs that an account's new budget cannot promise their time, since they have no walltime.
func (s *State) holdUnbounded(now int64, name, resource string) {
	cause := fmt.Errorf("account %s has a budget for %s, and the job has no walltime", name, resource)
	for _, id := range s.waitingOn(name) {
		if j := s.Job(id); unbounded(j, resource) && j.Holds&job.UnpaidHold == 0 {
			s.holdUnpaid(now, *j, cause)
		}
	}
}

// enforceBudget applies an account's changed settings to its waiting jobs.
func (s *State) enforceBudget(now int64, was, account *config.Account) {
	if account == nil {
		return
	}
	for _, budget := range account.Budget {
		if was == nil || !was.Budget.Has(budget.Name) {
			s.holdUnbounded(now, account.Name, budget.Name)
		}
	}
	s.holdBeyondBudget(now, account.Name)
}

// waitingOn returns an account's waiting jobs, the oldest first.
func (s *State) waitingOn(account string) (ids []job.ID) {
	for j := range s.jobs.freeze().all {
		if j.Spec.Account == account && !j.State.Active() {
			ids = append(ids, j.ID)
		}
	}
	slices.SortFunc(ids, job.ID.Compare)
	return ids
}
