package vnode

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Hardware is what a machine offers to jobs.
type Hardware struct {
	Cores []Core
	Mem   int64 // bytes
	Swap  int64 // bytes
	GPUs  []Attached
	// Links[a][b] is what the driver knows of the path between two GPUs. It may be nil.
	Links [][]Link
}

// Core is a physical core.
type Core struct {
	CPUs         []int // its hardware threads, as the kernel numbers them
	Socket, NUMA int
}

// Attached is a GPU and the NUMA node that it hangs off, or -1 if the board does not say.
type Attached struct {
	GPU
	NUMA int
}

// ReadCores returns the cores that some CPUs belong to, by socket and NUMA node.
// A core has only those of its threads that are among the CPUs. The file system is /sys.
func ReadCores(sys fs.FS, cpus []int) ([]Core, error) {
	var cores []Core
	bySiblings := map[string]int{}
	for _, cpu := range cpus {
		dir := "devices/system/cpu/cpu" + strconv.Itoa(cpu)
		siblings, err := fs.ReadFile(sys, dir+"/topology/thread_siblings_list")
		if err != nil {
			return nil, fmt.Errorf("reading the topology of CPU %d: %w", cpu, err)
		}
		if i, seen := bySiblings[string(siblings)]; seen {
			cores[i].CPUs = append(cores[i].CPUs, cpu)
			continue
		}
		core := Core{CPUs: []int{cpu}, Socket: max(readNumber(sys, dir+"/topology/physical_package_id"), 0)}
		if nodes, _ := fs.Glob(sys, dir+"/node[0-9]*"); len(nodes) > 0 {
			core.NUMA, _ = strconv.Atoi(strings.TrimPrefix(path.Base(nodes[0]), "node"))
		}
		bySiblings[string(siblings)] = len(cores)
		cores = append(cores, core)
	}
	slices.SortStableFunc(cores, func(a, b Core) int { return cmp.Or(a.Socket-b.Socket, a.NUMA-b.NUMA) })
	return cores, nil
}

// ReadNUMA returns the NUMA node of a PCI device such as 0000:3b:00.0, or -1.
func ReadNUMA(sys fs.FS, address string) int {
	return readNumber(sys, "bus/pci/devices/"+address+"/numa_node")
}

// readNumber returns -1, as the kernel does, for what is not known.
func readNumber(sys fs.FS, name string) int {
	text, _ := fs.ReadFile(sys, name)
	n, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return -1
	}
	return n
}
