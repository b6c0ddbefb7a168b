package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/gpu"
)

const (
	nvidia       = "0x10de" // as a PCI vendor
	displayClass = "0x03"   // GPUs, and not NVLink's switches
	mendDriver   = `make "nvidia-smi" work: install or reload NVIDIA's driver and its libnvidia-ml.so.1; then restart the MOM`
)

func (h *host) checkDriver(ctx context.Context, r *report) {
	if reason := h.noJobsBecause(); reason != "" {
		r.ok("not checked: %s", reason)
		return
	}
	onBus := cardsOnBus(h.Root)
	probe, err := gpu.Start(ctx, filepath.Join(h.Programs, "kerf-nvml"))
	if err != nil {
		if _, missing := errors.AsType[*fs.PathError](err); !missing {
			r.fail("cannot list the GPUs: "+err.Error(), mendDriver)
		} else if onBus != nil {
			r.fail(err.Error(), `install Kerf again, or copy all of bin/ with "cp -a"`)
		}
		r.otherwise("this host has no NVIDIA GPU")
		return
	}
	defer probe.Close()
	found := probe.Inventory
	for _, problem := range found.Problems {
		r.fail(problem, `see "dmesg | grep NVRM"; reset the card or reboot`)
	}
	unseen := slices.DeleteFunc(onBus, func(address string) bool {
		return slices.ContainsFunc(found.Cards, func(card gpu.Card) bool { return card.Address == address })
	})
	if len(unseen) > 0 {
		r.fail("the driver does not show the GPUs at "+strings.Join(unseen, ", "), mendDriver)
	}
	if len(found.Cards) == 0 {
		r.otherwise("this host has no NVIDIA GPU")
		return
	}
	if _, _, err := found.Devices(h.Root); err != nil {
		r.fail("cannot fence the GPUs: "+err.Error(), mendDriver)
	}
	checkHealth(ctx, r, probe)
	r.otherwise("%d GPUs, all healthy: %s", len(found.Cards), found.Cards[0].Name)
}

func checkHealth(ctx context.Context, r *report, probe *gpu.Probe) {
	readings, err := probe.Read(ctx)
	if err != nil {
		r.fail(err.Error(), "reboot the host")
	}
	for _, reading := range readings {
		if reading.Silent {
			r.fail("the driver does not answer about "+reading.UUID, "reboot the host")
		} else if reading.Fault != "" {
			r.fail(reading.UUID+": "+reading.Fault, fmt.Sprintf(`once it is idle, run "nvidia-smi --gpu-reset -i %s", or reboot`, reading.UUID))
		}
	}
}

// cardsOnBus returns the PCI addresses of NVIDIA's GPUs, which show without a driver. Those kept for virtual machines are left out.
func cardsOnBus(root fs.FS) []string {
	var addresses []string
	devices, _ := fs.Glob(root, "sys/bus/pci/devices/*")
	for _, device := range devices {
		driver, _ := fs.ReadLink(root, device+"/driver")
		if readText(root, device+"/vendor") == nvidia && strings.HasPrefix(readText(root, device+"/class"), displayClass) && path.Base(driver) != "vfio-pci" {
			addresses = append(addresses, path.Base(device))
		}
	}
	return addresses
}
