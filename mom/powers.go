package mom

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/cgroup"
)

// powers is what this process may do to jobs.
type powers struct {
	groups     cgroup.Group // beneath which it makes theirs
	namespaces bool
	ipcLimits  map[string]string // those that the site has changed, by file
	processes  int64             // the most that the kernel can have
}

var abilities = sync.OnceValue(func() powers {
	found := powers{groups: cgroup.Own().Writable(), processes: min(kernelLimit("pid_max"), kernelLimit("threads-max"))}
	var trial sync.WaitGroup
	trial.Go(func() {
		runtime.LockOSThread() // for good, so that the thread is discarded
		found.namespaces, found.ipcLimits = tryNamespaces()
	})
	trial.Wait()
	return found
})

func kernelLimit(name string) (n int64) {
	text, _ := os.ReadFile("/proc/sys/kernel/" + name)
	_, _ = fmt.Sscan(string(text), &n)
	return cmp.Or(n, 1<<15)
}

// tryNamespaces moves the calling thread into new ones. Those begin with the kernel's limits on IPC, not the site's.
func tryNamespaces() (allowed bool, changed map[string]string) {
	changed = readIPCLimits()
	if os.Getuid() != 0 || unix.Unshare(unix.CLONE_NEWUTS|unix.CLONE_NEWIPC) != nil {
		return false, nil
	}
	defaults := readIPCLimits()
	maps.DeleteFunc(changed, func(path, value string) bool { return value == defaults[path] })
	return true, changed
}

func readIPCLimits() map[string]string {
	limits := map[string]string{}
	for _, pattern := range []string{"kernel/shm*", "kernel/msg*", "kernel/sem", "fs/mqueue/*"} {
		paths, _ := filepath.Glob("/proc/sys/" + pattern)
		for _, path := range paths {
			value, _ := os.ReadFile(path)
			limits[path] = string(value)
		}
	}
	return limits
}
