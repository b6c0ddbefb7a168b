package momapi

import (
	"io"
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

// withRanks returns a job with a chunk on each of the hosts a, b and so on.
func withRanks(ranks ...int64) *job.Job {
	j := &job.Job{Spec: &job.Spec{}, Run: &job.Run{}}
	for i, count := range ranks {
		j.Spec.Select = append(j.Spec.Select, selectspec.Term{Count: 1, Resources: selectspec.Resources{}.With("mpiprocs", selectspec.Count(count))})
		j.Run.Placement = append(j.Run.Placement, vnode.Chunk{Host: string(rune('a' + i)), Term: i})
	}
	return j
}

func TestTheNodeFileHasALineForEachRank(t *testing.T) {
	nodes, err := NodesOf(withRanks(2, 0, 1))
	var file strings.Builder
	if err != nil || nodes.Print(&file) != nil || file.String() != "a\na\nc\n" {
		t.Fatalf("got %q and %v", file.String(), err)
	}
	if nodes.Len() != 3 || nodes.Host(1) != "a" || nodes.Host(2) != "c" || nodes.FirstLine("c") != 2 || nodes.FirstLine("b") != 0 {
		t.Errorf("its lines are misread: %+v", nodes)
	}
}

func TestTheLargestNodeFileTakesNoMemory(t *testing.T) {
	nodes, err := NodesOf(withRanks(MaxRanks-1, 1))
	if err != nil || len(nodes) != 2 || nodes.Host(MaxRanks-1) != "b" {
		t.Fatalf("got %d chunks and %v", len(nodes), err)
	}
	if allocations := testing.AllocsPerRun(1, func() { _ = nodes.Print(io.Discard) }); allocations > 10 {
		t.Errorf("writing it takes %v allocations", allocations)
	}
	if _, err := NodesOf(withRanks(MaxRanks, 1)); err == nil {
		t.Error("one more rank was not refused")
	}
}
