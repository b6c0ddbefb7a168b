package sched

import (
	"cmp"
	"slices"
)

// chooseVnodes returns the vnodes whose GPUs n chunks get, own of them for each.
func (t *trial) chooseVnodes(k *knife, need amount, own, n int64) []int {
	if own == 0 {
		return nil
	}
	h := k.host
	var open []int
	flaws := make([]int64, len(k.free))
	for v := range k.free {
		left := k.left(v)
		if t.class.whole() && left != h.size[v] || !t.class.whole() && left.gpus == 0 {
			continue
		}
		open = append(open, v)
		if !left.times(own).covers(need) {
			flaws[v] += 2 // its cores or memory would be far away
		}
		if t.from > t.now && h.free[v].gpus > 0 {
			flaws[v]++ // a booking should leave alone what is idle now
		}
	}
	return h.bestLinked(open, int(own*n), flaws)
}

// closeness weighs the path between two vnodes' GPUs so that one better link outweighs a few worse ones.
func (h *host) closeness(a, b int) int64 {
	var weight int64
	if a < len(h.Links) && b < len(h.Links[a]) {
		weight = 2 << (2 * h.Links[a][b])
	}
	if h.Vnodes[a].Socket == h.Vnodes[b].Socket {
		weight++
	}
	return weight
}

// linkedSet is a choice of vnodes, with what it is judged by.
type linkedSet struct {
	vnodes []int
	within int64 // the links among them
	flaws  int64
	cut    int64 // their links to the open vnodes that are left: a small cut leaves larger groups whole
	gpuMem int64
}

func (a *linkedSet) better(b *linkedSet) bool {
	return cmp.Or(cmp.Compare(b.within, a.within), cmp.Compare(a.flaws, b.flaws), cmp.Compare(a.gpuMem, b.gpuMem), cmp.Compare(a.cut, b.cut)) < 0
}

// bestLinked picks n of the open vnodes. It grows a set from each, always by the nearest, and keeps the best.
func (h *host) bestLinked(open []int, n int, flaws []int64) []int {
	if n == len(open) {
		return open
	}
	var best, set linkedSet
	pull := make([]int64, len(open)) // of the set on each open vnode; negative for its members
	for seed := range open {
		set = linkedSet{vnodes: set.vnodes[:0]}
		clear(pull)
		for next := seed; len(set.vnodes) < n; {
			v := open[next]
			set.vnodes, set.within, set.flaws = append(set.vnodes, v), set.within+pull[next], set.flaws+flaws[v]
			if gpu := h.Vnodes[v].GPU; gpu != nil {
				set.gpuMem += gpu.Mem
			}
			pull[next], next, set.cut = -1, -1, 0
			for i, other := range open {
				if pull[i] < 0 {
					continue
				}
				pull[i] += h.closeness(v, other)
				set.cut += pull[i]
				if next < 0 || pull[i] > pull[next] || pull[i] == pull[next] && flaws[other] < flaws[open[next]] {
					next = i
				}
			}
		}
		if seed == 0 || set.better(&best) {
			best, set = set, best
		}
	}
	slices.Sort(best.vnodes)
	return best.vnodes
}
