package state

import (
	"errors"
	"maps"
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// An account promises each job the most that it may cost, and is charged for each run when that is over.
// A job that it cannot promise that is refused or, if it was accepted before, held.

// errUnpaid marks a budget's refusal.
var errUnpaid = errors.New("")

// promises is what an account has promised, each resource as its amount times seconds.
type promises struct{ all, waiting amounts }

// costOf returns the most that one run of a job may cost of a resource, in whichever of its queues.
func costOf(j *job.Job, resource string) (cost int64) {
	switch {
	case j.Holds&job.UnpaidHold != 0:
		return 0
	case j.State.Active() && j.Spec.Prepaid(resource):
		return 0
	case j.State.Active() && j.Spec.Walltime() != 0:
		return product(j.Counts(resource), j.Spec.Walltime())
	case j.State.Active():
		return product(j.Counts(resource), j.Run.Walltime)
	}
	for _, spec := range specsOf(j) {
		cost = max(cost, product(mostHeld(spec, resource), spec.LongestRun()))
	}
	return cost
}

func mostHeld(spec *job.Spec, resource string) int64 {
	if spec.Prepaid(resource) {
		return 0
	}
	return spec.Counts(spec.Holding.Most, resource)
}

// unbounded reports whether a job could cost any amount of a resource, for want of a walltime.
func unbounded(j *job.Job, resource string) bool {
	return slices.ContainsFunc(specsOf(j), func(spec *job.Spec) bool { return mostHeld(spec, resource) > 0 && spec.LongestRun() == 0 })
}

// promise adds so many of a job to its account's promises. That is done for every resource, since a budget may come later.
func (s *State) promise(j *job.Job, jobs int64) {
	account := j.Spec.Account
	if account == "" {
		return
	}
	promised, known := s.promised[account]
	if !known {
		promised = promises{amounts{}, amounts{}}
		s.promised[account] = promised
	}
	names := []string{"ncpus", "ngpus"}
	for _, spec := range specsOf(j) {
		for _, resource := range spec.Resources {
			if resource.Value.Type == selectspec.Long && !slices.Contains(names, resource.Name) {
				names = append(names, resource.Name)
			}
		}
	}
	for _, name := range names {
		cost := jobs * costOf(j, name)
		promised.all.add(name, cost)
		if !j.State.Active() {
			promised.waiting.add(name, cost)
		}
	}
	if len(promised.all) == 0 {
		delete(s.promised, account)
	}
}

func (a amounts) add(name string, n int64) {
	a[name] += n
	if a[name] == 0 {
		delete(a, name)
	}
}

// fitBudget is checkBudget for a job whose hosts are yet to be chosen. It caps the job at what it is promised:
// the most that any host would give it or, if the account cannot afford that, the least.
func (a *admission) fitBudget(j *job.Job, unknown bool) error {
	account, spec := a.config.Accounts[j.Spec.Account], j.Spec
	if account == nil {
		return nil
	}
	for _, balance := range a.balances(account) {
		resource := balance.Resource
		if spec.Prepaid(resource) {
			continue
		}
		if unknown && (resource == "ncpus" || resource == "ngpus" && spec.Place.Sharing >= selectspec.Excl) {
			if err := a.checkRoom(j, true); err != nil && a.door != doorReserve {
				return err
			}
			return api.Errorf(api.OverLimit, "account %s has a budget for %s, and no known host tells how many the job would hold; name ncpus, and leave out excl",
				account.Name, resource)
		}
		held := spec.Holding.Most
		if a.checkBalance(j, balance) != nil {
			held = spec.Holding.Least
		}
		capAt(spec, resource, spec.Counts(held, resource))
	}
	return a.checkBudget(j)
}

// checkBudget refuses a job that its account cannot pay for.
func (a *admission) checkBudget(j *job.Job) error {
	account := a.config.Accounts[j.Spec.Account]
	if account == nil {
		return nil
	}
	for _, balance := range a.balances(account) {
		if err := a.checkBalance(j, balance); err != nil {
			return marked(err, errUnpaid)
		}
	}
	return nil
}

func (a *admission) checkBalance(j *job.Job, balance api.Balance) error {
	resource := balance.Resource
	if !j.State.Active() && unbounded(j, resource) {
		return api.Errorf(api.OverLimit, "account %s has a budget for %s, so the job needs a limit; add -l walltime=HH:MM:SS", balance.Account, resource)
	}
	runs, before := weight(j), int64(0)
	for _, element := range a.elements {
		if element.Holds&job.UnpaidHold == 0 {
			runs++
		}
	}
	for _, was := range a.replaced() {
		if was.Spec.Account == balance.Account {
			before += weight(was) * costOf(was, resource)
		}
	}
	cost, left := product(runs, costOf(j, resource)), balance.Budget-balance.Spent-balance.Promised+before
	// A change that costs no more is let through, even if the budget has been cut since. A further run is not.
	if cost == 0 || cost <= left || cost <= before && a.door != doorRequeue {
		return nil
	}
	return api.Errorf(api.OverLimit, "account %s has %s of %s left (%s spent and %s promised to others, of %s), and this may use %s; ask for less",
		balance.Account, selectspec.Duration(max(left, 0)), resource, selectspec.Duration(balance.Spent),
		selectspec.Duration(balance.Promised-before), selectspec.Duration(balance.Budget), selectspec.Duration(cost))
}

func (s *State) balances(account *config.Account) []api.Balance {
	var balances []api.Balance
	for _, budget := range account.Budget {
		balances = append(balances, api.Balance{
			Account: account.Name, Resource: budget.Name, Budget: budget.Value.N,
			Spent: s.spent[account.Name][budget.Name], Promised: s.promised[account.Name].all[budget.Name],
		})
	}
	return balances
}

// Balances returns the budgets of the accounts that the caller may charge.
func (s *State) Balances(caller Caller) []api.Balance {
	var balances []api.Balance
	for _, account := range sortedValues(s.config.Accounts) {
		if caller.Privileged() || account.Users.Admits(caller.User) {
			balances = append(balances, s.balances(account)...)
		}
	}
	return balances
}

// charge books a run that is over to its account.
func (s *State) charge(j *job.Job) {
	overstay := s.overstay(j)
	for resource := range j.Spec.Amounts(j.Run.Held) {
		switch {
		case resource.Value.Type != selectspec.Long:
		case j.Spec.Prepaid(resource.Name):
			s.spend(s.config.Reservations[j.Queue].Spec.Account, resource.Name, resource.Value.N*overstay)
		default:
			s.spend(j.Spec.Account, resource.Name, resource.Value.N*j.Run.Used.Walltime)
		}
	}
}

// overstay returns for how many seconds a run has outlasted its reservation, as a kill_delay lets it.
func (s *State) overstay(j *job.Job) int64 {
	r := s.config.Reservations[j.Queue]
	if r == nil || !r.Closed {
		return 0
	}
	return max(0, j.Run.Started+j.Run.Used.Walltime-max(r.ChargedUntil, j.Run.Started))
}

func (s *State) spend(account, resource string, cost int64) {
	if s.config.Accounts[account] == nil || cost == 0 {
		return
	}
	spent := amounts{}
	maps.Copy(spent, s.spent[account]) // a snapshot may be reading the old one
	spent[resource] += cost
	s.spent[account] = spent
}
