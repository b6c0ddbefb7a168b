package sched

import (
	"cmp"
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
)

// foreseeReturns keeps each suspended job's cores for it from when they are free, so that no filler delays it.
func (w *walk) foreseeReturns() {
	for _, r := range w.suspended {
		if back := w.returnTime(r); back != r.back {
			r.back = back
			w.rehold(w.now, r)
			w.displace(&r.holder)
			w.displace(&r.comeback)
		}
	}
}

func (w *walk) returnTime(r *run) int64 {
	back := w.now
	for _, f := range w.printsOf(r) {
		holds := slices.Clone(f.host.runs)
		for _, k := range f.host.plans {
			if k.by.pin != nil {
				holds = append(holds, k)
			}
		}
		slices.SortFunc(holds, func(a, b hold) int { return cmp.Compare(b.to, a.to) })
		for _, p := range f.parts {
			free := f.host.size[p.vnode].cpus
			for _, k := range holds {
				if free -= k.coresOn(p.vnode); free < p.cpus {
					back = max(back, k.to, w.now+1)
					break
				}
			}
		}
	}
	return back
}

// resume lets a suspended job go on once its cores are free. Only jobs of higher queues have had their turn before.
func (w *walk) resume(r *run) {
	defer job.Blame(r.id)
	if r.GaveWay && w.returnTime(r) == w.now {
		w.decide(Decision{Resume: &r.id})
		w.displace(&r.holder)
	}
}
