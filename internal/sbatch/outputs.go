package sbatch

import (
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/kerf-hpc/kerf/internal/job"
)

// files is what the names of the output files depend on.
type files struct {
	folder string // of --chdir, or ""
	// known holds what the letters of a pattern stand for, where a path can say so.
	known map[string]string
}

func (t *translator) readFiles() files {
	folder, _ := t.take("chdir")
	f := files{folder: folder.value, known: map[string]string{"%": "%", "u": os.Getenv("USER")}}
	name, _ := t.peek("job-name")
	f.known["x"] = name.value
	if _, isArray := t.peek("array"); isArray {
		f.known["a"] = job.IndexMark
	}
	return f
}

// outputs follows Slurm in joining the streams, unless the errors have a file of their own.
func (t *translator) outputs(f files) {
	output, _ := t.take("output")
	errors, _ := t.take("error")
	if output.value != "" {
		t.add("-o", t.pathOf(output, f))
	}
	if errors.value == "" || errors.value == output.value {
		t.add("-j", "oe")
	} else {
		t.add("-e", t.pathOf(errors, f))
	}
}

// pathOf fills in a pattern such as logs/%x-%j.out. One that needs the job's id becomes its folder,
// in which each job also gets a file of its own.
func (t *translator) pathOf(o option, f files) string {
	pattern := o.value
	if f.folder != "" && !path.IsAbs(pattern) {
		pattern = path.Join(f.folder, pattern)
	}
	var filled strings.Builder
	from := 0
	for _, match := range regexp.MustCompile(`%\d*([%A-Za-z])`).FindAllStringSubmatchIndex(pattern, -1) {
		filled.WriteString(pattern[from:match[0]])
		value := f.known[pattern[match[2]:match[3]]]
		if value == "" {
			folder := path.Dir(filled.String()+"file") + "/"
			t.note("%s in %s has no equivalent; the file in %s is named after the job's id", pattern[match[0]:match[1]], o, folder)
			return folder
		}
		filled.WriteString(value)
		from = match[1]
	}
	return filled.String() + pattern[from:]
}
