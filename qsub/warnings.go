package qsub

import (
	"fmt"
	"os"

	"golang.org/x/term"

	"github.com/kerf-hpc/kerf/internal/cmdline"
)

// streamsMerged reports whether a program or a file gets qsub's errors mixed with its output.
// Whatever reads that takes all of it for the job's id.
func streamsMerged() bool {
	output, outputErr := os.Stdout.Stat()
	errors, errorsErr := os.Stderr.Stat()
	return outputErr == nil && errorsErr == nil && os.SameFile(output, errors) && !term.IsTerminal(int(os.Stderr.Fd()))
}

func (r *request) warn(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func printWarnings(warnings []string) {
	for _, warning := range warnings {
		cmdline.Warn("qsub", "warning: "+warning)
	}
}
