package state

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

var resourceName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_\-]*$`)

func (e *edit) editResources() (err error) {
	c := e.state.config
	var custom []string
	for _, name := range e.Names {
		if builtin, err := selectspec.Builtin().Find(name); err == nil {
			if err := e.confirmBuiltin(builtin); err != nil {
				return about(name, err)
			}
			continue
		}
		if known, err := c.Catalogue.Find(name); err == nil {
			name = known.Name
		} else if e.Verb == api.Create && !resourceName.MatchString(name) {
			return about(name, api.Errorf(api.BadValue, "Illegal name %+.80q; begin with a letter, and use only letters, digits, _ and -", name))
		}
		custom = append(custom, name)
	}
	if len(custom) == 0 && len(e.Names) > 0 {
		return nil
	}
	e.Names = custom
	fresh := func(name string) *selectspec.Definition { return &selectspec.Definition{Name: name} }
	if e.change.Resources, err = editAll(e, c.Resources, config.ResourceAttributes, fresh); err != nil {
		return err
	}
	for name, def := range e.change.Resources {
		if def != nil && def.Consumable && !def.Type.Numeric() {
			return about(name, api.Errorf(api.BadValue, "a %s cannot be used up, so its flag may have neither n nor q; set its type first", def.Type))
		}
		if old := c.Resources[name]; old != nil && (def == nil || *def != *old) {
			if user := e.state.userOf(name); user != "" {
				return about(name, api.Errorf(api.Busy, "Resource busy: %s uses it; unset it there first", user))
			}
		}
	}
	return nil
}

// confirmBuiltin lets a PBS site's definition of a resource such as ngpus pass, if it agrees with Kerf's.
func (e *edit) confirmBuiltin(builtin selectspec.Definition) error {
	if e.Verb == api.Destroy {
		return api.Errorf(api.InvalidRequest, "Invalid request: %s is built in", builtin.Name)
	}
	def := builtin
	if err := setAll(e, config.ResourceAttributes, &def); err != nil {
		return err
	}
	if def.Type != builtin.Type && (def.Type != selectspec.StringArray || builtin.Type != selectspec.String) {
		return api.Errorf(api.BadValue, "%s is built in, with type %s; choose another name", builtin.Name, builtin.Type)
	}
	if def.PerChunk != builtin.PerChunk || def.Consumable != builtin.Consumable {
		e.warn("%s is built in, and keeps its flag", builtin.Name)
	}
	return nil
}

// userOf names something that refers to a resource, or returns "".
func (s *State) userOf(resource string) string {
	mentions := func(shown attr.List) bool {
		return slices.ContainsFunc(shown, func(value attr.Value) bool { return value.Key == resource })
	}
	if mentions(config.ServerAttributes.Show(s.config.Server, nil)) || strings.EqualFold(s.config.Server.GroupKey, resource) {
		return "the server"
	}
	for _, queue := range sortedValues(s.config.Queues) {
		if mentions(config.QueueAttributes.Show(queue, nil)) {
			return "queue " + queue.Name
		}
	}
	for _, account := range sortedValues(s.config.Accounts) {
		if account.Budget.Has(resource) {
			return "account " + account.Name
		}
	}
	for _, host := range sortedValues(s.hosts) {
		if host.Node.Resources.Has(resource) {
			return "node " + host.Hardware.Name
		}
	}
	for _, r := range sortedValues(s.config.Reservations) {
		if asksFor(r.Spec, resource) {
			return "reservation " + r.ID
		}
	}
	for j := range s.Jobs(0) {
		if asksFor(j.Spec, resource) {
			return "job " + j.ID.On(s.name)
		}
	}
	return ""
}

func asksFor(spec *job.Spec, resource string) bool {
	return spec.Resources.Has(resource) || spec.Place.Group == resource ||
		slices.ContainsFunc(spec.Select, func(term selectspec.Term) bool { return term.Resources.Has(resource) })
}
