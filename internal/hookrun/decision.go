package hookrun

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// power is a set of things that a hook may change.
type power uint8

const (
	setAttributes power = 1 << iota
	setVariables
	setLaunch
	setVnodes
	deleteJob
	postpone // set Hold_Types or Execution_Time, with a rejection
	addOutput
)

// powers has every event, with what its hooks may change.
var powers = map[hooks.Event]power{
	hooks.QueueJob:         setAttributes | setVariables,
	hooks.ModifyJob:        setAttributes,
	hooks.MoveJob:          0,
	hooks.RunJob:           postpone,
	hooks.ResvSub:          setAttributes,
	hooks.Periodic:         setVnodes,
	hooks.ExecJobBegin:     setVnodes | setVariables | deleteJob,
	hooks.ExecJobPrologue:  setVnodes | setVariables | deleteJob | addOutput,
	hooks.ExecJobLaunch:    setVnodes | setLaunch | deleteJob,
	hooks.ExecJobEpilogue:  setVnodes | addOutput,
	hooks.ExecJobEnd:       setVnodes,
	hooks.ExecHostStartup:  setVnodes,
	hooks.ExecHostPeriodic: setVnodes,
}

// decode reads what a hook printed. A key that it does not know is an error, as it is likely a mistyped "reject".
func decode(printed []byte) (hooks.Output, error) {
	var out hooks.Output
	printed = bytes.TrimSpace(bytes.TrimPrefix(printed, byteOrderMark))
	if len(printed) == 0 {
		return out, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(printed))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&out)
	if err == nil && (printed[0] != '{' || decoder.InputOffset() < int64(len(printed))) {
		err = errors.New("expected one JSON object; messages belong on standard error")
	}
	if err != nil {
		return out, fmt.Errorf("printed %+.60q, which is no answer: %w", printed, err)
	}
	return out, nil
}

// allow returns an error for the first thing in out that the event cannot honour.
func (r *Request) allow(out *hooks.Output) error {
	may := powers[r.Event]
	for _, setting := range settingsOf(out) {
		need := setAttributes
		switch setting.Name {
		case variableList:
			need = setVariables
		case "env":
			need = setLaunch
		case "Hold_Types", "Execution_Time":
			if out.Reject != nil {
				need |= postpone
			}
		}
		switch {
		case may&need == 0:
			return fmt.Errorf("set %+q, which cannot be changed in %s", setting.FullName(), r.Event)
		case need&setAttributes == 0 && (setting.Key == "" || strings.ContainsAny(setting.Key, "=\x00")):
			return fmt.Errorf("set %+q, which names no variable", setting.FullName())
		case strings.Contains(setting.Value, "\x00"):
			return fmt.Errorf("set %+q to a value with a NUL byte", setting.FullName())
		case need&setAttributes != 0:
			if err := r.try(setting); err != nil {
				return fmt.Errorf("set %+q wrongly: %w", setting.FullName(), err)
			}
		}
	}
	switch {
	case out.Argv != nil && may&setLaunch == 0:
		return fmt.Errorf("set argv, which cannot be changed in %s", r.Event)
	case out.Stdout+out.Stderr != "" && may&addOutput == 0:
		return errors.New("wrote to the job's output, which can be done in execjob_prologue and execjob_epilogue")
	case out.Argv != nil && len(out.Argv) == 0:
		return errors.New("set argv to nothing")
	case out.Delete && (may&deleteJob == 0 || out.Reject == nil):
		return errors.New("asked to delete the job, which takes a rejection in execjob_begin, execjob_prologue or execjob_launch")
	}
	for host, values := range out.Resources {
		if err := r.allowLabels(host, values); err != nil {
			return fmt.Errorf("set resources of %+q: %w", host, err)
		}
	}
	return r.allowVnodes(slices.Concat(out.Online, slices.Collect(maps.Keys(out.Offline)), slices.Collect(maps.Keys(out.Resources))))
}

func (r *Request) allowLabels(host string, values map[string]hooks.Value) error {
	if strings.Contains(host, "[") {
		return errors.New("a site's resources belong to a host, not to one of its vnodes")
	}
	for name, value := range values {
		def, err := r.catalogue().Find(name)
		if _, notBuiltin := selectspec.Builtin().Find(name); notBuiltin == nil {
			return fmt.Errorf("%s is what the host's MOM finds", def.Name)
		}
		if err == nil && value != "" {
			_, err = def.Type.Parse(string(value))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Result) addLabels(out *hooks.Output) {
	for host, values := range out.Resources {
		if r.Labels == nil {
			r.Labels = map[string][]attr.Setting{}
		}
		for _, name := range slices.Sorted(maps.Keys(values)) {
			setting := attr.Setting{Name: "resources_available", Key: name, Value: string(values[name])}
			if setting.Value == "" {
				setting.Op = attr.Unset
			}
			r.Labels[host] = append(r.Labels[host], setting)
		}
	}
}

// try makes a setting on a blank job, so that a hook's mistake is not reported as the user's.
// The server checks the job as a whole afterwards.
func (r *Request) try(setting attr.Setting) error {
	if r.Event == hooks.ResvSub && setting.Name != resourceList {
		return amend(&api.Reservation{}, setting)
	}
	def, setting, err := job.Attributes.Resolve(setting)
	switch {
	case err != nil:
		return fmt.Errorf("a job has no attribute %w", err)
	case def.Set == nil:
		return errors.New("it is read-only")
	case setting.Op == attr.Unset:
		return nil
	}
	return def.Set(&job.Job{Spec: &job.Spec{Server: r.Server, User: r.Requestor}}, setting, r.catalogue())
}

func (r *Request) allowVnodes(names []string) error {
	for _, name := range names {
		if powers[r.Event]&setVnodes == 0 {
			return fmt.Errorf("changed vnode %+q, which cannot be done in %s", name, r.Event)
		}
		if r.Host != nil && name != r.Host.Name && vnodeIndex(r.Host, name) < 0 {
			return fmt.Errorf("changed vnode %+q, which is not on host %s", name, r.Host.Name)
		}
	}
	return nil
}

func settingsOf(out *hooks.Output) []attr.Setting {
	var settings []attr.Setting
	add := func(full string, op attr.Op, value hooks.Value) {
		name, key, _ := strings.Cut(full, ".")
		settings = append(settings, attr.Setting{Name: canonical(name), Key: key, Op: op, Value: string(value)})
	}
	for _, name := range out.Unset {
		add(name, attr.Unset, "")
	}
	for _, name := range slices.Sorted(maps.Keys(out.Set)) {
		add(name, attr.Set, out.Set[name])
	}
	return settings
}

// adopt adds an accepting hook's changes to the result, and shows them to the hooks that follow.
func (r *Request) adopt(out *hooks.Output, result *Result) {
	var env Edits
	for _, setting := range settingsOf(out) {
		edit := setting.Key
		if setting.Op == attr.Set {
			edit += "=" + setting.Value
		}
		switch setting.Name {
		case "env":
			env = append(env, edit)
			continue
		case variableList:
			result.Variables = append(result.Variables, edit)
		default:
			result.Settings = merge(result.Settings, []attr.Setting{setting})
		}
		r.Job = with(r.Job, setting, r.Resources)
	}
	r.Env = env.Apply(r.Env)
	if out.Argv != nil {
		r.Argv = out.Argv
	}
}

func vnodeChanges(hook string, out *hooks.Output) []VnodeChange {
	var changes []VnodeChange
	for _, name := range out.Online {
		changes = append(changes, VnodeChange{Name: name})
	}
	for _, name := range slices.Sorted(maps.Keys(out.Offline)) {
		comment := cmp.Or(oneLine(out.Offline[name]), "taken offline by hook "+hook)
		changes = append(changes, VnodeChange{Name: name, Offline: true, Comment: comment})
	}
	return changes
}

const maxMessage = 4096

// plain makes a hook's message, which may quote a user, safe for a terminal.
func plain(message string) string {
	if len(message) > maxMessage {
		message = message[:maxMessage] + "..."
	}
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return ' '
		}
		return r
	}, message))
}

func oneLine(message string) string { return strings.Join(strings.Fields(plain(message)), " ") }
