package qsub

import (
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/jobopts"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// batchOnly are the options that an interactive job cannot honour, each with what to do instead.
var batchOnly = []struct{ flag, attribute, instead string }{
	{"-o", "Output_Path", "its output comes here, so redirect it with >, or record the session with script(1)"},
	{"-e", "Error_Path", "its errors come here, so redirect them with 2>, or record the session with script(1)"},
	{"-k", "Keep_Files", "it has no output files to keep, so leave that out"},
	{"-R", "Remove_Files", "it has no output files to remove, so leave that out"},
	{"-r", "Rerunable", "it is never run again, so leave that out"},
}

// fitToSession refuses an option for batch jobs on the command line of -I.
// In a script it is only left out, since people try their batch scripts' requests this way.
func (r *request) fitToSession() error {
	r.Script = nil // as in PBS, only its directives count
	var leftOut []string
	for _, option := range batchOnly {
		if asksNothing(option.flag, r.value(option.attribute)) {
			continue
		}
		if jobopts.Value(r.commandLine, option.attribute) != "" {
			return cmdline.Usagef("%s cannot go with an interactive job: %s", option.flag, option.instead)
		}
		at := jobopts.Index(r.Settings, attr.Setting{Name: option.attribute})
		r.Settings = slices.Delete(r.Settings, at, at+1)
		leftOut = append(leftOut, option.flag)
	}
	if len(leftOut) > 0 {
		r.warn("an interactive job writes no output files and runs only once, so it leaves out the script's %s", strings.Join(leftOut, ", "))
	}
	return nil
}

// asksNothing reports whether a value is missing, or says no.
func asksNothing(flag, value string) bool {
	if flag == "-r" && value != "" {
		rerunnable, err := selectspec.ParseBool(value)
		return err == nil && !rerunnable
	}
	return value == "" || strings.EqualFold(value, "n")
}
