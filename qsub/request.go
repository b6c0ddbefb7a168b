package qsub

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/jobopts"
	"github.com/kerf-hpc/kerf/internal/render"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// request is what the command line and the script ask for together.
type request struct {
	api.Submission
	interactive, hideID, exportAll bool
	exported                       []string       // the values of -v
	commandLine                    []attr.Setting // those of the Settings that are not the script's
	warnings                       []string
}

func read(c *cli.Context) (*request, error) {
	line := cmdline.LineOf(c)
	r := &request{Submission: api.Submission{Command: line.Tail, Arguments: strings.Join(cmdline.ArgsOf(c), " ")}}
	name, err := r.readScript(line, c.Bool("I"))
	if err != nil {
		return nil, err
	}
	r.Settings = []attr.Setting{{Name: "Job_Name", Value: name}}
	prefix := directivePrefix(c)
	if err := refuseSlurm(r.Script, prefix); err != nil {
		return nil, err
	}
	header, err := readHeader(r.Script, prefix, c.App.Flags)
	if err != nil {
		return nil, err
	}
	r.warnings = header.warnings
	if err := r.applyDirectives(header.directives, line.Options); err != nil {
		return nil, err
	}
	if err := r.applyCommandLine(line.Options); err != nil {
		return nil, cmdline.Usagef("%v", err)
	}
	if strings.Contains(r.value("array_indices_submitted"), "%") && r.value("max_run_subjobs") != "" {
		return nil, errors.New("multiple max_run_subjobs values found; give either -J with %N or -W max_run_subjobs")
	}
	if asksOnlySlurmForGPUs(r.Script, r.Settings) {
		r.warn("only an #SBATCH line asks for GPUs, and those lines are not read here; add -l select=1:ngpus=N")
	}
	if r.WorkDir, err = os.Getwd(); err != nil {
		return nil, fmt.Errorf("cannot tell the current folder: %w", err)
	}
	if r.interactive {
		err = r.fitToSession()
	} else {
		r.fitToBatch()
	}
	if err != nil {
		return nil, err
	}
	r.Variables, err = variables(os.Environ(), r.exportAll, r.exported, r.WorkDir)
	return r, err
}

// fitToBatch settles what holds only for a job whose output goes to files.
func (r *request) fitToBatch() {
	r.warnings = append(r.warnings, jobopts.OutputWarnings(r.Settings, r.WorkDir)...)
	marked := strings.Contains(r.value("Output_Path")+r.value("Error_Path"), job.IndexMark)
	if marked && r.value("array_indices_submitted") == "" {
		r.warn("%s stays in the file's name, because the job is no array; add -J", job.IndexMark)
	}
	r.Quiet = streamsMerged()
}

// readScript returns the job's default name.
func (r *request) readScript(line cmdline.Line, interactive bool) (string, error) {
	source, name := os.Stdin, "STDIN"
	switch {
	case line.Tail != nil && len(line.Tail) == 0:
		return "", cmdline.Usagef("name a command after --")
	case line.Tail != nil && len(line.Operands) > 0:
		return "", cmdline.Usagef("give the script %q or a command after --, not both", line.Operands[0])
	case len(line.Operands) > 1:
		return "", cmdline.Usagef("a script takes no arguments, so %q is left over; pass values with -v NAME=VALUE, or use -- COMMAND ARGUMENTS", line.Operands[1])
	case line.Tail != nil || len(line.Operands) == 0 && interactive:
		return name, nil
	case len(line.Operands) == 1 && line.Operands[0] != "-":
		file, err := os.Open(line.Operands[0])
		if err != nil {
			return "", fmt.Errorf("script file: %w", err)
		}
		defer file.Close()
		source, name = file, nameFromPath(line.Operands[0])
	case term.IsTerminal(int(os.Stdin.Fd())) && !streamsMerged():
		fmt.Fprintln(os.Stderr, "Job script will be read from standard input. Submit with CTRL+D.")
	}
	script, err := io.ReadAll(io.LimitReader(source, job.MaxScript+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("script file: %w", err)
	case len(script) > job.MaxScript:
		return "", fmt.Errorf("the script is over the limit of %d MiB; keep its data in a file of its own", job.MaxScript>>20)
	case len(script) == 0:
		return "", errors.New("the script is empty")
	case strings.HasPrefix(string(script[:min(4, len(script))]), "\x7fELF"):
		return "", errors.New("this is a program, not a script; submit it with: qsub -- /path/to/program")
	}
	r.Script = asUnixScript(script)
	return name, nil
}

// nameFromPath returns a file's name in a form that is a legal job name.
func nameFromPath(path string) string {
	const longest = 236
	name := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("+-.", r) {
			return r
		}
		return '_'
	}, filepath.Base(path))
	for len(name) > longest {
		name = render.Prefix(name, len([]rune(name))-1)
	}
	return name
}

// applyDirectives follows PBS: of repeats the last wins, but for a resource the first.
// A directive that the command line replaces is not looked at.
func (r *request) applyDirectives(directives []directive, commandLine []cmdline.Option) error {
	for _, d := range directives {
		replaced := slices.ContainsFunc(commandLine, func(o cmdline.Option) bool { return o.Name == d.Name })
		if replaced && d.Name != "l" && d.Name != "W" {
			continue
		}
		settings, err := r.settingsOf(d.Option)
		if err != nil {
			return fmt.Errorf("directive error on line %d: %w", d.line, err)
		}
		if (d.Name == "o" || d.Name == "e") && jobopts.HasUnknownVariable(d.Value) {
			return fmt.Errorf("directive error on line %d: no shell reads %+.60q, so it may hold only %s; for another variable, give -%s on the command line",
				d.line, d.Value, jobopts.PathVariables, d.Name)
		}
		for _, setting := range jobopts.Merge(nil, settings...) {
			at := jobopts.Index(r.Settings, setting)
			if at < 0 || setting.Name != jobopts.ResourceList {
				r.Settings = jobopts.Add(r.Settings, setting)
			} else if r.Settings[at].Value != setting.Value {
				r.warn("line %d: %s=%s is ignored, because an earlier line gives %[2]s=%[4]s", d.line, setting.Key, setting.Value, r.Settings[at].Value)
			}
		}
	}
	return nil
}

func (r *request) applyCommandLine(options []cmdline.Option) error {
	for _, option := range options {
		settings, err := r.settingsOf(option)
		if err != nil {
			return err
		}
		for _, setting := range settings {
			r.commandLine = jobopts.Add(r.commandLine, setting)
		}
	}
	r.Settings = jobopts.Merge(r.Settings, r.commandLine...)
	return nil
}

// settingsOf notes an option that is qsub's own, and returns the attributes that any other sets.
func (r *request) settingsOf(option cmdline.Option) ([]attr.Setting, error) {
	switch option.Name {
	case "X":
		return nil, errors.New(`-X (X11 forwarding) is not supported; start the job with -I, then use "ssh -X" to its host`)
	case "d", "w":
		return nil, fmt.Errorf(`-%s is Torque's; use cd in the script, as in: cd "$PBS_O_WORKDIR"`, option.Name)
	case "F":
		return nil, errors.New("-F is Torque's; pass values with -v NAME=VALUE, or use -- COMMAND ARGUMENTS")
	case "I":
		r.interactive = true
	case "z":
		r.hideID = true
	case "V":
		r.exportAll = true
	case "v":
		r.exported = append(r.exported, option.Value)
	case "h":
		return []attr.Setting{{Name: "Hold_Types", Value: "u"}}, nil
	default:
		r.warnings = append(r.warnings, jobopts.HostWarnings(option)...)
		return jobopts.Settings(option)
	}
	return nil, nil
}

// value returns what an attribute is set to, or "".
func (r *request) value(name string) string { return jobopts.Value(r.Settings, name) }

func (r *request) blocks() bool {
	block, _ := selectspec.ParseBool(r.value("block")) // the server has accepted it
	return block
}
