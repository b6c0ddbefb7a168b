package job

import (
	"iter"
	"slices"

	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

// Amount is some cores, GPUs and bytes of memory.
type Amount struct {
	CPUs int64 `cbor:"1,keyasint,omitempty"`
	GPUs int64 `cbor:"2,keyasint,omitempty"`
	Mem  int64 `cbor:"3,keyasint,omitempty"`
}

// Holding is what a job will keep from others. That may be more than it asked for, and depend on its hosts.
// It is zero in a job that version 0.1.0 accepted, which counts for what it asked.
type Holding struct {
	Least Amount `cbor:"1,keyasint,omitempty"` // on any hosts that it may use
	Most  Amount `cbor:"2,keyasint,omitempty"` // on those that were known and are within Cap
	// Cap keeps the job off hosts where it would pass a maximum, or what its budget has promised.
	Cap selectspec.Resources `cbor:"3,keyasint,omitempty"`
	// Prepaid says that its reservation is charged in its place.
	Prepaid bool `cbor:"4,keyasint,omitempty"`
	// Excepted says that a manager has altered or moved it, so that its queue's lists and maxima are not applied again.
	Excepted bool `cbor:"5,keyasint,omitempty"`
}

// Counts returns how much of a resource the job counts for while it holds an amount.
// Limits, maxima, budgets and reports all go by it.
func (s *Spec) Counts(held Amount, resource string) int64 {
	if resource == "walltime" {
		return s.LongestRun()
	}
	if held == (Amount{}) {
		return s.Resources.N(resource)
	}
	switch resource {
	case "ncpus":
		return held.CPUs
	case "ngpus":
		return held.GPUs
	case "mem":
		return held.Mem
	case "vmem":
		return max(held.Mem, s.Resources.N("vmem"))
	}
	return s.Resources.N(resource)
}

// Reservable reports whether a reservation can hold the job's part of a resource. A licence for the whole job it cannot.
func (s *Spec) Reservable(resource string) bool {
	switch resource {
	case "ncpus", "ngpus", "mem", "vmem", "nodect", "walltime":
		return true
	}
	return slices.ContainsFunc(s.Select, func(term selectspec.Term) bool { return term.Resources.Has(resource) })
}

// Prepaid reports whether the job's reservation is charged for a resource in its place.
func (s *Spec) Prepaid(resource string) bool { return s.Holding.Prepaid && s.Reservable(resource) }

// Amounts yields every resource that the job counts for while it holds an amount.
func (s *Spec) Amounts(held Amount) iter.Seq[selectspec.Resource] {
	derived := [...]selectspec.Resource{
		{Name: "ncpus", Value: selectspec.Value{Type: selectspec.Long}},
		{Name: "ngpus", Value: selectspec.Value{Type: selectspec.Long}},
		{Name: "mem", Value: selectspec.Value{Type: selectspec.Bytes}},
		{Name: "vmem", Value: selectspec.Value{Type: selectspec.Bytes}},
		{Name: "walltime", Value: selectspec.Value{Type: selectspec.Time}},
	}
	return func(yield func(selectspec.Resource) bool) {
		for _, resource := range derived {
			resource.Value.N = s.Counts(held, resource.Name)
			if resource.Value.N != 0 && !yield(resource) {
				return
			}
		}
		for _, resource := range s.Resources {
			other := resource.Value.Type.Numeric() && !selectspec.Resources(derived[:]).Has(resource.Name)
			if other && !yield(resource) {
				return
			}
		}
	}
}

// Held returns what the job's run holds, or before that the least that it will.
func (j *Job) Held() Amount {
	if j.Run != nil {
		return j.Run.Held
	}
	return j.Spec.Holding.Least
}

// Counts returns how much of a resource the job counts for now.
func (j *Job) Counts(resource string) int64 { return j.Spec.Counts(j.Held(), resource) }

// HeldResources returns an amount as resources_held shows it.
func (s *Spec) HeldResources(held Amount) selectspec.Resources {
	if held == (Amount{}) {
		return nil
	}
	resources := selectspec.Resources{
		{Name: "mem", Value: selectspec.Kilobytes(held.Mem).Value()},
		{Name: "ncpus", Value: selectspec.Count(held.CPUs)},
		{Name: "ngpus", Value: selectspec.Count(held.GPUs)},
	}
	if vmem := s.Counts(held, "vmem"); vmem > held.Mem {
		resources = resources.With("vmem", selectspec.Kilobytes(vmem).Value())
	}
	return resources
}

// HeldOn returns what the chunks of a placement that lie on a host keep from other jobs, one slice for each vnode
// that they have a part of. That is what they were given, or with excl their whole vnodes, or with exclhost all.
func (s *Spec) HeldOn(host *vnode.Host, placement vnode.Placement) []vnode.Slice {
	given := make([]vnode.Slice, len(host.Vnodes))
	touched := make([]bool, len(host.Vnodes))
	for _, chunk := range placement {
		for _, slice := range chunk.Slices {
			if chunk.Host != host.Name || slice.Vnode >= len(given) {
				continue
			}
			given[slice.Vnode].Vnode = slice.Vnode
			given[slice.Vnode].Add(slice)
			touched[slice.Vnode] = true
		}
	}
	var held []vnode.Slice
	for v := range host.Vnodes {
		switch {
		case s.Place.Sharing == selectspec.ExclHost, s.Place.Sharing == selectspec.Excl && touched[v]:
			held = append(held, host.Whole(v))
		case touched[v]:
			held = append(held, given[v])
		}
	}
	return held
}
