package shepherd

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
)

// limitStage is the argument with which the shepherd's program sets limits and becomes another.
// Limits belong to a whole process, and the shepherd itself could not live with these.
const limitStage = "--limit"

func (s *shepherd) limited(path string, args []string) (string, []string) {
	var limits []string
	for resource, limit := range s.plan.Limits.EachProcess {
		limits = append(limits, fmt.Sprint(resource, " ", limit))
	}
	if limits == nil {
		return path, args
	}
	return "/proc/self/exe", append([]string{"kerf-shepherd", limitStage, strings.Join(limits, " "), path}, args...)
}

func execLimited(args []string) error {
	if len(args) < 3 {
		return errors.New("only a shepherd uses " + limitStage)
	}
	env := os.Environ()
	for pair := range slices.Chunk(integers(args[0]), 2) {
		setLimit(pair[0], uint64(pair[len(pair)-1]))
	}
	return fmt.Errorf("cannot run %s: %w", args[1], syscall.Exec(args[1], args[2:], env))
}

// setLimit comes as near to a limit as the process may.
func setLimit(resource int, limit uint64) {
	var present syscall.Rlimit
	if syscall.Setrlimit(resource, &syscall.Rlimit{Cur: limit, Max: limit}) != nil && syscall.Getrlimit(resource, &present) == nil {
		_ = syscall.Setrlimit(resource, &syscall.Rlimit{Cur: present.Max, Max: present.Max})
	}
}
