package state

import (
	"strings"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// assignment is what the running jobs of a queue, or of all queues, hold.
type assignment map[assignedKey]assignedSum

// assignedKey keeps units apart, since a sum is shown in the smallest that any of its jobs has.
type assignedKey struct {
	name string
	like selectspec.Value // with N left out
}

type assignedSum struct{ jobs, amount int64 }

// assign adds a run to the sums, or takes it away.
func (s *State) assign(j *job.Job, sign int64) {
	for _, resource := range j.Spec.HeldResources(j.Run.Held).Without("vmem").WithDefaults(j.Spec.Resources) {
		// A walltime may change during the run, and is not shown.
		if !resource.Value.Type.Numeric() || strings.HasSuffix(resource.Name, "walltime") {
			continue
		}
		key := assignedKey{resource.Name, resource.Value}
		key.like.N = 0
		for _, queue := range [...]string{"", j.Queue} {
			s.addAssigned(queue, key, assignedSum{sign, sign * resource.Value.N})
		}
	}
}

func (s *State) addAssigned(queue string, key assignedKey, more assignedSum) {
	sums := s.assigned[queue]
	if sums == nil {
		sums = assignment{}
		s.assigned[queue] = sums
	}
	sum := sums[key]
	sum.jobs, sum.amount = sum.jobs+more.jobs, sum.amount+more.amount
	sums[key] = sum
	if sum.jobs == 0 {
		delete(sums, key)
	}
}

// assignedIn returns resources_assigned of a queue, or with "" of the server.
func (s *State) assignedIn(queue string) (sums selectspec.Resources) {
	for key, sum := range s.assigned[queue] {
		if def, _ := s.config.Catalogue.Find(key.name); def.Consumable || def.Name == "nodect" || def.Name == "mpiprocs" {
			key.like.N = sum.amount
			sums = plus(sums, selectspec.Resource{Name: key.name, Value: key.like})
		}
	}
	return sums.Sorted()
}
