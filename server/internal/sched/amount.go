package sched

import (
	"math"
	"math/bits"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// amount is some of the three resources that belong to vnodes.
type amount struct{ gpus, cpus, mem int64 }

const unlimited = math.MaxInt64 / 4

var everything = amount{unlimited, unlimited, unlimited}

// dimension is one of an amount's resources.
type dimension uint8

const (
	gpus dimension = iota
	cpus
	mem
)

var dimensions = [...]dimension{gpus, cpus, mem}

func (d dimension) String() string { return [...]string{"ngpus", "ncpus", "mem"}[d] }

func (a *amount) of(d dimension) *int64 {
	switch d {
	case gpus:
		return &a.gpus
	case cpus:
		return &a.cpus
	}
	return &a.mem
}

func amountOf(resources selectspec.Resources) amount {
	return amount{resources.N("ngpus"), resources.N("ncpus"), resources.N("mem")}.atMost(everything)
}

// dimensionOf returns the dimension that a bound on a resource binds. No job holds more memory than its vmem counts.
func dimensionOf(resource string) (dimension, bool) {
	switch resource {
	case "ngpus":
		return gpus, true
	case "ncpus":
		return cpus, true
	case "mem", "vmem":
		return mem, true
	}
	return 0, false
}

// boundedBy returns the amount, cut down to a bound on a resource.
func (a amount) boundedBy(resource string, most int64) amount {
	if d, binds := dimensionOf(resource); binds {
		*a.of(d) = min(*a.of(d), most)
	}
	return a
}

func (a amount) exported() job.Amount { return job.Amount{CPUs: a.cpus, GPUs: a.gpus, Mem: a.mem} }

func (a amount) plus(b amount) amount { return amount{a.gpus + b.gpus, a.cpus + b.cpus, a.mem + b.mem} }
func (a amount) minus(b amount) amount {
	return amount{a.gpus - b.gpus, a.cpus - b.cpus, a.mem - b.mem}
}

func (a amount) times(n int64) amount {
	return amount{mulDiv(a.gpus, n, 1), mulDiv(a.cpus, n, 1), mulDiv(a.mem, n, 1)}
}

func (a amount) atMost(b amount) amount {
	return amount{min(a.gpus, b.gpus), min(a.cpus, b.cpus), min(a.mem, b.mem)}
}

func (a amount) atLeast(b amount) amount {
	return amount{max(a.gpus, b.gpus), max(a.cpus, b.cpus), max(a.mem, b.mem)}
}

func (a amount) covers(b amount) bool { return a.gpus >= b.gpus && a.cpus >= b.cpus && a.mem >= b.mem }

// holds returns how many of need fit in a.
func (a amount) holds(need amount) int64 {
	return min(quotient(a.gpus, need.gpus), quotient(a.cpus, need.cpus), quotient(a.mem, need.mem))
}

func quotient(have, need int64) int64 {
	switch {
	case need == 0:
		return selectspec.MaxChunks
	case have < need:
		return 0
	}
	return min(have/need, selectspec.MaxChunks)
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / max(b, 1) }

// mulDiv returns a×b/c for numbers that are not negative, and unlimited where that is more.
func mulDiv(a, b, c int64) int64 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high >= uint64(c) {
		return unlimited
	}
	if c != 1 {
		low, _ = bits.Div64(high, low, uint64(c))
	}
	return int64(min(low, unlimited))
}
