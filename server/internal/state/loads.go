package state

import (
	"slices"
	"strconv"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

// load is what jobs and reservations keep of one vnode.
type load struct {
	vnode.Slice
	jobs         []string             // JOB/CORE for each core in use, of the jobs that the caller may see
	custom       selectspec.Resources // the site's own consumables, on a chunk's first vnode
	exclusive    bool
	reservations []string // those that have begun
}

func (s *State) loads(now int64, caller Caller, h *Host) []load {
	loads := make([]load, len(h.Hardware.Vnodes))
	reserved := s.addReserved(now, h, loads)
	cores := make([]int, len(loads)) // that are listed so far
	for _, j := range s.RunsOn(h.Hardware.Name) {
		for _, slice := range j.Spec.HeldOn(&h.Hardware, j.Run.Placement) {
			load := &loads[slice.Vnode]
			if j.Run.Paused {
				slice.CPUs = 0 // it keeps its memory and GPUs
			}
			if !reserved[j.Queue] {
				load.Add(slice)
			}
			load.exclusive = load.exclusive || j.Spec.Place.Sharing >= selectspec.Excl
			if s.config.Shows(caller, j.Spec) {
				load.list(j.ID.On(s.name), cores[slice.Vnode], slice.CPUs)
			}
			cores[slice.Vnode] += slice.CPUs
		}
		if !reserved[j.Queue] {
			s.addCustom(h, j.Spec, j.Run.Placement, loads)
		}
	}
	for i := range loads {
		// Maintenance, and a job that qrun has started, may lie on what something else holds.
		whole, load := h.Hardware.Whole(i), &loads[i]
		load.CPUs, load.GPUs, load.Mem = min(load.CPUs, whole.CPUs), min(load.GPUs, whole.GPUs), min(load.Mem, whole.Mem)
	}
	return loads
}

// addReserved adds what reservations hold of a host now, and returns their queues.
func (s *State) addReserved(now int64, h *Host, loads []load) map[string]bool {
	queues := map[string]bool{}
	for _, r := range s.config.Reservations {
		onHost := func(chunk vnode.Chunk) bool { return chunk.Host == h.Hardware.Name }
		if now < r.Start || now >= r.End || !slices.ContainsFunc(r.Placement, onHost) {
			continue
		}
		queues[r.ID] = true
		for _, slice := range r.Spec.HeldOn(&h.Hardware, r.Placement) {
			load := &loads[slice.Vnode]
			load.Add(slice)
			load.reservations = append(load.reservations, r.ID+"."+s.name)
		}
		s.addCustom(h, r.Spec, r.Placement, loads)
	}
	return queues
}

func (s *State) addCustom(h *Host, spec *job.Spec, placement vnode.Placement, loads []load) {
	for _, chunk := range placement {
		if chunk.Host != h.Hardware.Name || len(chunk.Slices) == 0 || chunk.Slices[0].Vnode >= len(loads) {
			continue
		}
		first := &loads[chunk.Slices[0].Vnode]
		for _, resource := range spec.Select[chunk.Term].Resources {
			if def := s.config.Resources[resource.Name]; def != nil && def.Consumable {
				first.custom = plus(first.custom, resource)
			}
		}
	}
}

func (l *load) list(id string, firstCore, cores int) {
	for core := range max(cores, 1) {
		l.jobs = append(l.jobs, id+"/"+strconv.Itoa(firstCore+core))
	}
}
