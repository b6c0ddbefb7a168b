package cgroup

import (
	"math"
	"path/filepath"
	"strconv"
	"strings"
)

func (g Group) swapFile() string {
	if g.V2 {
		return "memory.swap.max"
	}
	return "memory.memsw.limit_in_bytes" // of memory and swap together
}

// LimitsSwap reports whether the kernel can bound the swap of a group, which must exist and not be the root.
func (g Group) LimitsSwap() bool { return g.Has(Memory) && read(g.Dirs[Memory], g.swapFile()) != "" }

// SwapLimit returns how much swap the group can use while it has this much memory in use, or math.MaxInt64.
func (g Group) SwapLimit(memory int64) int64 {
	swappiness := read("/proc/sys/vm", "swappiness")
	if !g.V2 {
		swappiness = read(g.Dirs[Memory], "memory.swappiness")
	}
	if swappiness == "0" { // a group at its limit is then killed, and not swapped out
		return 0
	}
	limit := g.tightest(g.swapFile())
	if g.V2 {
		return limit
	}
	return max(limit-memory, 0)
}

// tightest returns the least number that a file of the memory controller has, in the group or above it.
func (g Group) tightest(file string) int64 {
	limit := int64(math.MaxInt64)
	for dir := g.Dirs[Memory]; strings.HasPrefix(dir, mountPoint); dir = filepath.Dir(dir) {
		n, err := strconv.ParseInt(read(dir, file), 10, 64)
		if err == nil { // it is neither absent nor "max"
			limit = min(limit, n)
		}
	}
	return limit
}
