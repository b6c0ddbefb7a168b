package shepherd

import (
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// shedInheritance keeps the daemon's own limits, privileges and signals from the job.
func (s *shepherd) shedInheritance() {
	const manyFiles, usualStack = 1 << 20, 8 << 20
	for _, resource := range []int{unix.RLIMIT_CPU, unix.RLIMIT_FSIZE, unix.RLIMIT_DATA, unix.RLIMIT_AS, unix.RLIMIT_NPROC} {
		setLimit(resource, unix.RLIM_INFINITY)
	}
	orElse := func(limit int64, otherwise uint64) uint64 {
		if limit > 0 {
			return uint64(limit)
		}
		return otherwise
	}
	setLimit(unix.RLIMIT_MEMLOCK, orElse(s.plan.Limits.LockedMemory, unix.RLIM_INFINITY))
	setLimit(unix.RLIMIT_NOFILE, orElse(s.plan.Limits.OpenFiles, manyFiles))
	for resource, soft := range map[int]uint64{unix.RLIMIT_STACK: usualStack, unix.RLIMIT_CORE: 0} {
		var present syscall.Rlimit
		if syscall.Setrlimit(resource, &syscall.Rlimit{Cur: soft, Max: unix.RLIM_INFINITY}) != nil && syscall.Getrlimit(resource, &present) == nil {
			_ = syscall.Setrlimit(resource, &syscall.Rlimit{Cur: min(soft, present.Max), Max: present.Max})
		}
	}
	if fd, err := unix.Open("/proc/self/oom_score_adj", unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
		var sign [1]byte
		if _, _ = unix.Read(fd, sign[:]); sign[0] == '-' {
			_, _ = unix.Write(fd, []byte("0"))
		}
		unix.Close(fd)
	}
	unix.Umask(s.plan.Umask)
	// A shell ignores these in what it runs for $(...), and os/signal cannot tell.
	for _, stop := range []syscall.Signal{unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU} {
		const maskSize = 8
		var byDefault [4]uint64
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(stop), uintptr(unsafe.Pointer(&byDefault)), 0, maskSize, 0, 0)
	}
}

// sealInherited keeps from the job the shepherd's socket, and what the daemon's own parent left open.
func sealInherited() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > unix.Stderr {
			unix.CloseOnExec(fd)
		}
	}
}

// endings are the signals that must not end a shepherd before its job.
var endings = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGTERM}

// ignoreEndings is enough for a shepherd that starts no further process. Catching a signal takes two threads.
func ignoreEndings() { signal.Ignore(endings...) }

// catchIgnoredEndings comes before a fork: a child would go on ignoring them, but does not catch them.
func catchIgnoredEndings() {
	for _, ending := range endings {
		if signal.Ignored(ending) {
			signal.Notify(make(chan os.Signal, 1), ending)
		}
	}
}
