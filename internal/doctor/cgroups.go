package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/cgroup"
)

func (h *host) checkCgroups(_ context.Context, r *report) {
	if reason := h.noJobsBecause(); reason != "" {
		r.ok("not checked: %s", reason)
		return
	}
	groups := cgroup.Of(cmp.Or(h.pid, os.Getpid())).Writable()
	// Before a daemon runs, the question is what a unit could be given, and not what this shell has.
	offered := strings.Fields(readText(h.Root, "sys/fs/cgroup/cgroup.controllers"))
	var missing, unoffered []string
	for _, controller := range []cgroup.Controller{cgroup.Freezer, cgroup.CPUSet, cgroup.Memory, cgroup.PIDs, cgroup.Devices} {
		if groups.Has(controller) {
			continue
		}
		missing = append(missing, string(controller))
		if !groups.V2 || !slices.Contains(offered, string(controller)) {
			unoffered = append(unoffered, string(controller))
		}
	}
	switch lacking := strings.Join(missing, ", "); {
	case missing != nil && h.owner != 0:
		r.warn("without root there are none for "+lacking+", so jobs are not held to what they asked for",
			`run the daemon as root, or for cores and memory under "systemd-run --user --scope -p Delegate=yes"`)
	case unoffered != nil:
		r.fail("cannot make cgroups for "+strings.Join(unoffered, ", ")+", so no job will run",
			"mount /sys/fs/cgroup writable, and remove cgroup_disable from the kernel's command line")
	case missing != nil && (h.pid != 0 || !h.underSystemd()):
		r.fail("the daemon's cgroup is not given "+lacking+", so no job will run", "start it with kerf-mom.service, or in a unit with Delegate=yes")
	case groups.V2:
		r.ok("version 2 confines cores, memory, processes and devices")
	default:
		r.ok("version 1 confines cores, memory, processes and devices")
	}
	var locked unix.Rlimit
	if h.pid != 0 && h.owner != 0 && unix.Prlimit(h.pid, unix.RLIMIT_MEMLOCK, nil, &locked) == nil && locked.Max != unix.RLIM_INFINITY {
		r.warn(fmt.Sprintf("jobs may lock only %d KiB, too little for NCCL on InfiniBand", locked.Max>>10), "raise memlock in /etc/security/limits.conf")
	}
}
