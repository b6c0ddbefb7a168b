package jobopts

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/job"
)

// PathVariables are those that the path of -o or -e may hold, as in Torque.
const PathVariables = "$PBS_JOBID, $PBS_JOBNAME, $PBS_ARRAYID, $PBS_ARRAY_INDEX, $PBS_O_WORKDIR, $HOME and $USER"

// HasUnknownVariable reports whether a path names a variable that would stay in it as text.
func HasUnknownVariable(path string) bool {
	if folder, file := filepath.Split(path); folder != "" && unix.Access(folder, unix.F_OK) == nil {
		path = file // a "$" is part of that folder's name
	}
	_, unknown := expandPath(path)
	return unknown
}

// expandPath fills in what is known now, and marks what is known only once there is a job.
func expandPath(path string) (expanded string, unknown bool) {
	if !strings.Contains(path, "$") {
		return path, false
	}
	here, _ := os.Getwd()
	values := map[string]string{
		"PBS_JOBID": job.IDMark, "PBS_JOBNAME": job.NameMark, "PBS_ARRAYID": job.IndexMark, "PBS_ARRAY_INDEX": job.IndexMark,
		"PBS_O_WORKDIR": here, "HOME": os.Getenv("HOME"), "USER": os.Getenv("USER"),
	}
	expanded = regexp.MustCompile(`\$([A-Za-z_]\w*|\{\w+\})`).ReplaceAllStringFunc(path, func(variable string) string {
		value := values[strings.Trim(variable, "${}")]
		if value == "" {
			unknown = true
			return variable
		}
		return value
	})
	return expanded, unknown
}
