package state

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/version"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// List returns one page of queues, nodes or the like.
func (s *State) List(now int64, caller Caller, query api.ObjectQuery) (api.ObjectPage, error) {
	page, c := api.ObjectPage{Server: s.name}, s.config
	if slices.Contains(query.Names, allNames) {
		query.Names = nil
	}
	switch query.Object {
	case api.Server:
		page.Records = []attr.Record{{Name: s.name, Attrs: s.showServer(query.Settable)}}
	case api.Sched:
		page.Records = []attr.Record{{Name: "default", Attrs: c.showSched()}}
	case api.Node, api.Vnode:
		s.listNodes(now, caller, &page, query)
	case api.Queue:
		list(&page, query, c.Queues, func(q *config.Queue) attr.List {
			if r := c.Reservations[q.Reservation]; r != nil && !s.showsReservation(caller, r) {
				return nil
			}
			return s.showQueue(q, query.Settable)
		})
	case api.Resource:
		list(&page, query, c.resourcesNamed(query.Names), shown(config.ResourceAttributes))
	case api.Hook:
		if err := caller.Need(attr.Manager, "read hooks"); err != nil {
			return page, err
		}
		list(&page, query, c.Hooks, shown(config.HookAttributes))
	case api.Account:
		list(&page, query, c.Accounts, func(a *config.Account) attr.List { return s.showAccount(caller, a, query.Settable) })
	case api.Project:
		list(&page, query, c.Projects, func(p *config.Project) attr.List {
			if !caller.Privileged() && !p.Users.Admits(caller.User) {
				return nil
			}
			return shown(config.ProjectAttributes)(p)
		})
	case api.User:
		list(&page, query, c.Users, func(u *config.User) attr.List {
			if !c.Shows(caller, &job.Spec{User: u.Name}) {
				return nil
			}
			return shown(config.UserAttributes)(u)
		})
	case api.Resv:
		s.listReservations(now, caller, &page, query)
	default:
		return page, api.Errorf(api.InvalidRequest, "Invalid request: there is no list of %+.40q", query.Object)
	}
	return page, nil
}

func shown[T any](table attr.Table[T]) func(*T) attr.List {
	return func(object *T) attr.List { return table.Show(object, attr.List{}) }
}

const (
	// objectsPerPage bounds how long one page keeps the loop.
	objectsPerPage  = 512
	mostSuggestions = 4
)

// onPage returns the names that a page has, and sets the cursor of the next. That is a position in names that were asked
// for, and otherwise the next name, which holds its place while objects come and go.
func onPage(page *api.ObjectPage, query api.ObjectQuery, most int, all func() []string) []string {
	if len(query.Names) > 0 {
		from, _ := strconv.Atoi(query.Cursor)
		from = min(max(from, 0), len(query.Names))
		to := min(from+most, len(query.Names))
		if to < len(query.Names) {
			page.Cursor = strconv.Itoa(to)
		}
		return query.Names[from:to]
	}
	names := all()
	from, _ := slices.BinarySearch(names, query.Cursor)
	names = names[from:]
	if len(names) > most {
		names, page.Cursor = names[:most], names[most]
	}
	return names
}

// list adds the named objects to a page, or all. An object for which show returns nil is left out.
func list[T any](page *api.ObjectPage, query api.ObjectQuery, objects map[string]*T, show func(*T) attr.List) {
	all := func() []string { return slices.Sorted(maps.Keys(objects)) }
	for _, name := range onPage(page, query, objectsPerPage, all) {
		name = withoutServer(query.Object, name)
		var attrs attr.List
		if object := objects[name]; object != nil {
			attrs = show(object)
		}
		switch {
		case attrs != nil:
			page.Records = append(page.Records, attr.Record{Name: name, Attrs: attrs})
		case len(query.Names) == 0:
		case len(objects) > objectsPerPage || len(page.Errors) >= mostSuggestions:
			page.Errors = append(page.Errors, api.AsError(unknownObject(query.Object, name, nil)))
		default:
			// A suggestion must not give away what is left out.
			visible := slices.DeleteFunc(all(), func(name string) bool { return show(objects[name]) == nil })
			page.Errors = append(page.Errors, api.AsError(unknownObject(query.Object, name, visible)))
		}
	}
}

// resourcesNamed returns the site's own resources, and any built-in ones that are asked for by name.
func (c *Config) resourcesNamed(names []string) map[string]*selectspec.Definition {
	named := map[string]*selectspec.Definition{}
	for _, name := range names {
		if def, err := c.Catalogue.Find(name); err == nil {
			named[name] = &def
		}
	}
	return merged(c.Resources, named)
}

func (c Counts) show(out *attr.List) {
	out.AddNumber("total_jobs", int64(c.Total()))
	out.AddText("state_count", fmt.Sprintf("Transit:0 Queued:%d Held:%d Waiting:%d Running:%d Exiting:%d Begun:%d ",
		c.Queued, c.Held, c.Waiting, c.Running, c.Exiting, c.Begun))
}

// plus adds to a list in place.
func plus(sums selectspec.Resources, resource selectspec.Resource) selectspec.Resources {
	at := slices.IndexFunc(sums, func(sum selectspec.Resource) bool { return sum.Name == resource.Name })
	if at < 0 {
		return append(sums, resource)
	}
	sums[at].Value, _ = sums[at].Value.AddTimes(1, resource.Value)
	return sums
}

func (s *State) showServer(settable bool) attr.List {
	if settable {
		return config.ServerAttributes.Show(s.config.Server, nil)
	}
	var out attr.List
	out.AddText("server_state", map[bool]string{true: "Active", false: "Idle"}[s.config.Server.Scheduling])
	out.AddText("server_host", s.name)
	settings := config.ServerAttributes.Show(s.config.Server, nil)
	out = append(out, settings[0])
	s.Counts("").show(&out)
	out = append(out, settings[1:]...)
	out.AddResources("resources_assigned", s.assignedIn(""))
	out.AddText("pbs_version", version.PBS)
	return out
}

// showSched returns those of the server's attributes that PBS users look for on the scheduler.
func (c *Config) showSched() attr.List {
	return slices.DeleteFunc(config.ServerAttributes.Show(c.Server, nil), func(value attr.Value) bool {
		return value.Name != "scheduling" && value.Name != "job_order" && !strings.HasPrefix(value.Name, "fairshare.")
	})
}

func (s *State) showQueue(queue *config.Queue, settable bool) attr.List {
	settings := config.QueueAttributes.Show(queue, nil)
	if settable && queue.Reservation != "" {
		return nil
	} else if settable {
		return settings
	}
	// PBS shows the counts after the type and Priority, and what is assigned before the two switches.
	first := slices.IndexFunc(settings, func(value attr.Value) bool { return value.Name != "queue_type" && value.Name != "Priority" })
	last := slices.IndexFunc(settings, func(value attr.Value) bool { return value.Name == "enabled" })
	out := slices.Clone(settings[:first])
	s.Counts(queue.Name).show(&out)
	out = append(out, settings[first:last]...)
	out.AddResources("resources_assigned", s.assignedIn(queue.Name))
	return append(out, settings[last:]...)
}

func (s *State) showAccount(caller Caller, account *config.Account, settable bool) attr.List {
	if !caller.Privileged() && !account.Users.Admits(caller.User) {
		return nil
	}
	out := shown(config.AccountAttributes)(account)
	if settable {
		return out
	}
	balances := s.balances(account)
	add := func(name string, seconds func(api.Balance) int64) {
		for _, balance := range balances {
			out.AddResource(name, balance.Resource, selectspec.Duration(seconds(balance)).Value())
		}
	}
	add("spent", func(b api.Balance) int64 { return b.Spent })
	add("promised", func(b api.Balance) int64 { return b.Promised })
	add("left", func(b api.Balance) int64 { return max(b.Budget-b.Spent-b.Promised, 0) })
	return out
}
