package shepherd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/cgroup"
)

// command is a process to start inside the job.
type command struct {
	path     string
	args     []string
	env      []string
	dir      string
	stdio    [3]*os.File
	terminal bool
}

// onSpareThread runs f on a thread that is discarded afterwards, with whatever f did to it.
// Much of what a child inherits belongs to the thread that forks it, so a job
// needs no second program between the shepherd and its shell.
func onSpareThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- f()
	}()
	return <-done
}

// asUser runs f with the rights of the job's owner and no others. The thread's real user
// stays root, so that the owner cannot signal it.
func (s *shepherd) asUser(f func() error) error { return s.plan.User.do(f) }

func (user User) do(f func() error) error {
	if !changesUser() {
		return f()
	}
	return onSpareThread(func() error {
		const same = ^uintptr(0)
		groups := make([]int, len(user.GIDs))
		for i, gid := range user.GIDs {
			groups[i] = int(gid)
		}
		if err := unix.Setgroups(groups); err != nil {
			return fmt.Errorf("taking the groups of %s: %w", user.Name, err)
		}
		// The wrappers of these two calls would change every thread.
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESGID, same, uintptr(user.GID), same); errno != 0 {
			return fmt.Errorf("taking the group of %s: %w", user.Name, errno)
		}
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, same, uintptr(user.UID), same); errno != 0 {
			return fmt.Errorf("becoming %s: %w", user.Name, errno)
		}
		return f()
	})
}

func changesUser() bool { return os.Getuid() == 0 }

// spawn starts a process inside the job. The caller holds the lock, so that the job
// is neither frozen nor killed while a thread of the shepherd is in its cgroup.
func (s *shepherd) spawn(c command, exited func(syscall.WaitStatus)) (pid int, err error) {
	attributes := &syscall.ProcAttr{
		Dir: c.dir, Env: c.env,
		Files: []uintptr{c.stdio[0].Fd(), c.stdio[1].Fd(), c.stdio[2].Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: c.terminal},
	}
	if user := s.plan.User; changesUser() {
		attributes.Sys.Credential = &syscall.Credential{Uid: user.UID, Gid: user.GID, Groups: user.GIDs}
	}
	path, args := s.limited(c.path, c.args)
	err = onSpareThread(func() error {
		folder, err := s.plan.Group.Enter()
		if err != nil {
			return err
		}
		if folder >= 0 {
			defer unix.Close(folder)
			attributes.Sys.UseCgroupFD, attributes.Sys.CgroupFD = true, folder
		}
		if len(s.want.CPUs) > 0 && !s.plan.Group.Has(cgroup.CPUSet) {
			if err := pin(0, s.want.CPUs); err != nil {
				return fmt.Errorf("taking its cores: %w", err)
			}
		}
		// This fails only in a daemon that is nicer still, and may not become less so.
		_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), s.plan.Limits.Nice)
		if pid, err = syscall.ForkExec(path, args, attributes); err != nil {
			return fmt.Errorf("cannot run %s in %s: %w", c.path, c.dir, err)
		}
		return nil
	})
	if err == nil {
		s.children[pid] = exited
		nudge(s.forked)
	}
	return pid, err
}

// limitStage is the argument with which the shepherd's program sets limits and becomes another.
// Limits belong to a whole process, and the shepherd itself could not live with these.
const limitStage = "--limit"

func (s *shepherd) limited(path string, args []string) (string, []string) {
	var limits []string
	for resource, limit := range s.plan.Limits.EachProcess {
		limits = append(limits, fmt.Sprint(resource, " ", limit))
	}
	if limits == nil {
		return path, args
	}
	return "/proc/self/exe", append([]string{"kerf-shepherd", limitStage, strings.Join(limits, " "), path}, args...)
}

func execLimited(args []string) error {
	if len(args) < 3 {
		return errors.New("only a shepherd uses " + limitStage)
	}
	env := os.Environ()
	for pair := range slices.Chunk(integers(args[0]), 2) {
		setLimit(pair[0], uint64(pair[len(pair)-1]))
	}
	return fmt.Errorf("cannot run %s: %w", args[1], syscall.Exec(args[1], args[2:], env))
}

// setLimit comes as near to a limit as the process may.
func setLimit(resource int, limit uint64) {
	var present syscall.Rlimit
	if syscall.Setrlimit(resource, &syscall.Rlimit{Cur: limit, Max: limit}) != nil && syscall.Getrlimit(resource, &present) == nil {
		_ = syscall.Setrlimit(resource, &syscall.Rlimit{Cur: present.Max, Max: present.Max})
	}
}

// shedInheritance keeps the daemon's own limits and privileges from the job.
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
}

// closeInherited keeps from the job what the daemon's own parent left open, perhaps with root's rights.
func closeInherited() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > listenerFD && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}

// lookPath finds a program as a shell with that environment would. It runs as the user.
func lookPath(name, dir string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, folder := range filepath.SplitList(Lookup(env, "PATH")) {
		if !filepath.IsAbs(folder) {
			folder = filepath.Join(dir, folder)
		}
		path := filepath.Join(folder, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s: command not found", strconv.Quote(name))
}
