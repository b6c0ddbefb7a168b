package hooktest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/directive"
	"github.com/kerf-hpc/kerf/internal/hookrun"
	"github.com/kerf-hpc/kerf/internal/jobopts"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/server/internal/state"
	"github.com/kerf-hpc/kerf/vnode"
)

// site is as much of a cluster as a hook can look at.
type site struct {
	name      string
	server    *config.Server
	queues    map[string]*config.Queue
	resources selectspec.Catalogue
	hosts     []vnode.Host
}

func newSite(name string, hosts []vnode.Host, qmgr string) (*site, error) {
	s := &site{name: name, server: config.NewServer(), queues: map[string]*config.Queue{}, resources: selectspec.Builtin(), hosts: hosts}
	for _, statement := range directive.Parse(qmgr) {
		err := statement.Err
		if err == nil {
			err = s.apply(statement.Directive)
		}
		if err != nil {
			return nil, fmt.Errorf("qmgr command %+.60q: %w", statement.Text, err)
		}
	}
	if len(s.queues) > 0 {
		return s, nil
	}
	return newSite(name, hosts, "create queue workq enabled=True,started=True\nset server default_queue=workq\n"+qmgr)
}

// apply passes over the objects that a trial does not show, so that a site's whole "print server" can be given.
func (s *site) apply(d api.Directive) error {
	if d.Verb != api.Create && d.Verb != api.Set {
		return nil
	}
	if d.Object == api.Server {
		return set(config.ServerAttributes, s.server, d, s.resources)
	}
	for _, name := range d.Names {
		var err error
		switch d.Object {
		case api.Queue:
			if s.queues[name] == nil {
				s.queues[name] = config.NewQueue(name)
			}
			err = set(config.QueueAttributes, s.queues[name], d, s.resources)
		case api.Resource:
			i := slices.IndexFunc(s.resources, func(def selectspec.Definition) bool { return def.Name == name })
			if i < 0 {
				i, s.resources = len(s.resources), append(s.resources, selectspec.Definition{Name: name})
			}
			err = set(config.ResourceAttributes, &s.resources[i], d, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func set[T any](table attr.Table[T], object *T, d api.Directive, known selectspec.Catalogue) error {
	for _, typed := range d.Settings {
		def, setting, err := table.Resolve(typed)
		_, foreign := config.Translate(d.Object, typed)
		switch {
		case err != nil && !errors.Is(foreign, config.ErrNotForeign):
		case err != nil:
			return fmt.Errorf("no attribute %w", err)
		case def.Set == nil:
			return fmt.Errorf("%s is read-only", def.Name)
		default:
			if err := def.Set(object, setting, known); err != nil {
				return fmt.Errorf("%s: %w", typed.FullName(), err)
			}
		}
	}
	return nil
}

func (s *site) lookup(object api.Object, name string) (records []attr.Record, _ error) {
	switch object {
	case api.Server:
		records = []attr.Record{{Name: s.name, Attrs: config.ServerAttributes.Show(s.server, nil)}}
	case api.Queue:
		for _, queue := range slices.Sorted(maps.Keys(s.queues)) {
			records = append(records, attr.Record{Name: queue, Attrs: config.QueueAttributes.Show(s.queues[queue], nil)})
		}
	case api.Vnode:
		for i := range s.hosts {
			records = append(records, hookrun.Vnodes(&s.hosts[i])...)
		}
	case api.Node:
		for _, host := range s.hosts {
			records = append(records, attr.Record{Name: host.Name})
		}
	}
	return slices.DeleteFunc(records, func(r attr.Record) bool { return name != "" && r.Name != name }), nil
}

// withJob returns the request's Lookup, with its job as the cluster's only one.
func withJob(request hookrun.Request) func(api.Object, string) ([]attr.Record, error) {
	return func(object api.Object, name string) ([]attr.Record, error) {
		if object == hookrun.Jobs && (name == "" || name == request.JobID) {
			return []attr.Record{{Name: request.JobID, Attrs: request.Job}}, nil
		}
		return request.Lookup(object, name)
	}
}

// spellOut returns settings as the server shows them to a hook.
func (s *site) spellOut(typed []attr.Setting) ([]attr.Setting, error) {
	settings := state.SpellOut(s.name, s.hosts, s.resources, s.queues, typed)
	if queues := jobopts.Value(settings, "queue"); strings.Contains(queues, ",") {
		return nil, fmt.Errorf("the hook runs once for each of %+.80q; try one queue at a time", queues)
	}
	return settings, nil
}
