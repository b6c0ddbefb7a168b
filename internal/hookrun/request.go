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

// Submitted returns a new job as queuejob hooks see it: as it was typed, with no id, defaults or totals.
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
	var list attr.List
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

// shown spells a setting's name as PBS does, so that a rule cannot be dodged by letter case.
// A value that does not parse stays text: the server refuses it after the hooks have run.
func shown(setting attr.Setting, known selectspec.Catalogue) attr.Value {
	value := attr.Value{Name: canonical(setting.Name), Key: setting.Key, Text: setting.Value}
	number, err := strconv.ParseInt(setting.Value, 10, 64)
	switch {
	case value.Name == variableList:
		value.Kind = attr.Entry
	case value.Name == resourceList:
		value.Key, value.Kind, value.Text = shownResource(setting.Key, setting.Value, known)
	case value.Name == "Execution_Time" && err == nil:
		value.Kind = attr.Time
	case value.Name == "Priority" && err == nil:
		value.Kind, value.Text = attr.Number, strconv.FormatInt(number, 10)
	}
	return value
}

// shownResource writes the forms that only Kerf takes, such as "1h" or "NGPUS=1", in those that PBS hooks expect.
func shownResource(name, text string, known selectspec.Catalogue) (string, attr.Kind, string) {
	if known == nil {
		known = selectspec.Builtin()
	}
	def, err := known.Find(name)
	if err != nil {
		return name, attr.Text, text
	}
	switch def.Name {
	case "select":
		if parsed, err := selectspec.Parse(text, known); err == nil && !plainSelect(text, parsed) {
			text = parsed.String()
		}
	case "place":
		if parsed, err := selectspec.ParsePlace(text, known); err == nil && text != strings.ToLower(text) {
			text = parsed.String()
		}
	default:
		var list attr.List
		if parsed, err := def.Type.Parse(text); err == nil {
			list.AddResource(resourceList, def.Name, parsed)
		}
		if len(list) == 1 {
			return def.Name, list[0].Kind, list[0].Text
		}
	}
	return def.Name, attr.Text, text
}

// plainSelect reports whether text differs from its parsed form only by counts of 1 that it leaves out.
func plainSelect(text string, parsed selectspec.Select) bool {
	return slices.EqualFunc(strings.Split(text, "+"), strings.Split(parsed.String(), "+"), func(typed, full string) bool {
		return typed == full || "1:"+typed == full
	})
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
