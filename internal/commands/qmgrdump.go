package commands

import (
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/directive"
)

// firstQueue is the queue that a new cluster has, in PBS as here, and so the one that nearly every dump creates.
const firstQueue = "workq"

// redefinesFirstQueue reports whether a script's next statement failed only because the script is a dump
// on its way into a new cluster: it creates workq and goes on to set it, and workq has no settings of its own yet.
func (m *manager) redefinesFirstQueue(rest []directive.Statement, failure error) bool {
	if api.AsError(failure).Code != api.Exists || len(rest) < 2 {
		return false
	}
	create, set := rest[0].Directive, rest[1].Directive
	if !isAboutFirstQueue(create, api.Create) || len(create.Settings) > 0 || !isAboutFirstQueue(set, api.Set) {
		return false
	}
	queues, err := cmdline.Records(m.conn, api.ObjectQuery{Object: api.Queue, Names: []string{firstQueue}, Settable: true})
	return err == nil && len(queues.Records) == 1 && !slices.ContainsFunc(queues.Records[0].Attrs, isSitesOwn)
}

func isAboutFirstQueue(d api.Directive, verb api.Verb) bool {
	return d.Verb == verb && d.Object == api.Queue && slices.Equal(d.Names, []string{firstQueue})
}

// isSitesOwn is false for the attributes that every queue has, and that a dump sets anew.
func isSitesOwn(value attr.Value) bool {
	return !slices.Contains([]string{"queue_type", "enabled", "started"}, value.Name)
}
