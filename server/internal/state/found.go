package state

import (
	"fmt"
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/directive"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/vnode"
)

const defaultQueue = `create queue workq queue_type=execution,enabled=True,started=True
set server default_queue=workq`

// Found starts a new cluster from a layout. Its hosts are down until they report.
func (s *State) Found(now int64, name, qmgr string, hosts []vnode.Host) (warnings []string, err error) {
	s.emit(Event{Time: now, Founded: name})
	// The defaults are stored, so that a later version's do not change this cluster.
	s.emit(Event{Time: now, Objects: &Objects{Server: s.config.Server}})
	for _, hardware := range hosts {
		s.putHost(now, Host{Hardware: hardware, Down: true, Changed: now, Abilities: momapi.AllAbilities})
	}
	createsQueue := func(statement directive.Statement) bool {
		return statement.Directive.Verb == api.Create && statement.Directive.Object == api.Queue
	}
	if !slices.ContainsFunc(directive.Parse(qmgr), createsQueue) {
		if _, err := s.Configure(now, defaultQueue); err != nil {
			return nil, err
		}
	}
	return s.Configure(now, qmgr)
}

// Configure applies a qmgr script as a manager, up to its first error.
func (s *State) Configure(now int64, qmgr string) (warnings []string, err error) {
	for _, statement := range directive.Parse(qmgr) {
		var managed api.Managed
		switch verb := statement.Directive.Verb; {
		case statement.Err != nil:
			err = statement.Err
		case verb == api.Create || verb == api.Set || verb == api.Destroy || verb == api.Import && statement.Directive.Content != nil:
			managed, err = s.manageAsTyped(now, statement.Directive)
		default:
			err = fmt.Errorf("only create, set, unset and delete belong here; give %s to qmgr once the cluster is up", verb)
		}
		if err != nil {
			return nil, fmt.Errorf("qmgr line %d (%.120s): %w", statement.Line, statement.Text, err)
		}
		warnings = append(warnings, managed.Warnings...)
	}
	return warnings, nil
}

func (s *State) manageAsTyped(now int64, directive api.Directive) (managed api.Managed, err error) {
	if directive.Object == api.Node || directive.Object == api.Vnode {
		directive.Names, err = ExpandNodeNames(directive.Names)
		if err != nil {
			return managed, err
		}
	}
	return s.Manage(now, Caller{Access: attr.Manager}, directive)
}
