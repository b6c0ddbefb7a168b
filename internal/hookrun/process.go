package hookrun

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// markName is a variable that differs for each run, by which a process that has left the hook's session is found.
const markName = "KERF_HOOK_RUN"

// family is a hook's process, which leads a session, and all that it starts.
type family struct {
	pid  int
	mark string
}

func newFamily() family { return family{mark: rand.Text()} }

// dismiss ends what a hook that succeeded has left behind, but for daemons, which have a session of their own.
func (f family) dismiss() {
	if f.pid > 0 {
		_ = unix.Kill(-f.pid, unix.SIGKILL)
	}
}

// destroy ends every process of a hook that failed. They are stopped first, so that none can fork or lose its parent.
func (f family) destroy() {
	if f.pid <= 0 {
		return
	}
	_ = unix.Kill(-f.pid, unix.SIGSTOP)
	found := map[int]bool{f.pid: true}
	for grown := true; grown; {
		grown = false
		all, _ := procfs.AllProcs()
		for _, process := range all {
			if !found[process.PID] && f.has(process, found) {
				_ = unix.Kill(process.PID, unix.SIGSTOP)
				found[process.PID], grown = true, true
			}
		}
	}
	delete(found, f.pid)
	for pid := range found {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	f.dismiss()
}

func (f family) has(process procfs.Proc, found map[int]bool) bool {
	stat, err := process.Stat()
	if err != nil {
		return false
	}
	if stat.Session == f.pid || found[stat.PPID] {
		return true
	}
	// Reading the environment of a job's process can block for as long as its file system does.
	if !sameCgroup(process) {
		return false
	}
	env, _ := process.Environ()
	return slices.Contains(env, markName+"="+f.mark)
}

func sameCgroup(process procfs.Proc) bool {
	ours, _ := os.ReadFile("/proc/self/cgroup")
	theirs, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", process.PID))
	return slices.Equal(ours, theirs)
}

// startClean starts a command in a session of its own, with no signal blocked.
func startClean(cmd *exec.Cmd, onDaemonsDeath syscall.Signal) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var none, before unix.Sigset_t
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &none, &before); err != nil {
		return err
	}
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) //nolint:errcheck // the same call has just succeeded
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: onDaemonsDeath}
	return cmd.Start()
}

// inMemory returns a file that is on no disk, and so on none that is full or mounted noexec.
func inMemory(name string, content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), name)
	if _, err := file.WriteAt(content, 0); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func endedError(status syscall.WaitStatus) error {
	if status.Signaled() {
		return fmt.Errorf("was killed by %s", unix.SignalName(status.Signal()))
	}
	return fmt.Errorf("exited with status %d", status.ExitStatus())
}
