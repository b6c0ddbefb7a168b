package momapi

import (
	"bufio"
	"fmt"
	"io"
	"sort"

	"github.com/kerf-hpc/kerf/internal/job"
)

// MaxRanks is the most lines that a node file may have.
const MaxRanks = 10_000_000

// Nodes is the node file of a running job: each chunk's host, once for each rank. Its size follows the chunks, not the ranks.
type Nodes []lines

// lines is those of one chunk.
type lines struct {
	host       string
	from, past int
}

// NodesOf returns the node file of a running job.
func NodesOf(j *job.Job) (Nodes, error) {
	nodes := make(Nodes, 0, len(j.Run.Placement))
	for _, chunk := range j.Run.Placement {
		ranks := j.Spec.Select[chunk.Term].Ranks()
		if ranks > MaxRanks-nodes.Len() {
			return nil, fmt.Errorf("its mpiprocs add up to more than %d", MaxRanks)
		}
		if ranks > 0 {
			nodes = append(nodes, lines{chunk.Host, nodes.Len(), nodes.Len() + ranks})
		}
	}
	return nodes, nil
}

// Len returns the number of lines.
func (n Nodes) Len() int {
	if len(n) == 0 {
		return 0
	}
	return n[len(n)-1].past
}

// Host returns what is on a line, counted from 0.
func (n Nodes) Host(line int) string {
	return n[sort.Search(len(n), func(i int) bool { return line < n[i].past })].host
}

// FirstLine returns the first line that names a host, or 0 if none does.
func (n Nodes) FirstLine(host string) int {
	for _, chunk := range n {
		if chunk.host == host {
			return chunk.from
		}
	}
	return 0
}

// Print writes the file.
func (n Nodes) Print(w io.Writer) error {
	buffer := bufio.NewWriter(w)
	for _, chunk := range n {
		line := chunk.host + "\n"
		for range chunk.past - chunk.from {
			_, _ = buffer.WriteString(line) // Flush reports an error
		}
	}
	return buffer.Flush()
}
