package state

import (
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// bound is one resource of a resources_max or a resources_min.
type bound struct {
	selectspec.Resource
	owner string
}

// boundsOn lists a queue's own bounds, and the server's where it has none.
func boundsOn(queue *config.Queue, own, server selectspec.Resources) (bounds []bound) {
	for _, resource := range own.WithDefaults(server) {
		owner := "the server"
		if own.Has(resource.Name) {
			owner = "queue " + queue.Name
		}
		bounds = append(bounds, bound{resource, owner})
	}
	return bounds
}

// applyBounds applies resources_max and resources_min, and caps what the job may come to hold.
// A job that a manager has let pass a bound keeps that exception for as long as it goes no further.
func (a *admission) applyBounds(spec *job.Spec, queue *config.Queue, route []*config.Queue, excepted bool) error {
	server, former := a.config.Server.Rules, a.formerSpec(queue.Name)
	maxima := boundsOn(queue, queue.Rules.Max, server.Max)
	minima := boundsOn(queue, queue.Rules.Min, server.Min)
	// What a job holds depends on the hosts of its destination, so a routing queue's bounds on that apply there.
	if queue.Routes() {
		maxima, minima = slices.DeleteFunc(maxima, bound.onHolding), slices.DeleteFunc(minima, bound.onHolding)
	} else {
		for _, through := range route {
			maxima = append(maxima, holdingBounds(through, through.Rules.Max)...)
			minima = append(minima, holdingBounds(through, through.Rules.Min)...)
		}
	}
	for _, most := range maxima {
		limit := most.Value.N
		switch has := greatest(spec, most.Name); {
		case has <= limit:
		case excepted:
			limit = spec.Counts(spec.Holding.Most, most.Name)
		case former != nil && has <= greatest(former, most.Name):
			limit = max(has, former.Counts(former.Holding.Most, most.Name))
		default:
			return most.refusal(spec, has, "most")
		}
		capAt(spec, most.Name, limit)
	}
	for _, least := range minima {
		has, counted := a.config.smallest(spec, least.Name)
		if !counted || has >= least.Value.N || excepted {
			continue
		}
		if had, _ := a.config.smallest(former, least.Name); former == nil || has < had {
			return least.refusal(spec, has, "least")
		}
	}
	return nil
}

func (b bound) onHolding() bool { return dependsOnHosts(b.Name) }

func holdingBounds(queue *config.Queue, own selectspec.Resources) []bound {
	return slices.DeleteFunc(boundsOn(queue, own, nil), func(b bound) bool { return !b.onHolding() })
}

// dependsOnHosts reports whether a job may hold more of a resource than it names.
func dependsOnHosts(resource string) bool {
	return resource == "ncpus" || resource == "ngpus" || resource == "mem" || resource == "vmem"
}

// capAt keeps a job off the hosts on which it would hold more than so much of a resource.
func capAt(spec *job.Spec, resource string, most int64) {
	holding := &spec.Holding
	if earlier, capped := holding.Cap.Get(resource); !dependsOnHosts(resource) || capped && earlier.N <= most {
		return
	}
	holding.Cap = holding.Cap.With(resource, selectspec.Count(most))
	switch resource {
	case "ncpus":
		holding.Most.CPUs = min(holding.Most.CPUs, most)
	case "ngpus":
		holding.Most.GPUs = min(holding.Most.GPUs, most)
	default:
		holding.Most.Mem = min(holding.Most.Mem, most)
	}
}

// greatest returns what a maximum applies to: the job's total, or for what does not add up, such as ompthreads, its largest chunk.
func greatest(spec *job.Spec, resource string) int64 {
	most := spec.Counts(spec.Holding.Least, resource)
	for _, term := range spec.Select {
		most = max(most, term.Resources.N(resource))
	}
	return most
}

// smallest returns what a minimum applies to, and whether there is any: a job with no walltime may run for ever.
func (c *Config) smallest(spec *job.Spec, resource string) (least int64, counted bool) {
	if spec == nil {
		return 0, false
	}
	def, _ := c.Catalogue.Find(resource)
	switch {
	case resource == "walltime" && spec.Resources.Has("min_walltime"):
		return spec.Resources.N("min_walltime"), true
	case resource == "ngpus": // the GPUs of an exclusive host make no GPU job
		return spec.Resources.N("ngpus"), true
	case resource == "mem":
		least = spec.Counts(spec.Holding.Least, "mem")
		return least, least > 0
	case def.Consumable:
		return spec.Counts(spec.Holding.Least, resource), true
	case spec.Resources.Has(resource):
		return spec.Resources.N(resource), true
	}
	for _, term := range spec.Select {
		if value, named := term.Resources.Get(resource); named && (!counted || value.N < least) {
			least, counted = value.N, true
		}
	}
	return least, counted
}

func (b bound) refusal(spec *job.Spec, has int64, word string) error {
	const prefix = "Job violates queue and/or server resource limits: "
	value := amountLike(b.Value, has)
	if asked := spec.Resources.N(b.Name); dependsOnHosts(b.Name) && has > asked {
		return api.Errorf(api.OverLimit, prefix+"it would hold %s=%s, %s, and %s takes at %s %s", b.Name, value, whyMore(spec, b.Name), b.owner, word, b.Value)
	}
	return api.Errorf(api.OverLimit, prefix+"it asks for %s=%s, and %s takes at %s %s", b.Name, value, b.owner, word, b.Value)
}

// whyMore says why a job holds more of a resource than it names.
func whyMore(spec *job.Spec, resource string) string {
	switch {
	case spec.Place.Sharing == selectspec.ExclHost:
		return "since place=exclhost keeps whole hosts"
	case spec.Place.Sharing == selectspec.Excl:
		return "since place=excl keeps whole vnodes"
	case resource == "ncpus" && spec.Resources.N("ngpus") > 0:
		return "since cores follow GPUs unless a chunk names ncpus"
	case resource == "ncpus":
		return "since a job has a core on each host"
	case spec.Resources.Has("vmem"):
		return "since its vmem is held as memory"
	}
	return "since memory follows cores and GPUs unless a chunk names mem"
}

// amountLike returns a number as a value of the same type as another.
func amountLike(like selectspec.Value, n int64) selectspec.Value {
	if like.Type == selectspec.Bytes {
		return selectspec.SizeOf(n).Value()
	}
	return selectspec.Value{Type: like.Type, N: n}
}
