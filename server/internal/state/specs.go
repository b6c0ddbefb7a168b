package state

import (
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/sched"
)

const mostCachedSpecs, mostCachedBytes = 4096, 16 << 20

// specCache lets equal jobs share one Spec and one list of choices. To forget one costs only memory.
type specCache struct {
	byContent map[string]*job.Spec
	kept      map[*job.Spec]bool // the values of byContent, which need no encoding to be found
	bytes     int                // of byContent
	choices   map[sched.Choice][]sched.Choice
}

func (c *specCache) share(spec *job.Spec) *job.Spec {
	if c.kept[spec] {
		return spec
	}
	content := wire.Encode(spec)
	if shared := c.byContent[string(content)]; shared != nil {
		return shared
	}
	if c.byContent == nil || len(c.byContent) == mostCachedSpecs || c.bytes > mostCachedBytes {
		*c = specCache{byContent: map[string]*job.Spec{}, kept: map[*job.Spec]bool{}}
	}
	c.bytes += len(content)
	c.byContent[string(content)], c.kept[spec] = spec, true
	return spec
}

func (c *specCache) choicesOf(j *job.Job) []sched.Choice {
	first := sched.Choice{Queue: j.Queue, Spec: j.Spec}
	if choices := c.choices[first]; choices != nil {
		return choices
	}
	choices := []sched.Choice{first}
	for i, other := range j.Spec.Others {
		choices = append(choices, sched.Choice{Queue: j.Spec.Queues[i+1], Spec: other})
	}
	if c.choices == nil || len(c.choices) == mostCachedSpecs {
		c.choices = map[sched.Choice][]sched.Choice{}
	}
	c.choices[first] = choices
	return choices
}

// choose moves a job to one of its other queues. It keeps the rest, in case it is requeued.
func (s *State) choose(j *job.Job, choice int) {
	chosen, left := *j.Spec.Others[choice-1], *j.Spec
	left.Queues, left.Others = nil, nil
	chosen.Queues, chosen.Others = slices.Clone(j.Spec.Queues), slices.Clone(j.Spec.Others)
	chosen.Queues[0], chosen.Queues[choice] = chosen.Queues[choice], chosen.Queues[0]
	chosen.Others[choice-1] = &left
	j.Queue, j.Spec = chosen.Queues[0], s.specs.share(&chosen)
}
