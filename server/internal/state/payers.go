package state

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// roster is the accounts or the projects of a site, which a job is given by the same rules.
type roster struct {
	kind, option string
	members      map[string]config.Members
	listing      map[string][]string // for each user, those that list them
}

func rosterOf[T any](kind, option string, objects map[string]*T, members func(*T) config.Members) *roster {
	r := &roster{kind: kind, option: option, members: map[string]config.Members{}, listing: map[string][]string{}}
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		r.members[name] = members(objects[name])
		for _, user := range r.members[name] {
			r.listing[user] = append(r.listing[user], name)
		}
	}
	return r
}

// rosters are made when a job first needs them, so that loading many accounts does not make them for each.
type rosters struct {
	accounts, projects *roster
}

func (s *State) roster() *rosters {
	if c := s.config; s.rosters == nil {
		s.rosters = &rosters{
			accounts: rosterOf("account", "-A", c.Accounts, func(a *config.Account) config.Members { return a.Users }),
			projects: rosterOf("project", "-P", c.Projects, func(p *config.Project) config.Members { return p.Users }),
		}
	}
	return s.rosters
}

// choose returns the name that a user gave, or else their default, or the one that lists them, or "".
func (r *roster) choose(user, named, preferred string) (string, error) {
	listing := r.listing[user]
	switch {
	case named != "" || preferred != "" || len(listing) == 0:
		return cmp.Or(named, preferred), nil
	case len(listing) > 1:
		return "", api.Errorf(api.BadValue, "%s belongs to the %ss %s; choose one with %s, or ask an admin to set your default_%[2]s",
			user, r.kind, strings.Join(listing, ", "), r.option)
	}
	return listing[0], nil
}

// check refuses a name that is not the user's to give. While a site has defined none, any name is a free label,
// and a job keeps the one that it has.
func (r *roster) check(user, name, former string) error {
	members, defined := r.members[name]
	switch {
	case name == "" || !defined && (name == former || len(r.members) == 0):
		return nil
	case !defined:
		return api.Errorf(api.BadValue, "there is no %s %+.80q%s; qmgr -c 'list %[1]s' shows yours",
			r.kind, name, selectspec.Suggest(name, r.openTo(user)))
	case !members.Admits(user):
		return api.Errorf(api.Unauthorized, "Unauthorized Request: %s is not among the users of %s %s; ask an admin to be added", user, r.kind, name)
	}
	return nil
}

func (r *roster) openTo(user string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.members)), func(name string) bool { return !r.members[name].Admits(user) })
}

func namedProject(spec *job.Spec) string {
	if spec.Project == job.DefaultProject {
		return ""
	}
	return spec.Project
}

// choosePayers gives a job its account and its project.
func (a *admission) choosePayers(j *job.Job) (err error) {
	spec, site := j.Spec, a.roster()
	if !slices.ContainsFunc(queuesOf(j), func(queue string) bool { return a.config.paysIn(a.spellQueue(queue), spec) }) {
		return a.checkPayers(j)
	}
	var user config.User
	if settings := a.config.Users[spec.User]; settings != nil {
		user = *settings
	}
	spec.Account, err = site.accounts.choose(spec.User, spec.Account, user.Account)
	if err != nil {
		return err
	}
	project, err := site.projects.choose(spec.User, namedProject(spec), user.Project)
	if err != nil {
		return err
	}
	spec.Project = cmp.Or(project, job.DefaultProject)
	hadNone := a.was != nil && a.was.Spec.Account == "" && !a.was.Spec.Holding.Prepaid
	if spec.Account == "" && a.config.Server.RequireAccount && !hadNone {
		return api.Errorf(api.BadValue, "every job must name an account; add -A ACCOUNT")
	}
	return a.checkPayers(j)
}

func (a *admission) checkPayers(j *job.Job) error {
	spec, site, former := j.Spec, a.roster(), &job.Spec{}
	if a.was != nil {
		former = a.was.Spec
	}
	return cmp.Or(site.accounts.check(spec.User, spec.Account, former.Account), site.projects.check(spec.User, namedProject(spec), former.Project))
}

// paysIn reports whether a job has anything to pay for in a queue, which a reservation that is charged may spare it.
func (c *Config) paysIn(queue string, spec *job.Spec) bool {
	if !c.prepaid(queue) {
		return true
	}
	asked := spec.Asked.WithDefaults(c.Queues[queue].Rules.Default).WithDefaults(c.Server.Rules.Default)
	return slices.ContainsFunc(asked, c.usedUpByJob)
}

// usedUpByJob reports whether a resource is a consumable of a whole job, such as a licence.
func (c *Config) usedUpByJob(resource selectspec.Resource) bool {
	def, _ := c.Catalogue.Find(resource.Name)
	return def.Consumable && !def.PerChunk
}

// prepaid reports whether a queue is that of a reservation which is charged in place of its jobs.
func (c *Config) prepaid(queue string) bool {
	r := c.Reservations[queue]
	return r != nil && r.Counted
}
