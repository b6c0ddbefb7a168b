package sbatch

import (
	"cmp"
	"fmt"
	"strings"

	selectspec "github.com/kerf-hpc/kerf/select"
)

// chunk is what the job gets on one host or, where tasks may go anywhere, what one task gets.
type chunk struct {
	tasks, cores, gpus, bytes int64
	host                      string
}

// chunks writes the select and the place.
func (t *translator) chunks() {
	s := t.readShape()
	hosts := s.hostCount()
	place := selectspec.Place{}
	if s.wholeHosts {
		place.Sharing = selectspec.ExclHost
	}
	switch {
	case hosts > 1:
		place.Arrangement = selectspec.Scatter
		t.add("-l", "select="+s.selectOf(hosts))
	case hosts == 1:
		t.add("-l", "select="+s.selectOf(1))
	case s.taskCount(1) > 1 && !s.asksPerHost():
		t.add("-l", "select="+s.selectOf(s.taskCount(1)))
	case s.asksAnything():
		t.add("-l", "select="+s.selectOf(1))
		if s.taskCount(1) > 1 || s.gpus > 1 {
			t.note("there is no --nodes, so the select takes one host; for several, divide it and add -l place=scatter")
		}
	}
	if place != (selectspec.Place{}) {
		t.add("-l", "place="+place.String())
	}
}

// hostCount is 0 if the script leaves it to the scheduler.
func (s shape) hostCount() int64 {
	hosts := max(s.nodes, int64(len(s.hosts)))
	gpus := cmp.Or(s.gpus, s.tasks*s.gpusPerTask)
	gpusPerHost := cmp.Or(s.gpusPerNode, s.tasksPerNode*s.gpusPerTask)
	if s.nodes == 0 && gpusPerHost > 0 {
		hosts = max(hosts, dividedUp(gpus, gpusPerHost))
	}
	switch {
	case s.tasksPerNode > 0 && s.nodes == 0:
		return max(hosts, 1, dividedUp(s.tasks, s.tasksPerNode))
	case s.tasks > 0:
		return min(hosts, s.tasks) // Slurm gives no host without a task
	}
	return hosts
}

// asksPerHost reports whether an amount would be multiplied if each task had a chunk.
func (s shape) asksPerHost() bool {
	return s.bytesPerNode > 0 || s.gpusPerNode > 0 || s.leastCores > 0 || s.wholeHosts || s.gpus%s.taskCount(1) != 0
}

func (s shape) asksAnything() bool {
	amounts := s.tasks + s.coresPerTask + s.gpus + s.gpusPerTask + s.bytesPerCore
	return amounts > 0 || s.asksPerHost()
}

func (s shape) taskCount(hosts int64) int64 {
	gpus := cmp.Or(s.gpus, hosts*s.gpusPerNode)
	var byGPUs int64
	if s.gpusPerTask > 0 {
		byGPUs = gpus / s.gpusPerTask
	}
	return cmp.Or(s.tasks, hosts*s.tasksPerNode, gpus*s.tasksPerGPU, byGPUs, hosts)
}

// selectOf divides the job among so many chunks, and joins equal neighbours into one term.
func (s shape) selectOf(count int64) string {
	var terms []string
	for first := int64(0); first < count; {
		c, next := s.chunkAt(first, count), first+1
		for next < count && s.chunkAt(next, count) == c {
			next++
		}
		terms = append(terms, fmt.Sprint(next-first, s.resourcesOf(c)))
		first = next
	}
	return strings.Join(terms, "+")
}

func (s shape) chunkAt(index, count int64) chunk {
	c := chunk{tasks: partOf(s.taskCount(count), index, count)}
	c.gpus = cmp.Or(s.gpusPerNode, partOf(s.gpus, index, count), c.tasks*s.gpusPerTask)
	if c.gpus == 0 && s.gpus == 0 && s.tasksPerGPU > 0 {
		c.gpus = dividedUp(c.tasks, s.tasksPerGPU)
	}
	c.cores = max(cmp.Or(c.gpus*s.coresPerGPU, c.tasks*max(s.coresPerTask, 1)), s.leastCores)
	c.bytes = cmp.Or(s.bytesPerNode, c.cores*s.bytesPerCore, c.gpus*s.bytesPerGPU)
	if index < int64(len(s.hosts)) {
		c.host = s.hosts[index]
	}
	return c
}

func (s shape) resourcesOf(c chunk) string {
	var text strings.Builder
	// A script that says nothing of cores gets the site's default in Slurm, and so it does here.
	if s.tasks+s.tasksPerNode+s.coresPerTask+s.coresPerGPU+s.leastCores+s.bytesPerCore > 0 || c.tasks > 1 {
		fmt.Fprintf(&text, ":ncpus=%d", c.cores)
	}
	if c.tasks > 1 {
		fmt.Fprintf(&text, ":mpiprocs=%d:ompthreads=%d", c.tasks, max(c.cores/c.tasks, 1))
	}
	if c.gpus > 0 {
		fmt.Fprintf(&text, ":ngpus=%d", c.gpus)
	}
	if c.gpus > 0 && s.model != "" {
		fmt.Fprintf(&text, ":gpu_model=%s", s.model)
	}
	if c.bytes > 0 {
		fmt.Fprintf(&text, ":mem=%s", selectspec.SizeOf(c.bytes))
	}
	if c.host != "" {
		fmt.Fprintf(&text, ":host=%s", c.host)
	}
	return text.String()
}

// partOf divides a total as evenly as can be, with the larger parts first.
func partOf(total, index, count int64) int64 {
	if index < total%count {
		return total/count + 1
	}
	return total / count
}

func dividedUp(total, each int64) int64 { return (total + each - 1) / each }
