package momapi

import (
	"fmt"

	"github.com/kerf-hpc/kerf/internal/job"
)

// MaxRanks is the most lines that a node file may have.
const MaxRanks = 10_000_000

// Nodes returns the lines of a running job's node file: each chunk's host, once for each rank.
func Nodes(j *job.Job) ([]string, error) {
	lines := make([]string, 0, len(j.Run.Placement))
	for _, chunk := range j.Run.Placement {
		ranks := j.Spec.Select[chunk.Term].Ranks()
		if ranks > MaxRanks-len(lines) {
			return nil, fmt.Errorf("its mpiprocs add up to more than %d", MaxRanks)
		}
		for range ranks {
			lines = append(lines, chunk.Host)
		}
	}
	return lines, nil
}
