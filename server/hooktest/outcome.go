package hooktest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/hookrun"
	"github.com/kerf-hpc/kerf/internal/render"
)

// The verdicts of a trial.
const (
	Accepted = "accepted"
	Rejected = "rejected"
	Failed   = "failed"
)

// Outcome is what a hook would do, in the protocol's own terms.
type Outcome struct {
	Verdict string `json:"verdict"`
	hooks.Output
}

func outcomeOf(request hookrun.Request, result hookrun.Result) Outcome {
	o := Outcome{Accepted, hooks.Output{
		Delete: result.Delete, Stdout: result.Stdout, Stderr: result.Stderr,
		Set: map[string]hooks.Value{}, Offline: map[string]string{}, Resources: map[string]map[string]hooks.Value{},
	}}
	if result.Rejection != "" {
		o.Verdict, o.Reject = Rejected, &result.Rejection
	} else {
		o.compareLaunch(request, result)
	}
	if result.Failed {
		o.Verdict = Failed
	}
	for _, setting := range result.Settings {
		o.note(setting.FullName(), setting.Value, setting.Op != attr.Unset)
	}
	for _, edit := range result.Variables {
		o.note(strings.Cut("Variable_List."+edit, "="))
	}
	for host, settings := range result.Labels {
		o.Resources[host] = map[string]hooks.Value{}
		for _, setting := range settings {
			o.Resources[host][setting.Key] = hooks.Value(setting.Value)
		}
	}
	for _, change := range result.Vnodes {
		if change.Offline {
			o.Offline[change.Name] = change.Comment
		} else {
			o.Online = append(o.Online, change.Name)
		}
	}
	return o
}

func (o *Outcome) note(name, value string, set bool) {
	if set {
		o.Set[name] = hooks.Value(value)
	} else {
		o.Unset = append(o.Unset, name)
	}
}

func (o *Outcome) compareLaunch(before hookrun.Request, after hookrun.Result) {
	if !slices.Equal(before.Argv, after.Argv) {
		o.Argv = after.Argv
	}
	for _, variable := range after.Env {
		if !slices.Contains(before.Env, variable) {
			o.note(strings.Cut("env."+variable, "="))
		}
	}
	for _, variable := range before.Env {
		name, _, _ := strings.Cut("env."+variable, "=")
		if _, set := o.Set[name]; !set && !slices.Contains(after.Env, variable) {
			o.note(name, "", false)
		}
	}
}

// String returns the verdict, and a line for each change.
func (o Outcome) String() string {
	var changes strings.Builder
	line := func(format string, args ...any) {
		fmt.Fprintf(&changes, "  %s\n", render.Safe(fmt.Sprintf(format, args...)))
	}
	for _, name := range slices.Sorted(maps.Keys(o.Set)) {
		line("set %s = %s", name, o.Set[name])
	}
	for _, name := range o.Unset {
		line("unset %s", name)
	}
	if o.Argv != nil {
		line("run %q", o.Argv)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Offline)) {
		line("offline %s: %s", name, o.Offline[name])
	}
	for _, name := range o.Online {
		line("online %s", name)
	}
	for _, host := range slices.Sorted(maps.Keys(o.Resources)) {
		for _, name := range slices.Sorted(maps.Keys(o.Resources[host])) {
			line("set node %s resources_available.%s = %s", host, name, o.Resources[host][name])
		}
	}
	for text := range strings.Lines(o.Stdout) {
		line("stdout: %s", strings.TrimSuffix(text, "\n"))
	}
	for text := range strings.Lines(o.Stderr) {
		line("stderr: %s", strings.TrimSuffix(text, "\n"))
	}
	if o.Delete {
		line("delete the job")
	}
	switch {
	case o.Reject != nil:
		return fmt.Sprintf("%s: %s\n%s", o.Verdict, *o.Reject, &changes)
	case changes.Len() == 0:
		return o.Verdict + ", with no change\n"
	}
	return o.Verdict + "\n" + changes.String()
}
