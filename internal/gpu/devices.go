package gpu

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/vnode"
)

// cardMajor is the major number that Linux has registered for NVIDIA's cards.
const cardMajor = 195

// Device is what one vnode holds: a card, or a MIG instance.
type Device struct {
	vnode.Attached
	Card     int      // its position in the inventory, which is also CUDA's index in PCI order
	Instance *int     // its GPU instance, under MIG
	Nodes    []uint64 // the character devices that its user must be able to open
}

// Devices returns the GPUs that jobs can be given, and the links between them. The file system is the host's root.
func (inv *Inventory) Devices(root fs.FS) ([]Device, [][]vnode.Link, error) {
	var devices []Device
	sys, _ := fs.Sub(root, "sys")
	for i, card := range inv.Cards {
		whole := Device{Card: i, Nodes: []uint64{cardNode(root, card.Minor)}}
		whole.GPU, whole.NUMA = vnode.GPU{UUID: card.UUID, Model: Model(card.Name), Mem: card.Mem}, vnode.ReadNUMA(sys, card.Address)
		if !card.MIG {
			devices = append(devices, whole)
		}
		for _, instance := range card.Instances {
			capabilities, err := capabilityNodes(root, card.Minor, instance)
			if err != nil {
				return nil, nil, err
			}
			part := whole
			part.GPU = vnode.GPU{UUID: instance.UUID, Model: whole.Model + "-" + profile(instance.Name), Mem: instance.Mem}
			part.Instance, part.Nodes = &instance.GPUInstance, slices.Concat(whole.Nodes, capabilities)
			devices = append(devices, part)
		}
	}
	links := make([][]vnode.Link, len(devices))
	for a, from := range devices {
		for _, to := range devices {
			links[a] = append(links[a], inv.Links[from.Card][to.Card])
		}
	}
	return devices, links, nil
}

func cardNode(root fs.FS, minor int) uint64 {
	if info, err := fs.Stat(root, "dev/nvidia"+strconv.Itoa(minor)); err == nil && info.Mode()&fs.ModeCharDevice != 0 {
		return info.Sys().(*syscall.Stat_t).Rdev
	}
	return unix.Mkdev(cardMajor, uint32(minor))
}

// AllNodes returns every node that belongs to some GPU, also to one that the driver could not list.
func AllNodes(root fs.FS, devices []Device) []uint64 {
	var nodes []uint64
	for _, device := range devices {
		nodes = append(nodes, device.Nodes...)
	}
	paths, _ := fs.Glob(root, "dev/nvidia[0-9]*")
	for _, path := range paths {
		if minor, err := strconv.Atoi(strings.TrimPrefix(path, "dev/nvidia")); err == nil {
			nodes = append(nodes, cardNode(root, minor))
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func capabilityNodes(root fs.FS, minor int, instance Instance) ([]uint64, error) {
	major, err := findNumber(root, "proc/devices", `(\d+) nvidia-caps`)
	if err != nil {
		return nil, err
	}
	var nodes []uint64
	gi := fmt.Sprintf("gpu%d/gi%d", minor, instance.GPUInstance)
	for _, capability := range []string{gi, fmt.Sprintf("%s/ci%d", gi, instance.ComputeInstance)} {
		number, err := findNumber(root, "proc/driver/nvidia-caps/mig-minors", capability+`/access (\d+)`)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, unix.Mkdev(major, number))
	}
	return nodes, nil
}

func findNumber(root fs.FS, path, line string) (uint32, error) {
	text, err := fs.ReadFile(root, path)
	if err != nil {
		return 0, fmt.Errorf("finding the device nodes of MIG instances: %w", err)
	}
	found := regexp.MustCompile(`(?m)^ *` + line + `$`).FindSubmatch(text)
	if found == nil {
		return 0, fmt.Errorf("finding the device nodes of MIG instances: /%s has no line like %q", path, line)
	}
	number, err := strconv.ParseUint(string(found[1]), 10, 32)
	return uint32(number), err
}

// Model shortens a product name to what users ask for: "NVIDIA A100-SXM4-40GB" is A100, and "Quadro RTX 8000" is RTX8000.
func Model(name string) string {
	var model string
	for _, word := range strings.FieldsFunc(name, func(r rune) bool { return r == ' ' || r == '-' }) {
		numbered := strings.ContainsAny(model, "0123456789")
		switch {
		case slices.Contains([]string{"NVIDIA", "Tesla", "GeForce", "Quadro"}, word):
		case !numbered || slices.Contains([]string{"Ti", "SUPER", "Ada"}, word):
			model += word
		default:
			return model
		}
	}
	return model
}

// profile returns the 1g.5gb of "NVIDIA A100-SXM4-40GB MIG 1g.5gb".
func profile(name string) string {
	if _, after, found := strings.Cut(name, "MIG "); found {
		return after
	}
	return "MIG"
}
