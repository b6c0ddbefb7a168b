package mom

import (
	"slices"

	"github.com/kerf-hpc/kerf/vnode"
)

// corePool knows which cores are in use. The server counts cores, and the MOM picks them.
// It is empty on an emulated host.
type corePool struct {
	cores   []vnode.Core
	users   []int
	ofVnode [][]int // positions in cores, nearest first
}

func newCorePool(carved [][]vnode.Core) corePool {
	pool := corePool{ofVnode: make([][]int, len(carved))}
	for v, cores := range carved {
		for _, core := range cores {
			pool.ofVnode[v] = append(pool.ofVnode[v], len(pool.cores))
			pool.cores, pool.users = append(pool.cores, core), append(pool.users, 0)
		}
	}
	return pool
}

// take claims the least used cores of each vnode, and among equals those that the job had before.
// Cores are shared only where an administrator has given a vnode more ncpus than it has.
func (p *corePool) take(parts []vnode.Slice, former []int) []int {
	wanted := make([]int, len(p.ofVnode))
	for _, part := range parts {
		if part.Vnode < len(wanted) {
			wanted[part.Vnode] += part.CPUs
		}
	}
	cost := func(core int) int {
		if slices.Contains(former, core) {
			return 2*p.users[core] - 1
		}
		return 2 * p.users[core]
	}
	var taken []int
	for v, count := range wanted {
		if count > 0 {
			best := slices.SortedStableFunc(slices.Values(p.ofVnode[v]), func(a, b int) int { return cost(a) - cost(b) })
			taken = append(taken, best[:min(count, len(best))]...)
		}
	}
	p.claim(taken)
	return taken
}

func (p *corePool) claim(cores []int)   { p.count(cores, 1) }
func (p *corePool) release(cores []int) { p.count(cores, -1) }

func (p *corePool) count(cores []int, change int) {
	for _, core := range cores {
		if core < len(p.users) { // a MOM can be restarted on fewer
			p.users[core] += change
		}
	}
}

// cpus returns the hardware threads of some cores. A job with ncpus=0 has none of its own, and runs on any.
func (p *corePool) cpus(cores []int) []int {
	var cpus []int
	for i, core := range p.cores {
		if len(cores) == 0 || slices.Contains(cores, i) {
			cpus = append(cpus, core.CPUs...)
		}
	}
	slices.Sort(cpus)
	return cpus
}
