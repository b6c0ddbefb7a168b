package daemon

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// A detached daemon writes notices to a pipe, and then served, or else failed or unready with the reason.
// After unready it goes on running.
const (
	pipeVariable   = "KERF_STARTER_PIPE"
	pipeDescriptor = 3
	served, failed = "\x00", "\x01"
	unready        = "\x02"
)

// starter returns the pipe to the command that detached this process, or nil.
func starter() *os.File {
	if os.Getenv(pipeVariable) == "" {
		return nil
	}
	os.Unsetenv(pipeVariable)
	syscall.CloseOnExec(pipeDescriptor)
	return os.NewFile(pipeDescriptor, "starter")
}

// detach runs this command again in a session of its own, and waits until it serves.
func detach(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	news, pipe, err := os.Pipe()
	if err != nil {
		return err
	}
	defer news.Close()
	child := &exec.Cmd{
		Path: self, Args: os.Args, Env: append(os.Environ(), pipeVariable+"=1"), Stdin: os.Stdin,
		ExtraFiles: []*os.File{pipe}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = child.Start()
	pipe.Close()
	if err != nil {
		return err
	}
	text, _ := io.ReadAll(news)
	if notices, ok := strings.CutSuffix(string(text), served); ok {
		fmt.Fprint(os.Stderr, notices)
		return nil
	}
	if _, reason, ok := strings.Cut(string(text), unready); ok {
		return errors.New(reason)
	}
	exit := child.Wait()
	if _, reason, ok := strings.Cut(string(text), failed); ok {
		return errors.New(reason)
	}
	return fmt.Errorf("the daemon stopped before it served (%v): see %s", exit, LogPath(dir)) //nolint:errorlint // exit may be nil
}

// dropInput lets go of the starter's input, from which a layout may have been read.
func dropInput() error {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	return syscall.Dup3(int(null.Fd()), syscall.Stdin, 0)
}
