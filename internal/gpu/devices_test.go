package gpu

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/vnode"
)

func TestModel(t *testing.T) {
	for name, want := range map[string]string{
		"NVIDIA A100-SXM4-40GB": "A100", "NVIDIA A100 80GB PCIe": "A100", "NVIDIA H100 80GB HBM3": "H100", "Tesla V100-PCIE-32GB": "V100",
		"Tesla T4": "T4", "NVIDIA L40S": "L40S", "NVIDIA GH200 480GB": "GH200", "NVIDIA RTX A6000": "RTXA6000", "Quadro RTX 8000": "RTX8000",
		"NVIDIA GeForce RTX 2080 Ti": "RTX2080Ti", "NVIDIA RTX 6000 Ada Generation": "RTX6000Ada", "NVIDIA TITAN V": "TITANV",
	} {
		if got := Model(name); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestMIGInstancesReplaceTheirCard(t *testing.T) {
	root := fstest.MapFS{
		"dev/nvidia7":                                {},
		"proc/devices":                               {Data: []byte("195 nvidia\n236 nvidia-caps-imex-channels\n237 nvidia-caps\n")},
		"proc/driver/nvidia-caps/mig-minors":         {Data: []byte("gpu1/gi1/access 147\ngpu1/gi1/ci0/access 148\ngpu1/gi13/access 255\ngpu1/gi13/ci0/access 256\n")},
		"sys/bus/pci/devices/0000:a0:00.0/numa_node": {Data: []byte("3\n")},
	}
	inventory := Inventory{
		Cards: []Card{
			{UUID: "GPU-a", Name: "NVIDIA A100", Minor: 1, Address: "0000:a0:00.0", MIG: true, Instances: []Instance{
				{UUID: "MIG-a", Name: "NVIDIA A100 MIG 3g.20gb", Mem: 20, GPUInstance: 1},
				{UUID: "MIG-b", Name: "NVIDIA A100 MIG 1g.5gb", Mem: 5, GPUInstance: 13},
			}},
			{UUID: "GPU-b", Name: "NVIDIA A100", Mem: 40},
		},
		Links: [][]vnode.Link{{4, 3}, {3, 4}},
	}
	devices, links, err := inventory.Devices(root)
	node := unix.Mkdev
	want := []Device{
		{vnode.Attached{GPU: vnode.GPU{UUID: "MIG-a", Model: "A100-3g.20gb", Mem: 20}, NUMA: 3}, 0, new(1), []uint64{node(195, 1), node(237, 147), node(237, 148)}},
		{vnode.Attached{GPU: vnode.GPU{UUID: "MIG-b", Model: "A100-1g.5gb", Mem: 5}, NUMA: 3}, 0, new(13), []uint64{node(195, 1), node(237, 255), node(237, 256)}},
		{vnode.Attached{GPU: vnode.GPU{UUID: "GPU-b", Model: "A100", Mem: 40}, NUMA: -1}, 1, nil, []uint64{node(195, 0)}},
	}
	if diff := cmp.Diff(want, devices) + cmp.Diff([][]vnode.Link{{4, 4, 3}, {4, 4, 3}, {3, 3, 4}}, links); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if diff := cmp.Diff([]uint64{node(195, 0), node(195, 7)}, AllNodes(root, devices[2:])); diff != "" {
		t.Error(diff)
	}
	delete(root, "proc/driver/nvidia-caps/mig-minors")
	if _, _, err := inventory.Devices(root); err == nil || !strings.Contains(err.Error(), "mig-minors") {
		t.Errorf("instances that cannot be fenced gave %v", err)
	}
}
