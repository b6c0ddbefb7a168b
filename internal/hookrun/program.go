package hookrun

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/hooks"
)

// runProgram runs a hook that speaks the JSON protocol itself.
func (c *call) runProgram(ctx context.Context) (hooks.Output, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	runtime.LockOSThread() // the hook dies with the thread that started it
	defer runtime.UnlockOSThread()

	processes := newFamily()
	cmd, pipes, err := c.startProgram(processes.mark)
	if err != nil {
		return hooks.Output{}, fmt.Errorf("could not start: %w", err)
	}
	processes.pid = cmd.Process.Pid
	stdout, stderr := collect(pipes[0], stop), collect(pipes[1], stop)
	select {
	case <-ended(processes.pid):
	case <-ctx.Done():
		processes.destroy()
	}
	processes.dismiss()
	printed, said := stdout.finish(), stderr.finish()
	c.logPrinted(said)
	if ctx.Err() != nil {
		go cmd.Wait() //nolint:errcheck // it may be stuck in the kernel
		processes.destroy()
		return hooks.Output{}, context.Cause(ctx)
	}
	var out hooks.Output
	if err = cmd.Wait(); err == nil {
		out, err = decode(printed)
	} else if cmd.ProcessState != nil {
		err = fmt.Errorf("%w%s", endedError(cmd.ProcessState.Sys().(syscall.WaitStatus)), lastWords(said))
	}
	if err != nil {
		processes.destroy()
	}
	return out, err
}

// startProgram returns the running hook, with its standard output and error.
func (c *call) startProgram(mark string) (cmd *exec.Cmd, pipes [2]*os.File, err error) {
	in, err := c.input()
	if err != nil {
		return nil, pipes, err
	}
	event, err := json.Marshal(in)
	if err != nil {
		return nil, pipes, err
	}
	source := cleanText(c.hook.Source)
	var theirs [4]*os.File
	var errs [4]error
	theirs[0], errs[0] = inMemory("event", append(event, '\n'))
	pipes[0], theirs[1], errs[1] = os.Pipe()
	pipes[1], theirs[2], errs[2] = os.Pipe()
	theirs[3], errs[3] = inMemory(c.hook.Name, source)
	defer closeAll(theirs[:]...)

	cmd = &exec.Cmd{
		Path: "/proc/self/fd/3", Args: []string{c.hook.Name}, Dir: c.dir, Env: append(environment(), markName+"="+mark),
		Stdin: theirs[0], Stdout: theirs[1], Stderr: theirs[2], ExtraFiles: theirs[3:],
	}
	if c.configFile != "" {
		cmd.Env = append(cmd.Env, "PBS_HOOK_CONFIG_FILE="+c.configFile)
	}
	if err = errors.Join(errs[:]...); err == nil {
		err = startClean(cmd, syscall.SIGKILL)
	}
	if errors.Is(err, fs.ErrNotExist) {
		first, _, _ := bytes.Cut(source, []byte("\n"))
		err = fmt.Errorf("this host lacks the interpreter of %+.60q", first)
	}
	if err != nil {
		closeAll(pipes[:]...)
	}
	return cmd, pipes, err
}

// ended is closed when a child exits. The child is not reaped, so its id cannot yet pass to a stranger.
func ended(pid int) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		for errors.Is(unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		}
	}()
	return done
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}
