package sbatch

import (
	"path"
	"regexp"

	"github.com/kerf-hpc/kerf/internal/render"
)

// replacements are for Slurm's variables, by what follows SLURM_.
var replacements = map[string]string{
	"JOB_ID":             "$PBS_JOBID",
	"JOBID":              "$PBS_JOBID",
	"JOB_NAME":           "$PBS_JOBNAME",
	"JOB_PARTITION":      "$PBS_QUEUE",
	"JOB_USER":           "$USER",
	"JOB_END_TIME":       "$KERF_END_TIME",
	"SUBMIT_DIR":         "$PBS_O_WORKDIR",
	"SUBMIT_HOST":        "$PBS_O_HOST",
	"ARRAY_TASK_ID":      "$PBS_ARRAY_INDEX",
	"ARRAY_JOB_ID":       "$PBS_ARRAY_ID",
	"JOB_NODELIST":       `$(uniq "$PBS_NODEFILE"), whose first host is $KERF_FIRST_HOST`,
	"NODELIST":           `$(uniq "$PBS_NODEFILE"), whose first host is $KERF_FIRST_HOST`,
	"JOB_NUM_NODES":      "$KERF_NHOSTS",
	"NNODES":             "$KERF_NHOSTS",
	"NODEID":             "$KERF_HOST_RANK",
	"PROCID":             "$PBS_NODENUM in a task of pbsdsh",
	"NTASKS":             `$(wc -l <"$PBS_NODEFILE")`,
	"NPROCS":             `$(wc -l <"$PBS_NODEFILE")`,
	"NTASKS_PER_NODE":    `$(grep -cxF "$KERF_FIRST_HOST" "$PBS_NODEFILE")`,
	"CPUS_PER_TASK":      "$NCPUS",
	"CPUS_ON_NODE":       "$NCPUS times the host's tasks",
	"JOB_CPUS_PER_NODE":  "$NCPUS times the host's tasks",
	"GPUS_ON_NODE":       "$KERF_NGPUS",
	"GPUS_PER_NODE":      "$KERF_NGPUS",
	"JOB_GPUS":           "$CUDA_VISIBLE_DEVICES",
	"STEP_GPUS":          "$CUDA_VISIBLE_DEVICES",
	"LAUNCH_NODE_IPADDR": "$KERF_FIRST_HOST",
	"TMPDIR":             "$TMPDIR",
}

// commands notes what must change below the directives.
func (t *translator) commands(script []byte, folder string) {
	const mostVariables = 100
	t.note(`a job starts in the home folder, so begin with: cd %s`, workFolder(folder))
	if regexp.MustCompile(`(?m)^[^#\n]*\bsrun\s`).Match(script) {
		t.note("in place of srun, use mpirun for an MPI program, and else pbsdsh -- COMMAND")
	}
	seen := map[string]bool{}
	for _, match := range regexp.MustCompile(`\bSLURM_(\w+)`).FindAllSubmatch(script, -1) {
		name := string(match[1])
		if seen[name] || len(seen) == mostVariables {
			continue
		}
		seen[name] = true
		if replacement, has := replacements[name]; has {
			t.note("in place of $SLURM_%s, use %s", name, replacement)
		} else {
			t.note("$SLURM_%s has no equivalent", name)
		}
	}
}

// workFolder returns the folder of --chdir as a word for the shell, in which none of the user's text is code.
func workFolder(folder string) string {
	const submittedFrom = `"$PBS_O_WORKDIR"`
	quoted := render.ShellWord(folder)
	switch {
	case folder == "":
		return submittedFrom
	case path.IsAbs(folder):
		return quoted
	}
	return submittedFrom + "/" + quoted
}
