package shepherd

import (
	"os"
	"os/signal"
	"slices"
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
	heedIgnoredSignals()
}

// heedIgnoredSignals undoes what shells and posix_spawn leave ignored in their children, which os/signal cannot tell.
func heedIgnoredSignals() {
	const lastSignal, ignored = 64, 1
	for number := syscall.Signal(1); number <= lastSignal; number++ {
		var present sigaction
		if exchangeAction(number, nil, &present); present.handler == ignored && !slices.Contains(endings, os.Signal(number)) {
			exchangeAction(number, &sigaction{}, nil)
		}
	}
}

// sigaction is the kernel's. Its zero value asks for the signal's default.
type sigaction struct{ handler, flags, restorer, mask uintptr }

func exchangeAction(number syscall.Signal, next, present *sigaction) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number), uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(present)), unsafe.Sizeof(next.mask), 0, 0)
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
