package mom

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/cgroup"
	"github.com/kerf-hpc/kerf/internal/gpu"
	"github.com/kerf-hpc/kerf/vnode"
)

// survey finds what the host has, within the cores and memory that the daemon itself is held to.
func (m *MOM) survey() error {
	if m.options.Emulated != nil {
		m.host = *m.options.Emulated
		return nil
	}
	cores, err := vnode.ReadCores(os.DirFS("/sys"), allowedCPUs())
	if err != nil {
		return err
	}
	memory, swap := installedMemory()
	memory = min(memory, cgroup.Own().MemoryLimit())
	hardware := vnode.Hardware{Cores: cores, Mem: usableMemory(memory), Swap: m.usableSwap(memory, swap)}
	if hardware.Links, err = m.findGPUs(); err != nil {
		m.gpus.broken = fmt.Sprintf("cannot list its GPUs: %v; mend that and restart the MOM", err)
		m.log.Error(m.gpus.broken)
	}
	for _, device := range m.gpus.devices {
		hardware.GPUs = append(hardware.GPUs, device.Attached)
	}
	if len(hardware.GPUs) == 0 {
		m.gpus.closeProbe()
	}
	host, carved, err := vnode.Carve(m.options.Name, hardware)
	m.host, m.cores = host, newCorePool(carved)
	return err
}

func allowedCPUs() []int {
	var set unix.CPUSet
	_ = unix.SchedGetaffinity(os.Getpid(), &set) // Carve refuses a host without cores
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// installedMemory is a variable because tests may not give their machine swap.
var installedMemory = func() (memory, swap int64) {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // Carve refuses a host without memory
	return int64(info.Totalram) * int64(info.Unit), int64(info.Totalswap) * int64(info.Unit)
}

func wholeMegabytes(size int64) int64 { return size &^ (1<<20 - 1) }

// usableMemory leaves some for the system, so that jobs within their limits cannot starve it.
func usableMemory(total int64) int64 { return wholeMegabytes(total - min(total/32, 4<<30)) }

// usableSwap is none unless each job can be held to its part. Only a cgroup such as a job gets can tell.
func (m *MOM) usableSwap(memory, swap int64) int64 {
	if swap == 0 {
		return 0
	}
	trial := abilities().groups.Child(m.groupPrefix()+"trial").Only(cgroup.Freezer, cgroup.Memory)
	defer trial.Destroy(time.Second) //nolint:errcheck // sweep tries again
	if trial.Create() == nil && trial.LimitsSwap() {
		return wholeMegabytes(min(swap, trial.SwapLimit(memory)))
	}
	if m.strict() {
		m.log.Warn("the kernel does not account for swap, so none is offered and a job's cannot be bounded; boot with swapaccount=1, or run swapoff -a")
	}
	return 0
}

// driverFiles is where the driver describes its device nodes. Tests have no driver, and bring their own.
var driverFiles = os.DirFS("/")

func (m *MOM) probeProgram() string { return filepath.Join(m.bin, "kerf-nvml") }

func (m *MOM) findGPUs() (links [][]vnode.Link, err error) {
	root, known := driverFiles, &m.memory.Inventory
	defer func() { m.gpus.nodes = gpu.AllNodes(root, m.gpus.devices) }()
	m.gpus.probe, err = gpu.Start(m.ctx, m.probeProgram())
	switch {
	case err == nil:
		found := m.gpus.probe.Inventory
		for _, problem := range found.Problems {
			m.log.Error("a GPU cannot be used", "cause", problem)
		}
		if !onlyShrank(*known, found) {
			*known = found
			m.remember()
		}
	case errors.Is(err, fs.ErrNotExist) && len(gpu.AllNodes(root, nil)) == 0:
		return nil, nil // a host without GPUs needs no probe
	case len(known.Cards) == 0:
		return nil, err
	}
	m.gpus.cards, m.gpus.requests = known.Cards, make(chan gpuRequest, 64)
	m.gpus.devices, links, err = known.Devices(root)
	return links, err
}

// onlyShrank reports whether the cards that are found are all known, and cut up as they were.
func onlyShrank(known, found gpu.Inventory) bool {
	return !slices.ContainsFunc(found.Cards, func(card gpu.Card) bool {
		return !slices.ContainsFunc(known.Cards, func(old gpu.Card) bool {
			return old.UUID == card.UUID && old.Minor == card.Minor && old.MIG == card.MIG && slices.Equal(old.Instances, card.Instances)
		})
	})
}
