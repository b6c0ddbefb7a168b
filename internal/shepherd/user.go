package shepherd

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

func changesUser() bool { return os.Getuid() == 0 }

// asUser runs f with the rights of the job's owner and no others. The thread's real user
// stays root, so that the owner cannot signal it.
func (s *shepherd) asUser(f func() error) error { return s.plan.User.do(f) }

func (user User) do(f func() error) error {
	if !changesUser() {
		return f()
	}
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		egid := os.Getegid()
		groups, err := unix.Getgroups()
		if err != nil {
			done <- err
			return
		}
		if err = user.assume(); err == nil {
			err = f()
		}
		// A thread that cannot change back stays locked, and so is discarded.
		if errors.Join(setEffective(unix.SYS_SETRESUID, 0), setEffective(unix.SYS_SETRESGID, egid), unix.Setgroups(groups)) == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

// assume changes the calling thread alone.
func (user User) assume() error {
	groups := make([]int, len(user.GIDs))
	for i, gid := range user.GIDs {
		groups[i] = int(gid)
	}
	if err := unix.Setgroups(groups); err != nil {
		return fmt.Errorf("taking the groups of %s: %w", user.Name, err)
	}
	if err := setEffective(unix.SYS_SETRESGID, int(user.GID)); err != nil {
		return fmt.Errorf("taking the group of %s: %w", user.Name, err)
	}
	if err := setEffective(unix.SYS_SETRESUID, int(user.UID)); err != nil {
		return fmt.Errorf("becoming %s: %w", user.Name, err)
	}
	return nil
}

// setEffective makes the system call itself, since its wrappers would change every thread.
func setEffective(call uintptr, id int) error {
	const same = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(call, same, uintptr(id), same); errno != 0 {
		return errno
	}
	return nil
}
