package state

import (
	"maps"
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

func isMember(account *config.Account, user string) bool {
	return len(account.Users) == 0 || slices.Contains(account.Users, user)
}

// checkBudget refuses a job that its account may not, or cannot, pay for.
func (s *State) checkBudget(j *job.Job) error {
	name, was := j.Spec.Account, s.Job(j.ID)
	account, unchanged := s.config.Accounts[name], was != nil && was.Spec.Account == name
	switch {
	case unchanged && account == nil:
		return nil
	case name == "" && s.config.Server.RequireAccount:
		return api.Errorf(api.BadValue, "every job must name an account; add -A ACCOUNT")
	case name == "" || len(s.config.Accounts) == 0:
		return nil
	case account == nil:
		return api.Errorf(api.BadValue, "there is no account %+.80q%s; kerf report balance lists yours",
			name, selectspec.Suggest(name, slices.Sorted(maps.Keys(s.config.Accounts))))
	case !unchanged && !isMember(account, j.Spec.User):
		return api.Errorf(api.Unauthorized, "Unauthorized Request: %s is not among the users of account %s; ask an admin to be added", j.Spec.User, name)
	}
	for _, balance := range s.balances(account) {
		if amount(j, balance.Resource) > 0 && longestRun(j.Spec) == 0 {
			return api.Errorf(api.OverLimit, "account %s has a budget for %s, so the job needs a limit; add -l walltime=HH:MM:SS", name, balance.Resource)
		}
		cost, left := product(amount(j, balance.Resource), longestRun(j.Spec)), balance.Budget-balance.Spent-balance.Promised
		var before int64
		if unchanged {
			before = amount(was, balance.Resource) * longestRun(was.Spec)
		}
		if cost > before && cost > left+before {
			return api.Errorf(api.OverLimit, "account %s has %s of %s left (%s spent and %s promised to other jobs, of %s), and this job may use %s; ask for less",
				name, selectspec.Duration(max(left+before, 0)), balance.Resource, selectspec.Duration(balance.Spent),
				selectspec.Duration(balance.Promised-before), selectspec.Duration(balance.Budget), selectspec.Duration(cost))
		}
	}
	return nil
}

func (s *State) balances(account *config.Account) []api.Balance {
	var balances []api.Balance
	for _, budget := range account.Budget {
		balance := api.Balance{Account: account.Name, Resource: budget.Name, Budget: budget.Value.N, Spent: s.spent[account.Name][budget.Name]}
		for h, held := range s.holdings {
			if h.account == account.Name {
				balance.Promised += held.promised[budget.Name]
			}
		}
		balances = append(balances, balance)
	}
	return balances
}

// Balances returns the budgets of the accounts that the caller may charge.
func (s *State) Balances(caller Caller) []api.Balance {
	var balances []api.Balance
	for _, name := range slices.Sorted(maps.Keys(s.config.Accounts)) {
		if account := s.config.Accounts[name]; caller.Privileged() || isMember(account, caller.User) {
			balances = append(balances, s.balances(account)...)
		}
	}
	return balances
}

// charge books a run that is over to its account.
func (s *State) charge(j *job.Job) {
	account := j.Spec.Account
	if s.config.Accounts[account] == nil {
		return
	}
	spent := amounts{}
	maps.Copy(spent, s.spent[account])
	for _, resource := range j.Spec.Resources {
		if resource.Value.Type == selectspec.Long {
			spent[resource.Name] += resource.Value.N * j.Run.Used.Walltime
		}
	}
	s.spent[account] = spent
}
