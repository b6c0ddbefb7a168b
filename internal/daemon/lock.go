package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// The signals by which commands steer a daemon. The kernel decides who may send them.
const (
	// Down stops a daemon, and ends its jobs.
	Down = syscall.SIGUSR1
	// Reopen makes a daemon close its store and open it again.
	Reopen = syscall.SIGUSR2
)

// The lock is not on the pid file, which any user can read, and so could lock.
func lockPath(dir string) string { return filepath.Join(dir, "kerf.lock") }
func pidPath(dir string) string  { return filepath.Join(dir, "kerf.pid") }

// lock makes this process the folder's only daemon. It is a POSIX lock, which no child inherits.
func lock(dir string) (unlock func(), err error) {
	file, err := os.OpenFile(lockPath(dir), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, unusable(dir, err)
	}
	take := func() bool {
		err = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
		return !errors.Is(err, unix.EAGAIN)
	}
	switch {
	case !within(2*time.Second, take): // a daemon that was just killed needs a moment to let go
		pid, _ := Running(dir)
		err = fmt.Errorf(`a daemon already runs in %s, as process %d: choose another folder with --dir, or stop it: SIGTERM leaves its jobs running, and "kerf down" ends them`, dir, pid)
	case err != nil:
		err = unusable(dir, err)
	default:
		awaitPredecessor(dir)
		err = writePid(dir)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return func() {
		os.Remove(pidPath(dir))
		file.Close()
	}, nil
}

// awaitPredecessor lets a killed daemon finish dying. It loses its lock before its ports.
func awaitPredecessor(dir string) {
	const exiting = 0x4 // PF_EXITING, which tells it from a stranger that has its number by now
	text, _ := os.ReadFile(pidPath(dir))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	if stat, err := processStat(pid); err == nil && stat.Flags&exiting != 0 {
		within(10*time.Second, func() bool { return exited(pid) })
	}
}

func writePid(dir string) error {
	if err := os.WriteFile(pidPath(dir), []byte(strconv.Itoa(os.Getpid())+"\n"), 0o644); err != nil {
		return unusable(dir, err)
	}
	return nil
}

// Running returns the process id of a folder's daemon, or 0. Unlike the pid file, it is never stale.
func Running(dir string) (pid int, err error) {
	file, err := os.Open(lockPath(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	holder := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &holder); err != nil || holder.Type == unix.F_UNLCK {
		return 0, err
	}
	if holder.Pid <= 0 {
		return 0, fmt.Errorf("the daemon of %s runs in another container or on another host: run this there", dir)
	}
	return int(holder.Pid), nil
}

// Stop sends Down to a folder's daemon, if one runs, and waits for it to exit.
func Stop(dir string, patience time.Duration) error {
	pid, err := Running(dir)
	if pid == 0 {
		return err
	}
	if err := errors.Join(unix.Kill(pid, Down), unix.Kill(pid, unix.SIGCONT)); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("cannot signal the daemon, process %d: %w", pid, err)
	}
	if !within(patience, func() bool { return exited(pid) }) {
		return fmt.Errorf(`the daemon has not stopped within %v: see its log, or run "kill -9 %d" and then this again`, patience, pid)
	}
	return nil
}

func processStat(pid int) (procfs.ProcStat, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return process.Stat()
}

// exited reports whether a process holds nothing any more. A zombie may, until it is down to one thread.
func exited(pid int) bool {
	stat, err := processStat(pid)
	return err != nil || stat.State == "Z" && stat.NumThreads <= 1
}

func within(patience time.Duration, holds func() bool) bool {
	for giveUp := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			return false
		}
	}
	return true
}
