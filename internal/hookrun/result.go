package hookrun

import (
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/vnode"
)

// Result is what an event's hooks decided together. A rejection drops their changes to the job.
type Result struct {
	// Rejection is the message for the user, or "" if every hook accepted.
	Rejection string
	Hook      string // the one that rejected
	Failed    bool   // it crashed, outlasted its alarm or gave a bad answer, and Rejection names it
	Delete    bool   // the job whose start it rejected should not be tried again

	Settings  []attr.Setting // in queuejob, modifyjob and resvsub, and with a rejection in runjob
	Variables Edits          // of Variable_List, in queuejob, execjob_begin and execjob_prologue
	Env       []string       // the whole environment, in execjob_launch, changed or not
	Argv      []string       // likewise
	// Stdout and Stderr are to be added to the job's output files.
	Stdout, Stderr string
	// Vnodes also holds the whole host when a hook with fail_action=offline_vnodes has failed.
	Vnodes []VnodeChange
	// Labels are settings of resources_available, by host.
	Labels map[string][]attr.Setting
}

// VnodeChange takes a vnode, or all of a host, out of service or puts it back.
type VnodeChange struct {
	Name    string
	Offline bool
	Comment string // never empty if Offline
}

// Edits are changes to variables, in order: "NAME=value" sets one, and "NAME" removes it.
type Edits []string

// Apply returns a list of NAME=value with the edits made.
func (e Edits) Apply(variables []string) []string {
	if len(e) == 0 {
		return variables
	}
	last := map[string]string{}
	for _, edit := range e {
		last[nameOf(edit)] = edit
	}
	edited := slices.DeleteFunc(slices.Clone(variables), func(variable string) bool { return last[nameOf(variable)] != "" })
	for _, edit := range e {
		if name := nameOf(edit); last[name] == edit && edit != name {
			edited = append(edited, edit)
			delete(last, name)
		}
	}
	return edited
}

func nameOf(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}

// Err returns the rejection as an error for the requestor, or nil.
func (r *Result) Err() error {
	if r.Rejection == "" {
		return nil
	}
	return api.Errorf(api.HookRejected, "%s", r.Rejection)
}

// Merge returns the settings that a user typed, with those of the hooks in place of any of the same name.
func (r *Result) Merge(typed []attr.Setting) []attr.Setting { return merge(typed, r.Settings) }

func merge(earlier, later []attr.Setting) []attr.Setting {
	kept := slices.DeleteFunc(slices.Clone(earlier), func(old attr.Setting) bool {
		return slices.ContainsFunc(later, func(s attr.Setting) bool { return strings.EqualFold(s.FullName(), old.FullName()) })
	})
	return append(kept, later...)
}

// Offline returns Vnodes as a MOM reports them.
func (r *Result) Offline(host *vnode.Host) []momapi.Fault {
	var faults []momapi.Fault
	for _, change := range r.Vnodes {
		fault := momapi.Fault{Vnode: momapi.WholeHost, Reason: change.Comment}
		if change.Name != host.Name {
			fault.Vnode = vnodeIndex(host, change.Name)
		}
		faults = append(faults, fault)
	}
	return faults
}

func vnodeIndex(host *vnode.Host, name string) int {
	return slices.IndexFunc(host.Vnodes, func(v vnode.Vnode) bool { return v.Name == name })
}
