package vnode

import (
	"crypto/sha256"
	"fmt"
)

// Shape describes a host that is not there.
type Shape struct {
	CPUs, Sockets, GPUs int   // Sockets of 0 means 1
	Mem, GPUMem         int64 // bytes
	GPUModel            string
}

// The largest host that can be emulated.
const (
	maxCPUs = 1 << 16
	maxGPUs = 256
)

// Emulate carves a made-up host. Its GPUs' UUIDs depend only on the name and their position.
func Emulate(name string, shape Shape) (Host, error) {
	sockets := max(shape.Sockets, 1)
	switch {
	case shape.CPUs < 1 || shape.CPUs > maxCPUs:
		return Host{}, fmt.Errorf("host %s: ncpus is %d, and must be 1 to %d", name, shape.CPUs, maxCPUs)
	case shape.GPUs < 0 || shape.GPUs > maxGPUs:
		return Host{}, fmt.Errorf("host %s: gpus is %d, and must be 0 to %d", name, shape.GPUs, maxGPUs)
	case shape.Sockets < 0 || sockets > shape.CPUs:
		return Host{}, fmt.Errorf("host %s: sockets is %d, and must be 1 to its %d cores", name, shape.Sockets, shape.CPUs)
	case shape.GPUs > shape.CPUs:
		return Host{}, fmt.Errorf("host %s: each of its %d GPUs needs a core, and ncpus is %d", name, shape.GPUs, shape.CPUs)
	case shape.Mem < 1:
		return Host{}, fmt.Errorf("host %s has no memory: give it mem, such as \"64gb\"", name)
	}
	host := Host{Name: name, Emulated: true, Vnodes: divide(name, shape.CPUs, shape.Mem, shape.GPUs)}
	for i := range shape.GPUs {
		id := sha256.Sum256([]byte(host.Vnodes[i].Name))
		uuid := fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16])
		host.Vnodes[i].GPU = &GPU{UUID: uuid, Model: shape.GPUModel, Mem: shape.GPUMem}
		host.Vnodes[i].Socket = i * sockets / shape.GPUs
	}
	host.link(func(int, int) Link { return AcrossSockets })
	return host, nil
}

// divide shares cores and memory among a host's vnodes. The first ones get the odd cores.
func divide(host string, cores int, mem int64, gpus int) []Vnode {
	if gpus == 0 {
		return []Vnode{{Name: host, CPUs: cores, Mem: mem}}
	}
	vnodes := make([]Vnode, gpus)
	for i := range vnodes {
		vnodes[i] = Vnode{Name: fmt.Sprintf("%s[%d]", host, i), CPUs: cores / gpus, Mem: mem / int64(gpus) &^ 1023}
		if i < cores%gpus {
			vnodes[i].CPUs++
		}
	}
	return vnodes
}

// link fills in Links from what is known of the GPUs, and from their sockets.
func (h *Host) link(known func(a, b int) Link) {
	if h.Vnodes[0].GPU == nil {
		return
	}
	h.Links = make([][]Link, len(h.Vnodes))
	for a := range h.Links {
		h.Links[a] = make([]Link, len(h.Vnodes))
		for b := range h.Links[a] {
			h.Links[a][b] = known(a, b)
			if h.Vnodes[a].Socket == h.Vnodes[b].Socket {
				h.Links[a][b] = max(h.Links[a][b], SameSocket)
			}
		}
	}
}
