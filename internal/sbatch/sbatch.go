// Package sbatch says in qsub's options what a script for Slurm asks for.
package sbatch

import (
	"fmt"
	"slices"
	"strings"
)

// Translation is what a script's #SBATCH lines mean.
type Translation struct {
	// Options are for one directive each, such as "-l walltime=01:00:00".
	Options []string
	// Notes name what has no equivalent or only a near one, and what to change in the commands.
	Notes []string
}

// translator gathers a Translation. Each step takes the options that it can express, so those left over have no equivalent.
type translator struct {
	Translation
	options []option
}

// Translate takes the words of each #SBATCH line, and the whole script.
func Translate(lines [][]string, script []byte) Translation {
	t := &translator{}
	t.read(lines)
	// The files' names depend on options that later steps take.
	files := t.readFiles()
	t.name()
	t.rename("partition", "-q")
	t.rename("account", "-A")
	t.chunks()
	t.walltime()
	t.array()
	t.outputs(files)
	t.dependencies()
	t.begin()
	t.mail()
	t.signal()
	t.switches()
	t.environment()
	for _, left := range t.options {
		t.lacks(left, alternatives[left.name])
	}
	t.commands(script, files.folder)
	return t.Translation
}

// alternatives is the nearest thing to some options that have no equivalent.
var alternatives = map[string]string{
	"constraint":  "a host's label goes in the select, as gpu_model=A100 does",
	"qos":         "limits and priority come with the queue",
	"reservation": "submit to the reservation's queue, which pbs_rstat shows",
	"licenses":    "ask for the site's resource with -l NAME=COUNT",
	"nice":        "-p orders your own jobs",
	"tmp":         "each job has a folder of its own in $TMPDIR",
	"input":       "use < in the script",
}

func (t *translator) add(flag, value string) {
	if strings.ContainsAny(value, " \t'\"") || strings.HasPrefix(value, "#") {
		// Quoted pieces join, so a double quote can stand between single ones.
		value = `"` + strings.ReplaceAll(value, `"`, `"'"'"`) + `"`
	}
	t.Options = append(t.Options, strings.TrimSpace(flag+" "+value))
}

func (t *translator) note(format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	if !slices.Contains(t.Notes, note) {
		t.Notes = append(t.Notes, note)
	}
}

// lacks notes an option, or a part of one, that is left out.
func (t *translator) lacks(o option, alternative string) {
	if alternative == "" {
		t.note("%s has no equivalent", o)
	} else {
		t.note("%s has no equivalent; %s", o, alternative)
	}
}

// unreadable notes an option whose value Slurm would not take either.
func (t *translator) unreadable(o option) {
	t.note("%s is left out, because its value cannot be read", o)
}
