package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-hpc/kerf/internal/gpu"
)

// readAll reads the cards side by side, so that one which hangs does not hide the others.
func readAll(cards []*card) []gpu.Reading {
	for _, c := range cards {
		if c.pending == nil {
			pending := make(chan []gpu.Reading, 1)
			c.pending = pending
			go func() { pending <- c.read() }()
		}
	}
	patience, cancel := context.WithTimeout(context.Background(), gpu.CardLimit)
	defer cancel()
	var all []gpu.Reading
	for _, c := range cards {
		all = append(all, c.collect(patience)...)
	}
	return all
}

func (c *card) collect(patience context.Context) (readings []gpu.Reading) {
	select {
	case readings = <-c.pending:
	case <-patience.Done():
		if len(c.pending) == 0 {
			return []gpu.Reading{{UUID: c.UUID, Silent: true}}
		}
		readings = <-c.pending
	}
	c.pending = nil
	return readings
}

func (c *card) read() []gpu.Reading {
	reading, result := readMemory(c.UUID, c.device)
	switch result {
	case nvml.ERROR_GPU_IS_LOST, nvml.ERROR_GPU_NOT_FOUND, nvml.ERROR_RESET_REQUIRED, nvml.ERROR_UNKNOWN:
		reading.Fault = result.Error()
		return []gpu.Reading{reading}
	}
	reading.Fault = c.diagnose()
	if has("nvmlDeviceGetUtilizationRates") {
		if rates, result := c.device.GetUtilizationRates(); result == nvml.SUCCESS {
			reading.Percent = new(int64(rates.Gpu))
		}
	}
	if has("nvmlDeviceGetTotalEnergyConsumption") {
		if energy, result := c.device.GetTotalEnergyConsumption(); result == nvml.SUCCESS {
			reading.Energy = new(int64(energy))
		}
	}
	readings := []gpu.Reading{reading}
	for i, device := range c.instances {
		reading, _ := readMemory(c.Instances[i].UUID, device)
		readings = append(readings, reading)
	}
	return readings
}

// readMemory leaves out what the driver keeps for itself, where the driver tells the two apart.
func readMemory(uuid string, device nvml.Device) (gpu.Reading, nvml.Return) {
	if has("nvmlDeviceGetMemoryInfo_v2") {
		if memory, result := device.GetMemoryInfo_v2(); result == nvml.SUCCESS {
			return gpu.Reading{UUID: uuid, Mem: new(int64(memory.Used))}, result
		}
	}
	memory, result := device.GetMemoryInfo()
	if result != nvml.SUCCESS {
		return gpu.Reading{UUID: uuid}, result
	}
	return gpu.Reading{UUID: uuid, Mem: new(int64(memory.Used))}, result
}

// diagnose says why a card must not be used. A check that the card does not support finds nothing.
func (c *card) diagnose() string {
	if has("nvmlDeviceGetTotalEccErrors") {
		if count, result := c.device.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC); result == nvml.SUCCESS && count > 0 {
			return fmt.Sprintf("%d uncorrectable ECC errors; it needs a reset", count)
		}
	}
	if has("nvmlDeviceGetRemappedRows") {
		if _, _, _, failed, result := c.device.GetRemappedRows(); result == nvml.SUCCESS && failed {
			return "it could not remap a bad row of its memory"
		}
	}
	if !has("nvmlDeviceGetFieldValues") {
		return ""
	}
	verdict := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	if firstFailure(c.device.GetFieldValues(verdict), nvml.Return(verdict[0].NvmlReturn)) != nvml.SUCCESS {
		return ""
	}
	switch nvml.DeviceGpuRecoveryAction(binary.NativeEndian.Uint32(verdict[0].Value[:])) {
	case nvml.GPU_RECOVERY_ACTION_GPU_RESET, nvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET, nvml.GPU_RECOVERY_ACTION_DRAIN_P2P, nvml.GPU_RECOVERY_ACTION_BUS_RESET:
		return "the driver asks for a reset"
	case nvml.GPU_RECOVERY_ACTION_NODE_REBOOT, nvml.GPU_RECOVERY_ACTION_SYSTEM_REBOOT:
		return gpu.RebootFault
	}
	return ""
}

// subscribe returns nil where the driver gives no events.
func subscribe(cards []*card) nvml.EventSet {
	if len(cards) == 0 || !has("nvmlEventSetCreate") {
		return nil
	}
	events, result := nvml.EventSetCreate()
	if result != nvml.SUCCESS {
		return nil
	}
	for _, c := range cards {
		_ = c.device.RegisterEvents(nvml.EventTypeXidCriticalError, events) // such a card is still polled
	}
	return events
}

func relayXIDs(events nvml.EventSet, cards []*card) {
	const waitMillis = 5000
	for {
		event, result := events.Wait(waitMillis)
		if result != nvml.SUCCESS && result != nvml.ERROR_TIMEOUT {
			time.Sleep(time.Second) // a lost card fails every wait, and the readings name it
		}
		for _, c := range cards {
			// Handles are compared because a card that has just failed may not say its UUID.
			if result == nvml.SUCCESS && event.EventType == nvml.EventTypeXidCriticalError && event.Device == c.device {
				xid := gpu.XID{UUID: c.UUID, Number: int64(event.EventData)}
				if c.MIG && event.GpuInstanceId != math.MaxUint32 {
					xid.Instance = new(int(event.GpuInstanceId))
				}
				send(gpu.Message{XID: &xid})
			}
		}
	}
}
