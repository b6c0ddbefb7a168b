package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A command that works on a daemon's files locks one byte of the pause file, and a daemon that waits for it another.
// The kernel drops both locks with their process, so a command that dies does not keep the daemon waiting.
const (
	pausingByte = iota
	waitingByte

	pausePatience = time.Minute
)

func pausePath(dir string) string { return filepath.Join(dir, "kerf.pause") }

func lockByte(file *os.File, at int64) error {
	return unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: at, Len: 1})
}

func byteIsLocked(file *os.File, at int64) bool {
	holder := unix.Flock_t{Type: unix.F_WRLCK, Start: at, Len: 1}
	return unix.FcntlFlock(file.Fd(), unix.F_GETLK, &holder) == nil && holder.Type != unix.F_UNLCK
}

// Pause keeps a folder's daemon away from its files until resume is called. One that runs closes them first; its jobs run on.
func Pause(dir string) (resume func(), err error) {
	file, err := os.OpenFile(pausePath(dir), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := awaitPause(dir, file); err != nil {
		file.Close()
		return nil, err
	}
	return func() { file.Close() }, nil
}

func awaitPause(dir string, file *os.File) error {
	if err := lockByte(file, pausingByte); errors.Is(err, unix.EAGAIN) {
		return fmt.Errorf("another command is at work on %s: wait for it to end", dir)
	} else if err != nil {
		return err
	}
	pid, err := Running(dir)
	if pid == 0 {
		return err
	}
	if err := unix.Kill(pid, Reopen); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("cannot signal the daemon, process %d: %w", pid, err)
	}
	if !within(pausePatience, func() bool { return byteIsLocked(file, waitingByte) || exited(pid) }) {
		return fmt.Errorf(`the daemon has not let go of its files: stop it with "kill %d", which leaves its jobs running, and run this again`, pid)
	}
	return nil
}

// sitOutPause returns once no command has the folder paused, or ctx has ended.
func (p *Process) sitOutPause(ctx context.Context) {
	file, err := os.OpenFile(pausePath(p.Dir), os.O_RDWR, 0)
	if err != nil {
		return // there has never been a pause
	}
	defer file.Close()
	for told := false; ctx.Err() == nil && byteIsLocked(file, pausingByte); time.Sleep(10 * time.Millisecond) {
		if !told && lockByte(file, waitingByte) == nil {
			told = true
			p.Log.Info("waiting while a command works on the folder")
		}
	}
}
