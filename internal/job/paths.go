package job

import (
	"strconv"
	"strings"
)

// IndexMark stands for the index in the output paths of an array.
const IndexMark = "^array_index^"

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
	if j.ID.IsSubjob() {
		return strings.ReplaceAll(given, IndexMark, strconv.Itoa(int(j.ID.Index)))
	}
	return given
}
