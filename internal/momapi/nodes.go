package momapi

import "github.com/kerf-hpc/kerf/internal/job"

// Nodes returns the lines of a running job's node file: each chunk's host, once for each rank.
func Nodes(j *job.Job) []string {
	lines := make([]string, 0, len(j.Run.Placement))
	for _, chunk := range j.Run.Placement {
		for range j.Spec.Select[chunk.Term].Ranks() {
			lines = append(lines, chunk.Host)
		}
	}
	return lines
}
