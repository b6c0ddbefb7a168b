package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/hostname"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// allNames is qmgr's name for every object of a kind.
const allNames = "@default"

var objectName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.\-]{0,127}$`)

// edit is one directive on its way to becoming an event.
type edit struct {
	api.Directive
	state    *State
	caller   Caller
	change   Objects
	hosts    map[string]*Host
	warnings []string
}

// Manage carries out a qmgr directive, whole or not at all.
func (s *State) Manage(now int64, caller Caller, directive api.Directive) (api.Managed, error) {
	access := attr.Manager
	if directive.Verb == api.Set && directive.Object != api.Hook {
		access = attr.Operator
	}
	if err := caller.Need(access, fmt.Sprintf("%s a %s", directive.Verb, directive.Object)); err != nil {
		return api.Managed{}, err
	}
	if directive.Verb == api.Export {
		return s.config.export(directive)
	}
	e := &edit{Directive: directive, state: s, caller: caller}
	if err := e.prepare(); err != nil {
		return api.Managed{}, err
	}
	if err := s.check(e); err != nil {
		return api.Managed{}, err
	}
	before := s.config
	if e.hosts != nil {
		s.putHosts(now, e.hosts)
	} else {
		s.emit(Event{Time: now, Objects: &e.change})
	}
	for _, account := range slices.Sorted(maps.Keys(e.change.Accounts)) {
		s.enforceBudget(now, before.Accounts[account], s.config.Accounts[account])
	}
	return api.Managed{Warnings: e.warnings}, nil
}

func (e *edit) prepare() (err error) {
	c := e.state.config
	if known := []api.Verb{api.Create, api.Set, api.Destroy}; !slices.Contains(known, e.Verb) && (e.Verb != api.Import || e.Object != api.Hook) {
		return api.Errorf(api.InvalidRequest, "Invalid request: one cannot %.40s a %.40s", e.Verb, e.Object)
	}
	switch e.Object {
	case api.Server, api.Sched:
		return e.editServer()
	case api.Node, api.Vnode:
		return e.editNodes()
	case api.Queue:
		e.change.Queues, err = editAll(e, c.Queues, config.QueueAttributes, config.NewQueue)
	case api.Resource:
		return e.editResources()
	case api.Hook:
		return e.editHooks()
	case api.Account:
		e.change.Accounts, err = editAll(e, c.Accounts, config.AccountAttributes, func(name string) *config.Account { return &config.Account{Name: name} })
	case api.Project:
		e.change.Projects, err = editAll(e, c.Projects, config.ProjectAttributes, func(name string) *config.Project { return &config.Project{Name: name} })
	case api.User:
		e.change.Users, err = editAll(e, c.Users, config.UserAttributes, func(name string) *config.User { return &config.User{Name: name} })
	default:
		return api.Errorf(api.InvalidRequest, "Invalid request: qmgr does not manage a %.40s", e.Object)
	}
	return err
}

func (e *edit) editServer() error {
	if e.Verb != api.Set {
		return api.Errorf(api.InvalidRequest, "Invalid request: the %s can only be set and listed", e.Object)
	}
	for _, name := range e.Names {
		if e.Object == api.Server && name != allNames && name != "default" && !hostname.Same(name, e.state.name) {
			return api.Errorf(api.InvalidRequest, "Invalid request: this server is %s, not %+.80q", e.state.name, name)
		}
	}
	server := *e.state.config.Server
	e.change.Server = &server
	return setAll(e, config.ServerAttributes, &server)
}

// editAll creates, sets or deletes the named objects of one kind, and returns those that change.
func editAll[T any](e *edit, existing map[string]*T, table attr.Table[T], fresh func(name string) *T) (map[string]*T, error) {
	names := e.Names
	if slices.Contains(names, allNames) && e.Verb != api.Create {
		names = slices.Sorted(maps.Keys(existing))
	} else if len(names) == 0 {
		return nil, api.Errorf(api.InvalidRequest, "Invalid request: name the %s", e.Object)
	}
	if err := e.checkEdits(len(names)); err != nil {
		return nil, err
	}
	changed := map[string]*T{}
	for _, name := range names {
		name = withoutServer(e.Object, name)
		var object T
		switch old := existing[name]; {
		case old != nil && e.Verb == api.Create:
			return nil, about(name, api.Errorf(api.Exists, "%s already exists; change it with set", capital(e.Object)))
		case old != nil && e.Verb == api.Destroy:
			changed[name] = nil
			continue
		case old != nil:
			object = *old
		// Every user exists without being created.
		case e.Verb != api.Create && (e.Object != api.User || e.Verb != api.Set):
			return nil, unknownObject(e.Object, name, slices.Sorted(maps.Keys(existing)))
		case e.Object == api.User && (name == "" || attr.CheckText(name) != nil):
			return nil, about(name, api.Errorf(api.BadValue, "Illegal name %+.80q; give the name that the user logs in with", name))
		case e.Object != api.User && !objectName.MatchString(name):
			return nil, about(name, api.Errorf(api.BadValue, "Illegal name %+.80q; use at most 128 letters, digits and the marks _ . -", name))
		default:
			object = *fresh(name)
		}
		if err := setAll(e, table, &object); err != nil {
			return nil, about(name, err)
		}
		changed[name] = &object
	}
	return changed, nil
}

// withoutServer takes the @SERVER off an object's name. A user's own name may have an @.
func withoutServer(object api.Object, name string) string {
	if object != api.User {
		name, _, _ = strings.Cut(name, "@")
	}
	return name
}

func setAll[T any](e *edit, table attr.Table[T], object *T) error {
	for _, setting := range e.Settings {
		if err := setOne(e, table, object, setting); err != nil {
			return err
		}
	}
	return nil
}

func setOne[T any](e *edit, table attr.Table[T], object *T, typed attr.Setting) error {
	def, setting, err := table.Resolve(typed)
	switch {
	case err != nil:
		return setForeign(e, table, object, typed, err)
	case def.Set == nil || def.Access > e.caller.Access:
		return readOnly(def.Name, def.Set == nil, def.Access)
	case setting.Op == attr.Unset && def.Default != "":
		setting = attr.Setting{Name: def.Name, Value: def.Default}
	}
	if err := def.Set(object, setting, e.state.config.Catalogue); err != nil {
		return badSetting(setting, err)
	}
	return nil
}

// setForeign takes an attribute that the table lacks, as far as it is one of PBS's.
func setForeign[T any](e *edit, table attr.Table[T], object *T, typed attr.Setting, unknown error) error {
	translated, err := config.Translate(e.Object, typed)
	switch {
	case errors.Is(err, config.ErrNotForeign):
		return api.Errorf(api.UnknownAttribute, "Undefined attribute %v", unknown)
	case err != nil:
		return api.Errorf(api.UnknownAttribute, "Undefined attribute: %v", err)
	case translated == nil:
		e.warn("%s is PBS's, and has no effect in Kerf", typed.FullName())
		return nil
	}
	return setOne(e, table, object, *translated)
}

func (e *edit) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(e.warnings, warning) {
		e.warnings = append(e.warnings, warning)
	}
}

func capital(object api.Object) string {
	return strings.ToUpper(string(object[:1])) + string(object[1:])
}

// about names the object that an error concerns.
func about(name string, err error) error {
	coded := api.AsError(err)
	coded.Subject = cmp.Or(coded.Subject, name)
	return coded
}

func unknownObject(object api.Object, name string, known []string) error {
	codes := map[api.Object]api.Code{api.Queue: api.UnknownQueue, api.Resource: api.UnknownResource, api.Node: api.UnknownNode, api.Vnode: api.UnknownNode}
	return about(name, api.Errorf(cmp.Or(codes[object], api.InvalidRequest), "Unknown %s%s", object, selectspec.Suggest(name, known)))
}
