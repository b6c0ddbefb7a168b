package sched

import (
	"fmt"

	"github.com/kerf-hpc/kerf/vnode"
)

// CheckReserve refuses a reserve for each GPU that a host does not have.
func CheckReserve(hardware vnode.Host, reserve Reserve) error {
	size := vnode.SizeOf(hardware.Vnodes)
	has, each := amount{int64(size.GPUs), int64(size.CPUs), size.Mem}, amount{cpus: reserve.CPUs, mem: reserve.Mem}
	for _, d := range []dimension{cpus, mem} {
		if total := mulDiv(*each.of(d), has.gpus, 1); total > *has.of(d) {
			return fmt.Errorf("reserve_per_gpu.%s of %s for each of %s's %d GPUs is %s, and it has %s; the most is %s",
				d, d.show(*each.of(d)), hardware.Name, has.gpus, d.show(total), d.show(*has.of(d)), d.show(*has.of(d)/has.gpus))
		}
	}
	return nil
}

// CheckOwners refuses queues that own more hosts than they have between them. tiedTo has every host, with its queue or "".
func CheckOwners(owners []Queue, tiedTo map[string]string) error {
	s := New()
	s.Configure(0, Policy{Queues: owners})
	for name, queue := range tiedTo {
		h := &host{Host: Host{Host: vnode.Host{Name: name}, Queue: queue}, number: int32(len(s.hosts))}
		s.hosts = append(s.hosts, h)
		s.name(h)
	}
	s.formPools()
	return s.checkOwners()
}
