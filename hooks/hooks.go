// Package hooks is the protocol between Kerf and a site's hook programs.
//
// A hook reads one [Input] as JSON from its standard input, may print one [Output], and exits 0.
// What it writes to standard error goes to the daemon's log.
package hooks

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Version is the version of the protocol. Fields may be added within a version, so a hook ignores those it does not know.
const Version = 1

// Event is a moment at which hooks run.
type Event string

// The events on the server.
const (
	QueueJob  Event = "queuejob"
	ModifyJob Event = "modifyjob"
	MoveJob   Event = "movejob"
	RunJob    Event = "runjob"
	ResvSub   Event = "resvsub"
	Periodic  Event = "periodic"
)

// The events on a compute host.
const (
	ExecJobBegin     Event = "execjob_begin"
	ExecJobPrologue  Event = "execjob_prologue"
	ExecJobLaunch    Event = "execjob_launch"
	ExecJobEpilogue  Event = "execjob_epilogue"
	ExecJobEnd       Event = "execjob_end"
	ExecHostStartup  Event = "exechost_startup"
	ExecHostPeriodic Event = "exechost_periodic"
)

// Input is what a hook is told.
type Input struct {
	Version       int    `json:"version"`
	Event         Event  `json:"event"`
	Hook          string `json:"hook"`
	Server        string `json:"server,omitempty"`
	Requestor     string `json:"requestor,omitempty"`
	RequestorHost string `json:"requestor_host,omitempty"`
	ConfigFile    string `json:"config_file,omitempty"`

	JobID string `json:"job_id,omitempty"`
	// Job is the request, without defaults, in QueueJob and ModifyJob, and the whole job in other events.
	Job    Attributes `json:"job,omitempty"`
	OldJob Attributes `json:"old_job,omitempty"` // in ModifyJob and MoveJob
	Resv   Attributes `json:"resv,omitempty"`    // in ResvSub, as "pbs_rstat -f" names them

	Host      string                `json:"host,omitempty"`       // the compute host that runs the hook
	FirstHost bool                  `json:"first_host,omitempty"` // the job's script runs here
	Vnodes    map[string]Attributes `json:"vnodes,omitempty"`     // of this host, or all in Periodic
	Jobs      map[string]Attributes `json:"jobs,omitempty"`       // on this host, in ExecHostPeriodic
	Env       map[string]string     `json:"env,omitempty"`        // in ExecJobLaunch
	Argv      []string              `json:"argv,omitempty"`       // in ExecJobLaunch
}

// Attributes is a job as "qstat -f -F json" shows it, or a vnode as pbsnodes does.
type Attributes map[string]json.RawMessage

// Get returns the text of an attribute such as "Job_Name" or "Resource_List.walltime", or "" if it is unset.
func (a Attributes) Get(name string) string {
	name, key, keyed := strings.Cut(name, ".")
	if keyed {
		var inner Attributes
		if json.Unmarshal(a[name], &inner) != nil {
			return ""
		}
		a, name = inner, key
	}
	var value Value
	if json.Unmarshal(a[name], &value) != nil {
		return string(a[name])
	}
	return string(value)
}

// Output is what a hook decides. The zero value accepts the request as it is.
type Output struct {
	// Reject refuses the request with this message. Later hooks do not run.
	Reject *string `json:"reject,omitempty"`
	// Delete ends a job whose start is rejected, where it would otherwise be tried again.
	Delete bool `json:"delete,omitempty"`
	// Set and Unset take names such as "queue", "Resource_List.walltime", "Variable_List.X" and "env.X".
	Set   map[string]Value `json:"set,omitempty"`
	Unset []string         `json:"unset,omitempty"`
	Argv  []string         `json:"argv,omitempty"`
	// Stdout and Stderr are added to the job's output files, in ExecJobPrologue and ExecJobEpilogue.
	Stdout string `json:"stdout,omitempty"`
	Stderr string `json:"stderr,omitempty"`
	// Offline takes vnodes or hosts out of service, each with a comment, and Online puts them back.
	Offline map[string]string `json:"offline,omitempty"`
	Online  []string          `json:"online,omitempty"`
	// Resources sets a site's own resources_available, by host and then by name. An empty value removes one.
	Resources map[string]map[string]Value `json:"resources,omitempty"`
}

// Value is an attribute's value as a user would type it. In JSON it is a string, a number or a boolean.
type Value string

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		return json.Unmarshal(data, (*string)(v))
	case '{', '[', 'n':
		return errors.New(`a value must be a string, a number or a boolean; "unset" removes one`)
	}
	*v = Value(data)
	return nil
}

// Serve is the main function of a hook written in Go: it reads an Input from in and writes the decision to out.
func Serve(in io.Reader, out io.Writer, decide func(Input) Output) error {
	var input Input
	if err := json.NewDecoder(in).Decode(&input); err != nil {
		return fmt.Errorf("reading the event: %w", err)
	}
	if input.Version != Version {
		return fmt.Errorf("the event has protocol version %d, and this hook knows %d", input.Version, Version)
	}
	return json.NewEncoder(out).Encode(decide(input))
}
