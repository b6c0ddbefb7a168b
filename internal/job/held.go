package job

import (
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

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
			sum := &given[slice.Vnode]
			sum.Vnode = slice.Vnode
			sum.CPUs += slice.CPUs
			sum.GPUs += slice.GPUs
			sum.Mem += slice.Mem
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
