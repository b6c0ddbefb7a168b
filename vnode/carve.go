package vnode

import (
	"fmt"
	"slices"
)

// Carve cuts a machine into vnodes, and returns the cores of each. A vnode takes cores from its GPU's
// NUMA node, then from that socket, then from anywhere. With more GPUs than cores, the last get none.
func Carve(name string, hardware Hardware) (Host, [][]Core, error) {
	if len(hardware.Cores) == 0 || hardware.Mem < 1 {
		return Host{}, nil, fmt.Errorf("host %s has %d cores and %d bytes of memory", name, len(hardware.Cores), hardware.Mem)
	}
	gpus := hardware.GPUs
	host := Host{Name: name, Vnodes: divide(name, len(hardware.Cores), hardware.Mem, len(gpus)), Swap: hardware.Swap}
	if len(gpus) == 0 {
		return host, [][]Core{hardware.Cores}, nil
	}
	sockets := make([]int, len(gpus))
	for i, gpu := range gpus {
		sockets[i] = -1
		if near := slices.IndexFunc(hardware.Cores, func(c Core) bool { return c.NUMA == gpu.NUMA }); near >= 0 {
			sockets[i] = hardware.Cores[near].Socket
		}
	}
	d := dealer{vnodes: host.Vnodes, free: slices.Clone(hardware.Cores), dealt: make([][]Core, len(gpus))}
	d.deal(func(c Core) int { return c.NUMA }, func(v int) int { return gpus[v].NUMA })
	d.deal(func(c Core) int { return c.Socket }, func(v int) int { return sockets[v] })
	d.deal(func(Core) int { return 0 }, func(int) int { return 0 })
	for i, gpu := range gpus {
		if sockets[i] < 0 && len(d.dealt[i]) > 0 {
			sockets[i] = d.dealt[i][0].Socket
		}
		host.Vnodes[i].GPU, host.Vnodes[i].Socket = &gpu.GPU, max(sockets[i], 0)
	}
	host.link(func(a, b int) (link Link) {
		if gpus[a].NUMA >= 0 && gpus[a].NUMA == gpus[b].NUMA {
			link = SameNUMA
		}
		if hardware.Links != nil {
			link = max(link, hardware.Links[a][b])
		}
		return link
	})
	return host, d.dealt, nil
}

type dealer struct {
	vnodes []Vnode
	free   []Core
	dealt  [][]Core
}

// deal shares the free cores of each place evenly among the vnodes of that place that still lack some.
// A vnode gets neighbouring cores, which are the likeliest to share a cache.
func (d *dealer) deal(placeOfCore func(Core) int, placeOfVnode func(int) int) {
	pools := map[int][]Core{}
	for _, core := range d.free {
		pools[placeOfCore(core)] = append(pools[placeOfCore(core)], core)
	}
	shares, promised := make([]int, len(d.vnodes)), map[int]int{}
	for more := true; more; {
		more = false
		for v, vnode := range d.vnodes {
			if place := placeOfVnode(v); len(d.dealt[v])+shares[v] < vnode.CPUs && promised[place] < len(pools[place]) {
				shares[v]++
				promised[place]++
				more = true
			}
		}
	}
	for v, share := range shares {
		place := placeOfVnode(v)
		d.dealt[v], pools[place] = append(d.dealt[v], pools[place][:share]...), pools[place][share:]
	}
	d.free = slices.DeleteFunc(d.free, func(core Core) bool {
		place := placeOfCore(core)
		promised[place]--
		return promised[place] >= 0
	})
}
