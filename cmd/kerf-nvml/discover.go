package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-hpc/kerf/internal/gpu"
	"github.com/kerf-hpc/kerf/vnode"
)

type card struct {
	gpu.Card
	device    nvml.Device
	instances []nvml.Device
	pending   chan []gpu.Reading // of a reading that has not come back
}

func discover() (inventory gpu.Inventory, cards []*card) {
	count, result := 0, nvml.Init()
	if result == nvml.SUCCESS {
		count, result = nvml.DeviceGetCount()
	}
	if !slices.Contains([]nvml.Return{nvml.SUCCESS, nvml.ERROR_LIBRARY_NOT_FOUND, nvml.ERROR_DRIVER_NOT_LOADED}, result) {
		return gpu.Inventory{Error: "NVML: " + result.Error()}, nil
	}
	for index := range count {
		if c, result := describe(index); result == nvml.SUCCESS {
			cards = append(cards, c)
		} else {
			inventory.Problems = append(inventory.Problems, fmt.Sprintf("GPU %d: %v", index, result))
		}
	}
	slices.SortStableFunc(cards, func(a, b *card) int { return strings.Compare(a.Address, b.Address) })
	for _, from := range cards {
		links := make([]vnode.Link, len(cards))
		for i, to := range cards {
			links[i] = linkBetween(from, to)
		}
		inventory.Cards, inventory.Links = append(inventory.Cards, from.Card), append(inventory.Links, links)
	}
	return inventory, cards
}

// firstFailure returns SUCCESS if there is none.
func firstFailure(results ...nvml.Return) nvml.Return {
	if i := slices.IndexFunc(results, func(r nvml.Return) bool { return r != nvml.SUCCESS }); i >= 0 {
		return results[i]
	}
	return nvml.SUCCESS
}

func describe(index int) (*card, nvml.Return) {
	device, result := nvml.DeviceGetHandleByIndex(index)
	if result != nvml.SUCCESS {
		return nil, result
	}
	uuid, uuidResult := device.GetUUID()
	minor, minorResult := device.GetMinorNumber()
	// A card is usable without these. One that shares the host's memory has none of its own to report.
	name, _ := device.GetName()
	memory, _ := device.GetMemoryInfo()
	pci, _ := device.GetPciInfo()
	c := &card{device: device, Card: gpu.Card{
		UUID: uuid, Name: name, Mem: int64(memory.Total), Minor: minor, Address: fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device),
	}}
	return c, firstFailure(uuidResult, minorResult, c.findInstances())
}

func (c *card) findInstances() nvml.Return {
	if !has("nvmlDeviceGetMigMode") {
		return nvml.SUCCESS
	}
	if mode, _, result := c.device.GetMigMode(); result != nvml.SUCCESS || mode != nvml.DEVICE_MIG_ENABLE {
		return nvml.SUCCESS
	}
	c.MIG = true
	slots, result := c.device.GetMaxMigDeviceCount()
	for slot := 0; slot < slots && result == nvml.SUCCESS; slot++ {
		device, found := c.device.GetMigDeviceHandleByIndex(slot)
		if found == nvml.ERROR_NOT_FOUND {
			continue
		} else if found != nvml.SUCCESS {
			return found
		}
		uuid, uuidResult := device.GetUUID()
		gi, giResult := device.GetGpuInstanceId()
		ci, ciResult := device.GetComputeInstanceId()
		name, _ := device.GetName()
		memory, _ := device.GetMemoryInfo()
		c.instances = append(c.instances, device)
		c.Instances = append(c.Instances, gpu.Instance{UUID: uuid, Name: name, Mem: int64(memory.Total), GPUInstance: gi, ComputeInstance: ci})
		result = firstFailure(uuidResult, giResult, ciResult)
	}
	return result
}

// linkBetween leaves sockets and NUMA nodes to sysfs.
func linkBetween(a, b *card) vnode.Link {
	if a == b {
		return vnode.NVLink
	}
	if has("nvmlDeviceGetP2PStatus") {
		if status, result := a.device.GetP2PStatus(b.device, nvml.P2P_CAPS_INDEX_NVLINK); result == nvml.SUCCESS && status == nvml.P2P_STATUS_OK {
			return vnode.NVLink
		}
	}
	if has("nvmlDeviceGetTopologyCommonAncestor") {
		switch level, result := a.device.GetTopologyCommonAncestor(b.device); {
		case result != nvml.SUCCESS:
		case level <= nvml.TOPOLOGY_MULTIPLE:
			return vnode.SamePCIeSwitch
		case level <= nvml.TOPOLOGY_NODE:
			return vnode.SameNUMA
		}
	}
	return vnode.AcrossSockets
}
