package vnode

import (
	"fmt"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// board has two threads to a core, numbered as Linux does: all first threads, then all second ones.
func board(sockets, nodesPerSocket, coresPerNode int) (sys fstest.MapFS, cpus []int) {
	sys = fstest.MapFS{}
	cores := sockets * nodesPerSocket * coresPerNode
	for cpu := range 2 * cores {
		core := cpu % cores
		dir, node := fmt.Sprint("devices/system/cpu/cpu", cpu), core/coresPerNode
		sys[dir+"/topology/thread_siblings_list"] = &fstest.MapFile{Data: fmt.Appendf(nil, "%d,%d\n", core, core+cores)}
		sys[dir+"/topology/physical_package_id"] = &fstest.MapFile{Data: fmt.Appendln(nil, node/nodesPerSocket)}
		sys[fmt.Sprint(dir, "/node", node)] = &fstest.MapFile{}
		cpus = append(cpus, cpu)
	}
	return sys, cpus
}

func carve(t interface{ Fatal(...any) }, sys fstest.MapFS, cpus, gpuNodes []int) (Host, [][]Core) {
	cores, err := ReadCores(sys, cpus)
	if err != nil {
		t.Fatal(err)
	}
	hardware := Hardware{Cores: cores, Mem: 1 << 40}
	for _, node := range gpuNodes {
		hardware.GPUs = append(hardware.GPUs, Attached{NUMA: node})
	}
	host, carved, err := Carve("h", hardware)
	if err != nil {
		t.Fatal(err)
	}
	return host, carved
}

func TestCarve(t *testing.T) {
	for name, c := range map[string]struct {
		sockets, nodes, cores int
		cpus, gpus            []int
		want                  []string // each vnode's socket, and the threads of its cores
	}{
		"no GPU":              {1, 1, 2, nil, nil, []string{"0: [0 2] [1 3]"}},
		"crossed sockets":     {2, 1, 2, nil, []int{1, 0}, []string{"1: [2 6] [3 7]", "0: [0 4] [1 5]"}},
		"pairs off odd nodes": {2, 2, 2, nil, []int{1, 1, 3, 3}, []string{"0: [2 10] [0 8]", "0: [3 11] [1 9]", "1: [6 14] [4 12]", "1: [7 15] [5 13]"}},
		"all on one socket":   {2, 1, 2, nil, []int{1, 1}, []string{"1: [2 6] [0 4]", "1: [3 7] [1 5]"}},
		"uneven":              {1, 1, 3, nil, []int{0, 0}, []string{"0: [0 3] [1 4]", "0: [2 5]"}},
		"unknown locality":    {2, 1, 2, nil, []int{-1, -1}, []string{"0: [0 4] [1 5]", "1: [2 6] [3 7]"}},
		"a confined daemon":   {2, 1, 2, []int{1, 2, 6}, []int{0, 1}, []string{"0: [1]", "1: [2 6]"}},
		"more GPUs":           {1, 1, 1, nil, []int{0, 0}, []string{"0: [0 1]", "0:"}},
	} {
		t.Run(name, func(t *testing.T) {
			sys, cpus := board(c.sockets, c.nodes, c.cores)
			if c.cpus != nil {
				cpus = c.cpus
			}
			host, carved := carve(t, sys, cpus, c.gpus)
			var got []string
			for i, v := range host.Vnodes {
				text := fmt.Sprint(v.Socket, ":")
				for _, core := range carved[i] {
					text += fmt.Sprint(" ", core.CPUs)
				}
				got = append(got, text)
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestEveryCPUBelongsToOneVnode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sys, cpus := board(rapid.IntRange(1, 2).Draw(t, "sockets"), rapid.IntRange(1, 3).Draw(t, "nodes"), rapid.IntRange(1, 4).Draw(t, "cores"))
		cpus = rapid.SliceOfNDistinct(rapid.SampledFrom(cpus), 1, -1, rapid.ID).Draw(t, "cpus")
		host, carved := carve(t, sys, cpus, rapid.SliceOfN(rapid.IntRange(-1, 6), 0, 9).Draw(t, "gpus"))
		var dealt []int
		for i, v := range host.Vnodes {
			if v.CPUs != len(carved[i]) || host.Vnodes[0].CPUs-v.CPUs > 1 {
				t.Fatalf("vnode %d of %+v has the cores %v", i, host.Vnodes, carved[i])
			}
			for _, core := range carved[i] {
				dealt = append(dealt, core.CPUs...)
			}
		}
		if diff := cmp.Diff(slices.Sorted(slices.Values(cpus)), slices.Sorted(slices.Values(dealt))); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestLinksFollowTheBoard(t *testing.T) {
	sys, cpus := board(2, 2, 1)
	host, _ := carve(t, sys, cpus, []int{0, 0, 1, 2})
	if diff := cmp.Diff([]Link{SameNUMA, SameSocket, AcrossSockets}, host.Links[0][1:]); diff != "" {
		t.Error(diff)
	}
}
