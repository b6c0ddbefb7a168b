package core

import (
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/server/internal/members"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// fromMOM refuses all but a compute host's own daemon. It runs in the loop.
func (r *request) fromMOM() error {
	if r.user.UID != 0 || r.options.Owner == "" && r.state.Members().Role(r.from) != members.Mom {
		return api.Errorf(api.Unauthorized, "Unauthorized Request: only a MOM may ask this")
	}
	return nil
}

// hookLookup tells a host's hooks what any user may list.
func (r *request) hookLookup(query api.ObjectQuery) (page api.ObjectPage, err error) {
	query.Names, err = r.expandNames(query.Object, query.Names)
	if err != nil {
		return page, err
	}
	err = r.view(func(now int64) error {
		if err := r.fromMOM(); err != nil {
			return err
		}
		page, err = r.state.List(now, state.Caller{}, query)
		return err
	})
	return page, err
}

func (r *request) hookLabel(settings []attr.Setting) (api.None, error) {
	return api.None{}, r.change(func(now int64) error {
		if err := r.fromMOM(); err != nil {
			return err
		}
		return r.label(now, r.from, settings)
	})
}

// label sets a host's own resources for a hook. Periodic hooks repeat themselves, so only a change is journalled.
func (l *leader) label(now int64, name string, settings []attr.Setting) error {
	h, _, err := l.state.Locate(name)
	if err != nil {
		return err
	}
	node := h.Node
	for _, setting := range settings {
		def, setting, err := config.NodeAttributes.Resolve(setting)
		if err != nil || def.Name != "resources_available" {
			return api.Errorf(api.BadValue, "a hook sets only a host's resources_available")
		}
		if err := def.Set(&node, setting, l.state.Config().Catalogue); err != nil {
			return api.Errorf(api.BadValue, "%v", err)
		}
	}
	if slices.Equal(node.Resources, h.Node.Resources) {
		return nil
	}
	_, err = l.state.Manage(now, site, api.Directive{Verb: api.Set, Object: api.Node, Names: []string{h.Hardware.Name}, Settings: settings})
	return err
}
