package sched

import (
	"fmt"
	"strings"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

const (
	gb   = 1 << 30
	hour = 3600
	// dawn is when tests begin.
	dawn = 1_000_000
)

var catalogue = append(selectspec.Builtin(),
	selectspec.Definition{Name: "switch", PerChunk: true},
	selectspec.Definition{Name: "scratch", Type: selectspec.Long, PerChunk: true, Consumable: true},
	selectspec.Definition{Name: "licence", Type: selectspec.Long, Consumable: true},
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func policyOf(queues ...Queue) Policy {
	for i := range queues {
		queues[i].Started = true
	}
	return Policy{Enabled: true, Order: "fair", HalfLife: 168 * hour, AgeLimit: 48 * hour, Catalogue: catalogue, Queues: queues}
}

func hostOf(name string, cores, gpus int, model string) Host {
	shape := vnode.Shape{CPUs: cores, Sockets: min(2, cores), GPUs: gpus, Mem: int64(cores) * 4 * gb, GPUModel: model, GPUMem: 40 * gb}
	return Host{Host: must(vnode.Emulate(name, shape))}
}

// specOf takes a select, and after blanks a place and resources of the whole job: "2:ncpus=4 scatter walltime=60".
func specOf(user, request string) *job.Spec {
	words := strings.Fields(request)
	spec := &job.Spec{User: user, Group: "g" + user[:1], Select: must(selectspec.Parse(words[0], catalogue))}
	withCores := spec.Select.WithDefaults(selectspec.Resources{{Name: "ncpus", Value: selectspec.Count(1)}})
	spec.Resources = must(withCores.Totals(catalogue))
	for i, term := range spec.Select {
		if !term.FollowsGPUs() {
			spec.Select[i] = withCores[i]
		}
	}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		if def, err := catalogue.Find(name); err == nil {
			spec.Resources = spec.Resources.With(name, must(def.Type.Parse(value)))
		} else {
			spec.Place = must(selectspec.ParsePlace(word, catalogue))
		}
	}
	return spec
}

func single(seq uint64) job.ID { return job.ID{Seq: seq, Index: job.Single} }

func jobOf(seq uint64, now int64, queue string, spec *job.Spec) Job {
	return Job{ID: single(seq), Choices: []Choice{{queue, spec}}, Eligible: now}
}

func schedulerOf(p Policy, hosts ...Host) *Scheduler {
	s := New()
	s.Configure(dawn, p)
	for _, h := range hosts {
		s.SetHost(dawn, h)
	}
	return s
}

func settle(pass func(int64) Plan, now int64) (all Plan) {
	for plan := pass(now); len(plan) > 0; plan = pass(now) {
		all = append(all, plan...)
	}
	return all
}

// describePlacement gives each chunk as its host and vnodes: "a[0,1]+b[0]".
func describePlacement(placement vnode.Placement) string {
	chunks := make([]string, len(placement))
	for i, chunk := range placement {
		var vnodes []string
		for _, slice := range chunk.Slices {
			vnodes = append(vnodes, fmt.Sprint(slice.Vnode))
		}
		chunks[i] = chunk.Host + "[" + strings.Join(vnodes, ",") + "]"
	}
	return strings.Join(chunks, "+")
}

func describePlan(plan Plan) string {
	var lines []string
	for _, d := range plan {
		switch {
		case d.Start != nil:
			lines = append(lines, fmt.Sprintf("start %s (%d, %d s) %v", d.Start.Job, d.Start.Choice, d.Start.Walltime, d.Start.Placement))
		case d.Preempt != nil:
			lines = append(lines, fmt.Sprintf("%s %s for %s", d.Preempt.Mode, d.Preempt.Job, d.Preempt.For))
		case d.Resume != nil:
			lines = append(lines, "resume "+d.Resume.String())
		default:
			lines = append(lines, fmt.Sprint("relocate ", *d.Relocate))
		}
	}
	return strings.Join(lines, "\n")
}
