package mom

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/cgroup"
	"github.com/kerf-hpc/kerf/internal/fence"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/shepherd"
	"github.com/kerf-hpc/kerf/internal/spool"
)

// powers is what this process may do to jobs.
type powers struct {
	groups     cgroup.Group // beneath which it makes theirs
	namespaces bool
	processes  int64 // the most that the kernel can have
}

var abilities = sync.OnceValue(func() powers {
	allowed := make(chan bool)
	go func() {
		runtime.LockOSThread() // for good, so that the thread is discarded
		allowed <- os.Getuid() == 0 && unix.Unshare(unix.CLONE_NEWUTS) == nil
	}()
	kernel := func(name string) (n int64) {
		text, _ := os.ReadFile("/proc/sys/kernel/" + name)
		_, _ = fmt.Sscan(string(text), &n)
		return cmp.Or(n, 1<<15)
	}
	return powers{cgroup.Own().Writable(), <-allowed, min(kernel("pid_max"), kernel("threads-max"))}
})

// strict reports whether a job that cannot be confined must not run.
func (m *MOM) strict() bool { return !m.host.Emulated && os.Getuid() == 0 }

func missingControllers() string {
	var missing []string
	for _, controller := range []cgroup.Controller{cgroup.Freezer, cgroup.CPUSet, cgroup.Memory, cgroup.PIDs, cgroup.Devices} {
		if !abilities().groups.Has(controller) {
			missing = append(missing, string(controller))
		}
	}
	return strings.Join(missing, ", ")
}

var admitted sync.Once

// admitWeaknesses says, once for all the MOMs of a process, what jobs will go without.
func (m *MOM) admitWeaknesses() {
	admitted.Do(func() {
		switch missing := missingControllers(); {
		case m.strict() && missing != "":
			m.log.Error("no job can be confined, so none will run", "cause", "cannot make cgroups for "+missing)
		case os.Getuid() != 0 && !m.host.Emulated:
			m.options.Log.Warn("without root, GPUs are not fenced and processes not hidden; where cgroups are not delegated, cores are only an affinity and memory is only watched", "no_cgroup_for", missing)
		}
		var locked unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &locked)
		if unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: locked.Cur, Max: unix.RLIM_INFINITY}) != nil && !m.host.Emulated {
			m.options.Log.Warn("jobs cannot be given unlimited locked memory, which NCCL needs on InfiniBand; raise the daemon's limit (LimitMEMLOCK=infinity)", "bytes", locked.Max)
		}
	})
}

// groupPrefix tells this MOM's cgroups from those of every other host and cluster on the machine.
func (m *MOM) groupPrefix() string {
	cluster := sha256.Sum256([]byte(m.options.Dir))
	return fmt.Sprintf("%s%x.%s@", shepherd.GroupPrefix, cluster[:4], m.options.Name)
}

func (m *MOM) groupFor(id job.RunID) cgroup.Group {
	group := abilities().groups.Child(m.groupPrefix() + spool.Name(id))
	switch {
	case m.host.Emulated:
		return group.Only(cgroup.Freezer, cgroup.CPUTime, cgroup.Memory, cgroup.PIDs)
	case len(m.gpus.nodes) == 0:
		return group.Only(cgroup.Freezer, cgroup.CPUTime, cgroup.Memory, cgroup.PIDs, cgroup.CPUSet)
	}
	return group
}

// sweep removes this host's cgroups that no run owns. No run is starting when it is called.
func (m *MOM) sweep() {
	prefix, owned := m.groupPrefix(), map[string]bool{}
	for _, r := range m.liveRuns() {
		owned[prefix+spool.Name(r.ID)] = true
	}
	for _, name := range abilities().groups.Children() {
		if strings.HasPrefix(name, prefix) && !owned[name] {
			if err := abilities().groups.Child(name).Destroy(time.Second); err != nil {
				m.log.Error("cannot remove a leftover cgroup", "cause", err)
			}
		}
	}
}

func (l *launch) fenced() bool { return l.Group.Has(cgroup.Devices) }

func (l *launch) confine() error {
	err := l.makeGroup()
	if missing := missingControllers(); l.m.strict() && missing != "" {
		err = fmt.Errorf("the MOM may not make cgroups for %s; run it with Delegate=yes, or with /sys/fs/cgroup writable", missing)
	}
	switch {
	case err == nil:
		return nil
	case l.m.strict():
		return fmt.Errorf("cannot confine the job: %w", err)
	}
	l.m.log.Warn("a job runs without a cgroup", "job", l.ID, "cause", err)
	err = l.Group.Destroy(time.Second)
	l.m.mu.Lock()
	defer l.m.mu.Unlock()
	l.Group = cgroup.Group{}
	l.save()
	return err
}

func (l *launch) makeGroup() error {
	group := l.Group
	err := group.Create()
	if err == nil && group.Has(cgroup.PIDs) {
		err = group.LimitProcesses(cmp.Or(l.config.Confinement.MaxProcesses, l.processShare()))
	}
	if err == nil && group.Has(cgroup.Memory) && !l.m.host.Emulated {
		allowed := l.allowance()
		err = group.LimitMemory(allowed.memory, allowed.swap)
	}
	if err == nil && group.Has(cgroup.CPUSet) {
		err = group.LimitCPUs(l.m.cores.cpus(l.Cores))
	}
	if err == nil && l.fenced() {
		denied := slices.Clone(l.m.gpus.nodes)
		for _, v := range l.gpuVnodes() {
			denied = slices.DeleteFunc(denied, func(node uint64) bool { return slices.Contains(l.m.gpus.devices[v].Nodes, node) })
		}
		err = fence.Raise(group, denied)
	}
	return err
}

func (l *launch) arrangeView() error {
	if !l.m.strict() && !abilities().namespaces {
		return nil
	}
	settings, view := l.config.Confinement, &l.plan.View
	view.HideProcesses = !settings.ShowProcesses
	if settings.PrivateTmp {
		// The outer folder keeps other users out, and the owner from putting a link in place of the inner.
		outer, err := l.makeTemporary(".private")
		if err != nil {
			return err
		}
		view.Tmp, view.Keep = filepath.Join(outer, "tmp"), []string{l.m.options.Dir, l.m.bin, l.tmpDir}
		if err := errors.Join(os.Mkdir(view.Tmp, 0o700), os.Chmod(view.Tmp, os.ModeSticky|0o777)); err != nil {
			return err
		}
	}
	if !l.m.host.Emulated {
		return nil
	}
	hosts, err := os.ReadFile("/etc/hosts")
	if err != nil {
		return nil // a name that cannot resolve is worse than the machine's own
	}
	for _, host := range l.job.Run.Placement.Hosts() {
		// Each has its own address on loopback. Open MPI takes a name for 127.0.0.1 to be the first host.
		sum := sha256.Sum256([]byte(host))
		hosts = fmt.Appendf(hosts, "\n127.%d.%d.%d %s", 1+sum[0]%254, sum[1], sum[2], host)
	}
	view.Hostname, view.Hosts = l.m.host.Name, l.m.spool.Hosts(l.ID)
	return writeReadable(view.Hosts, string(hosts)+"\n")
}
