package core

import (
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/hookrun"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

func (r *request) manage(directive api.Directive) (api.Managed, error) {
	manage := func(now int64, caller state.Caller) (api.Managed, error) {
		return r.state.Manage(now, caller, directive)
	}
	switch directive.Verb {
	case api.Export:
		return read(r, manage)
	case api.Import:
		if err := r.checkImport(directive); err != nil {
			return api.Managed{}, err
		}
	}
	managed, err := once(r, manage)
	if err != nil {
		return managed, err
	}
	r.log.Info("qmgr", "verb", directive.Verb, "object", directive.Object, "names", directive.Names, "user", r.user.User, "host", r.user.Host)
	if (directive.Object == api.Node || directive.Object == api.Vnode) && slices.ContainsFunc(directive.Settings, state.PutsInService) {
		err = r.recheck(directive.Names)
	}
	return managed, err
}

// checkImport compiles a hook's program, which is too slow for the loop.
func (r *request) checkImport(directive api.Directive) error {
	if err := r.need(attr.Manager, "import a hook"); err != nil {
		return err
	}
	for _, name := range directive.Names {
		if hook := r.config.Load().Hooks[name]; hook != nil {
			if err := hookrun.Check(state.Imported(*hook, directive)); err != nil {
				return &api.Error{Code: api.BadValue, Text: err.Error(), Subject: name}
			}
		}
	}
	return nil
}

// recheck has hosts test their faulty GPUs again, and returns once the server knows the result.
func (r *request) recheck(names []string) error {
	faulty, err := read(r, func(int64, state.Caller) (hosts []string, _ error) {
		for _, name := range r.state.NodeNames(names) {
			h, index, _ := r.state.Locate(name)
			concerns := func(fault momapi.Fault) bool { return index == momapi.WholeHost || fault.Vnode == index }
			if h != nil && slices.ContainsFunc(h.Faults, concerns) && !slices.Contains(hosts, h.Hardware.Name) {
				hosts = append(hosts, h.Hardware.Name)
			}
		}
		return hosts, nil
	})
	if err != nil {
		return err
	}
	for _, host := range faulty {
		if _, failure := r.call(host, momapi.Call{Recheck: true}); failure != nil {
			err = &api.Error{Code: api.BadState, Text: "a fault remains: " + failure.Error(), Subject: host}
			continue
		}
		_ = r.change(func(now int64) error { // if this term is over, the host reports to the next
			r.state.ClearFaults(now, host)
			return nil
		})
	}
	return err
}

func (r *request) listObjects(query api.ObjectQuery) (api.ObjectPage, error) {
	return read(r, func(now int64, caller state.Caller) (api.ObjectPage, error) { return r.state.List(now, caller, query) })
}

func (r *request) unreserve(name string) (api.None, error) {
	return once(r, func(now int64, caller state.Caller) (api.None, error) {
		return api.None{}, r.state.Unreserve(now, caller, name)
	})
}
