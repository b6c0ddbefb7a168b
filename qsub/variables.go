package qsub

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/typed"
)

// variables returns the job's Variable_List: the PBS_O_ variables, then those of -V and -v by name.
// The order is fixed so that the jobs of a sweep share one stored environment.
func variables(environ []string, all bool, lists []string, workDir string) ([]string, error) {
	own, exported := make(map[string]string, len(environ)), map[string]string{}
	for _, entry := range environ {
		if name, value, found := strings.Cut(entry, "="); found && name != "" {
			own[name] = value
		}
	}
	if all {
		exported = maps.Clone(own)
		// Inside a job, these describe that job and its qsub.
		inJob := own["PBS_JOBID"] != ""
		maps.DeleteFunc(exported, func(name, _ string) bool { return strings.HasPrefix(name, "PBS_O_") || inJob && job.DescribesJob(name) })
	}
	for _, list := range lists {
		if err := readVariables(list, own, exported); err != nil {
			return nil, fmt.Errorf("cannot send environment with the job: %w", err)
		}
	}
	var result []string
	for _, name := range []string{"HOME", "LANG", "LOGNAME", "PATH", "MAIL", "SHELL", "TZ"} {
		if value, set := own[name]; set {
			result = append(result, "PBS_O_"+name+"="+value)
		}
	}
	result = append(result, "PBS_O_WORKDIR="+workDir, "PBS_O_SYSTEM=Linux")
	for _, name := range slices.Sorted(maps.Keys(exported)) {
		if strings.HasPrefix(name, "PBS_O_") {
			result = slices.DeleteFunc(result, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
		}
		result = append(result, name+"="+exported[name])
	}
	size := 0
	for _, entry := range result {
		size += len(entry) + 1
	}
	if size > job.MaxEnvironment {
		return nil, fmt.Errorf("the job's environment has %d bytes, over the limit of %d MiB; name the variables that it needs with -v", size, job.MaxEnvironment>>20)
	}
	return result, nil
}

// readVariables reads the value of -v: NAME=VALUE or NAME, with commas between.
func readVariables(list string, own, exported map[string]string) error {
	for {
		if list = strings.TrimLeft(list, ", \t"); list == "" {
			return nil
		}
		end := strings.IndexAny(list, "=,")
		if end < 0 {
			end = len(list)
		}
		name := strings.TrimSpace(list[:end])
		if err := typed.Check(name); err != nil {
			return err
		}
		if name == "" || strings.ContainsAny(name, " \t\n\"'") {
			return fmt.Errorf("%+.40q is not the name of a variable; write -v NAME=VALUE,NAME", name)
		}
		value, set := own[name]
		if rest, assigned := strings.CutPrefix(list[end:], "="); assigned {
			var err error
			if value, list, err = readValue(rest); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		} else if list = rest; !set {
			return fmt.Errorf(`%+.40q is not set; if it is part of a value with commas, write -v "NAME='a,b'"`, name)
		}
		exported[name] = value
	}
}

// readValue reads a value in quotes, or else up to a comma that has no backslash before it.
func readValue(text string) (value, rest string, err error) {
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		quote := text[:1]
		if value, rest, found := strings.Cut(text[1:], quote+","); found {
			return value, rest, nil
		}
		if value, found := strings.CutSuffix(text[1:], quote); found {
			return value, "", nil
		}
		return "", "", errors.New("a value that begins with a quote must end with it")
	}
	end := 0
	for end < len(text) && (text[end] != ',' || end > 0 && text[end-1] == '\\') {
		end++
	}
	return strings.ReplaceAll(text[:end], `\,`, ","), text[end:], nil
}
