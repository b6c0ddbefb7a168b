package job

import "slices"

var describing = []string{
	"PBS_JOBID", "PBS_ARRAY_ID", "PBS_ARRAY_INDEX", "KERF_PORT", "PBS_ARRAYID", "PBS_NP", "PBS_NUM_PPN", "PBS_WALLTIME", "PBS_GPUFILE",
}

// DescribesJob reports whether a variable would mislead a job that had it from the job that submitted it.
// Others of the kind need no care, since a host sets them anew for every job.
func DescribesJob(variable string) bool { return slices.Contains(describing, variable) }
