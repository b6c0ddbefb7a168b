package hookrun

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

const (
	resourceList = "Resource_List"
	variableList = "Variable_List"
)

// Request is one event. Run changes nothing that it points to.
type Request struct {
	Event         hooks.Event
	Server        string // its name
	Requestor     string
	RequestorHost string

	JobID string // in full; "" in queuejob
	// Job comes from Submitted in queuejob, from Altered in modifyjob, and else from job.Attributes.Show.
	// In resvsub it is the reservation, from Reserved.
	Job    attr.List
	OldJob attr.List // in modifyjob and movejob

	Host      *vnode.Host   // in every event on a compute host
	FirstHost bool          // the job's script runs on Host
	Jobs      []attr.Record // those on Host, in exechost_periodic
	Env       []string      // NAME=value, in execjob_launch
	Argv      []string      // in execjob_launch

	// Resources gives the types of a site's resources. If it is nil, only the built-in ones have types.
	Resources selectspec.Catalogue
	// Lookup lists the server, queues, vnodes, reservations or Jobs when a hook asks for them. An empty name
	// means all, and an unknown one gives no record and no error. It may be nil.
	Lookup func(object api.Object, name string) ([]attr.Record, error)
}

// Jobs is the object of a Lookup for jobs that are not over.
const Jobs api.Object = "job"

// Submitted returns a new job as queuejob hooks see it: as it was asked for, with no id, defaults or totals.
func Submitted(submission *api.Submission, known selectspec.Catalogue) attr.List {
	list := Altered(submission.Settings, known)
	if submission.Terminal != nil {
		list.AddBool("interactive", true)
	}
	list.AddText("Submit_arguments", submission.Arguments)
	for _, variable := range submission.Variables {
		name, value, _ := strings.Cut(variable, "=")
		list.Add(variableList, name, attr.Entry, value)
	}
	return list
}

// Altered returns the changes of a qalter as modifyjob hooks see them.
func Altered(settings []attr.Setting, known selectspec.Catalogue) attr.List {
	return Changed(nil, settings, known)
}

// Changed returns a job's attributes as some settings would leave them.
func Changed(list attr.List, settings []attr.Setting, known selectspec.Catalogue) attr.List {
	for _, setting := range settings {
		list = with(list, setting, known)
	}
	return list
}

// Moved returns a job as movejob hooks see it: in the queue that it would enter.
func Moved(shown attr.List, queue string) attr.List {
	return with(shown, attr.Setting{Name: "queue", Value: queue}, nil)
}

// with returns a copy of list that shows the setting. The values of one attribute stay neighbours.
func with(list attr.List, setting attr.Setting, known selectspec.Catalogue) attr.List {
	value := shown(setting, known)
	list = slices.DeleteFunc(slices.Clone(list), func(old attr.Value) bool {
		return old.Name == value.Name && old.Key == value.Key
	})
	if setting.Op == attr.Unset {
		return list
	}
	at := len(list)
	for i, old := range list {
		if old.Name == value.Name {
			at = i + 1
		}
	}
	return slices.Insert(list, at, value)
}

// shown gives a setting its type. It spells it too, for those that an earlier hook has made.
func shown(typed attr.Setting, known selectspec.Catalogue) attr.Value {
	if known == nil {
		known = selectspec.Builtin()
	}
	setting := job.Speller{Resources: known}.Setting(typed)
	value := attr.Value{Name: setting.Name, Key: setting.Key, Text: setting.Value}
	_, err := strconv.ParseInt(setting.Value, 10, 64)
	switch {
	case value.Name == variableList:
		value.Kind = attr.Entry
	case value.Name == resourceList:
		value.Kind = kindOf(setting, known)
	case err != nil:
	case value.Name == "Execution_Time" || value.Name == reserveStart || value.Name == reserveEnd:
		value.Kind = attr.Time
	case value.Name == "Priority" || value.Name == reserveDuration:
		value.Kind = attr.Number
	}
	return value
}

func kindOf(resource attr.Setting, known selectspec.Catalogue) attr.Kind {
	def, err := known.Find(resource.Key)
	if err == nil {
		_, err = def.Type.Parse(resource.Value)
	}
	if err == nil && (def.Type == selectspec.Long || def.Type == selectspec.Float) {
		return attr.Number
	}
	return attr.Text
}

func canonical(name string) string {
	if def, err := job.Attributes.Find(name); err == nil {
		return def.Name
	}
	return name
}

func (r *Request) catalogue() selectspec.Catalogue {
	if r.Resources == nil {
		return selectspec.Builtin()
	}
	return r.Resources
}

// vnodes returns the vnodes that an event is about.
func (r *Request) vnodes() ([]attr.Record, error) {
	if r.Event == hooks.Periodic && r.Lookup != nil {
		return r.Lookup(api.Vnode, "")
	}
	if r.Host == nil {
		return nil, nil
	}
	return Vnodes(r.Host), nil
}

// Vnodes returns a host's vnodes as its own hooks see them: their hardware, without what the server knows.
func Vnodes(host *vnode.Host) []attr.Record {
	records := make([]attr.Record, len(host.Vnodes))
	for i, v := range host.Vnodes {
		const available = "resources_available"
		list := attr.List{}
		list.AddText("Mom", host.Name)
		list.Add(available, "host", attr.Text, host.Name)
		list.Add(available, "vnode", attr.Text, v.Name)
		list.AddResource(available, "ncpus", selectspec.Count(int64(v.CPUs)))
		list.AddResource(available, "mem", selectspec.Kilobytes(v.Mem).Value())
		if v.GPU != nil {
			list.AddResource(available, "ngpus", selectspec.Count(1))
			list.Add(available, "gpu_model", attr.Text, v.GPU.Model)
			list.AddText("gpu_uuid", v.GPU.UUID)
		}
		records[i] = attr.Record{Name: v.Name, Attrs: list}
	}
	return records
}
