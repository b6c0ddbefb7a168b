package sched

import (
	"cmp"
	"slices"

	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

// take cuts n of a term's chunks from a room that has the capacity for them.
func (t *trial) take(r *room, chunk *term, n int64) []vnode.Chunk {
	if t.class.place.Arrangement == selectspec.VScatter {
		return t.takeApart(r, chunk, n)
	}
	return t.takeTogether(r, chunk, n)
}

// takeApart cuts up to n chunks, no two of which share a vnode.
func (t *trial) takeApart(r *room, chunk *term, n int64) (chunks []vnode.Chunk) {
	for range n {
		total, vnodes := available(r, chunk)
		need := t.need(chunk, r.host)
		if total == (amount{}) || !total.covers(need.plus(firstCore(r, need))) || t.class.whole() && vnodes < t.vnodesFor(chunk, r.host) {
			break
		}
		chunks = append(chunks, t.takeTogether(r, chunk, 1)...)
		for _, slice := range chunks[len(chunks)-1].Slices {
			r.free[slice.Vnode] = amount{}
		}
	}
	return chunks
}

// takeTogether chooses the GPUs of all n chunks as one set. Each chunk is served from its own vnodes
// before any reaches into another's.
func (t *trial) takeTogether(r *room, chunk *term, n int64) []vnode.Chunk {
	h, need, own := r.host, t.need(chunk, r.host), chunk.each.gpus
	if t.class.whole() {
		own = t.vnodesFor(chunk, h)
	}
	k := knife{room: r, mask: chunk.domain.usable[h]}
	chosen := t.chooseVnodes(&k, need, own, n)
	chunks, owed := make([]vnode.Chunk, n), make([]amount, n)
	for i := range chunks {
		chunks[i], owed[i] = vnode.Chunk{Host: h.Name, Term: chunk.positions[0]}, need
		if i == 0 {
			owed[i] = need.plus(firstCore(r, need))
		}
		for j, v := range chosen[int64(i)*own:][:own] {
			left := own - int64(j)
			share := amount{1, ceilDiv(owed[i].cpus, left), ceilDiv(owed[i].mem, left)}
			if t.class.whole() {
				share = everything
			}
			owed[i] = owed[i].minus(k.cut(&chunks[i], v, share)).atLeast(amount{})
		}
	}
	for i := range chunks {
		k.spill(&chunks[i], owed[i])
	}
	taken := need.times(n).plus(firstCore(r, need))
	r.quota, r.shared, r.used = r.quota.minus(taken), r.shared.minus(taken), r.used+n
	for i, each := range chunk.custom {
		r.custom[i] -= each * n
	}
	return chunks
}

// knife cuts slices from one room.
type knife struct {
	*room
	mask  []amount
	order []int
}

func (k *knife) left(v int) amount { return usable(k.room, k.mask, v) }

// cut adds to a chunk up to so much of a vnode, and returns how much that was.
func (k *knife) cut(chunk *vnode.Chunk, v int, most amount) amount {
	got := k.left(v).atMost(most).atLeast(amount{})
	if got == (amount{}) {
		return got
	}
	k.free[v] = k.free[v].minus(got)
	i := slices.IndexFunc(chunk.Slices, func(slice vnode.Slice) bool { return slice.Vnode == v })
	if i < 0 {
		i, chunk.Slices = len(chunk.Slices), append(chunk.Slices, vnode.Slice{Vnode: v})
	}
	slice := &chunk.Slices[i]
	slice.GPUs, slice.CPUs, slice.Mem = slice.GPUs+int(got.gpus), slice.CPUs+int(got.cpus), slice.Mem+got.mem
	return got
}

// spill finds the cores and memory that a chunk is still owed: first memory beside its cores, then any that is spare,
// and a free GPU's reserve last.
func (k *knife) spill(chunk *vnode.Chunk, owed amount) {
	if owed.gpus = 0; owed != (amount{}) {
		k.sortDonors(chunk, owed)
		for round := range 3 {
			for _, v := range k.order {
				most := owed
				if round < 2 && k.free[v].gpus > 0 {
					most = most.atMost(k.left(v).minus(k.host.reserve)).atLeast(amount{})
				}
				if cores := min(most.cpus, k.left(v).cpus); round == 0 && cores < owed.cpus {
					most.mem = min(most.mem, mulDiv(owed.mem, cores, owed.cpus)&^1023)
				}
				owed = owed.minus(k.cut(chunk, v, most))
			}
		}
	}
}

// sortDonors orders the vnodes: the chunk's own, its socket's, those whose GPU is taken, those that suffice alone,
// then the fullest.
func (k *knife) sortDonors(chunk *vnode.Chunk, owed amount) {
	k.order = k.order[:0]
	for v := range k.free {
		k.order = append(k.order, v)
	}
	nodes := k.host.Vnodes
	distance := func(v int) (d int64) {
		if !slices.ContainsFunc(chunk.Slices, func(slice vnode.Slice) bool { return slice.Vnode == v }) {
			d += 8
		}
		if len(chunk.Slices) > 0 && nodes[v].Socket != nodes[chunk.Slices[0].Vnode].Socket {
			d += 4
		}
		if !k.left(v).covers(owed) {
			d++
		}
		return d + 2*max(k.free[v].gpus, 0)
	}
	slices.SortStableFunc(k.order, func(a, b int) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), cmp.Compare(k.free[a].cpus, k.free[b].cpus))
	})
}
