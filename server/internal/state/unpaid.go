package state

import (
	"fmt"

	"github.com/kerf-hpc/kerf/internal/job"
)

// readmit takes a job through admission before it may run again. An element takes its array's request as that is now.
func (s *State) readmit(now int64, was *job.Job) error {
	a, j := &admission{State: s, door: doorRequeue, now: now, was: was}, *was
	if j.ID.IsSubjob() {
		array := s.Job(j.ID.Parent())
		j.Queue, j.Spec = array.Queue, array.Spec
	}
	if err := a.admit(&j); err != nil {
		return err
	}
	if j.Holds != was.Holds {
		j.Comment = ""
	}
	if j.Spec != was.Spec || j.Queue != was.Queue || j.Holds != was.Holds {
		a.store(&j)
	}
	return nil
}

// holdUnpaid keeps a job from running, and takes back what was promised to it.
func (s *State) holdUnpaid(now int64, j job.Job, cause error) {
	j.Holds |= job.UnpaidHold
	j.Comment = fmt.Sprintf("Held, since it cannot be charged: %v; once that has changed, run qrls", cause)
	s.amend(now, j)
}

// holdIfSpent holds an account's waiting jobs once it has nothing left. They were promised their time,
// but a budget can be cut, and jobs outstay their walltime by their queue's kill_delay.
func (s *State) holdIfSpent(now int64, name string) {
	account := s.config.Accounts[name]
	if account == nil {
		return
	}
	for _, balance := range s.balances(account) {
		if balance.Spent < balance.Budget || s.promised[name].waiting[balance.Resource] == 0 {
			continue
		}
		cause := fmt.Errorf("account %s has spent its budget for %s", name, balance.Resource)
		for j := range s.jobs.freeze().all {
			j = s.Job(j.ID)
			if j != nil && j.Spec.Account == name && !j.State.Active() && weight(j)*costOf(j, balance.Resource) > 0 {
				s.holdUnpaid(now, *j, cause)
			}
		}
	}
}
