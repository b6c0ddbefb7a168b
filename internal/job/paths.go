package job

import (
	"strconv"
	"strings"
)

// The marks that stand in an output path for an element's index, and for the job's id and name.
const (
	IndexMark = "^array_index^"
	IDMark    = "${PBS_JOBID}"
	NameMark  = "${PBS_JOBNAME}"
)

// IsOwnPath reports whether a path differs from one element of an array to the next.
func IsOwnPath(path string) bool {
	return strings.Contains(path, IndexMark) || strings.Contains(path, IDMark)
}

// OutputPath returns the file of the job's standard output.
func (j *Job) OutputPath() string { return j.path(j.Output, ".o", ".OU") }

// ErrorPath returns the file of the job's standard error.
func (j *Job) ErrorPath() string { return j.path(j.Error, ".e", ".ER") }

func (j *Job) path(given, infix, suffix string) string {
	seq := strconv.FormatUint(j.ID.Seq, 10)
	inArray := j.ID.Index != Single
	switch {
	case given == "":
		given = strings.TrimSuffix(j.Spec.WorkDir, "/") + "/" + strings.ReplaceAll(j.Name, "/", "_") + infix + seq
		if inArray {
			given += "." + IndexMark
		}
	case strings.HasSuffix(given, "/") && inArray:
		given += seq + "[" + IndexMark + "]." + j.Spec.Server + suffix
	case strings.HasSuffix(given, "/"):
		given += seq + "." + j.Spec.Server + suffix
	}
	given = strings.ReplaceAll(given, NameMark, strings.ReplaceAll(j.Name, "/", "_"))
	if j.ID.Index != WholeArray {
		given = strings.ReplaceAll(given, IDMark, j.ID.On(j.Spec.Server))
	}
	if j.ID.IsSubjob() {
		return strings.ReplaceAll(given, IndexMark, strconv.Itoa(int(j.ID.Index)))
	}
	return given
}
