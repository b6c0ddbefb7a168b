package task

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/hostname"
	"github.com/kerf-hpc/kerf/internal/stream"
)

// PbsAttach returns the command pbs_attach, for cmdline.RunAsTyped.
func PbsAttach() *cli.App {
	return &cli.App{
		Name:      "pbs_attach",
		Usage:     "move a process on this host into a job of your own",
		ArgsUsage: "COMMAND [ARGUMENT...] | -p PID",
		Flags: []cli.Flag{
			cmdline.Value("j", "the `JOB`; without it, PBS_JOBID"),
			&cli.IntFlag{Name: "p", Usage: "the `PID` of a process that is running already", DefaultText: "none"},
			cmdline.Switch("P", "move the parent of pbs_attach too"),
			cmdline.Switch("s", "start a new session for the command"),
		},
		Action: pbsAttach,
	}
}

func pbsAttach(c *cli.Context) error {
	jobID := cmp.Or(c.String("j"), os.Getenv("PBS_JOBID"))
	switch {
	case c.IsSet("p") == (c.NArg() > 0):
		return cmdline.Usagef("give either a command or -p")
	case c.IsSet("p") && c.Bool("s"):
		return cmdline.Usagef("-s is for a command; a process that is running keeps its session")
	case jobID == "":
		return errors.New("tm_attach: no matching job found (17006); name one with -j")
	}
	pids := []int{os.Getpid()}
	if c.IsSet("p") {
		pids[0] = c.Int("p")
	}
	if c.Bool("P") {
		pids = append(pids, os.Getppid())
	}
	adopted, err := adopt(jobID, pids)
	if err != nil {
		return cli.Exit(fmt.Sprintf("tm_attach: no matching job found (17006): %v", err), 1)
	}
	if c.Bool("P") {
		limit(os.Getppid(), adopted.Limits)
	}
	if c.IsSet("p") {
		limit(c.Int("p"), adopted.Limits)
		return nil
	}
	if c.Bool("s") {
		_, err = syscall.Setsid()
	}
	if err != nil {
		return attachAsChild(jobID, c.Args().Slice())
	}
	return become(c.Args().Slice(), adopted)
}

// become runs a command in place of this program.
func become(command []string, adopted stream.Answer) error {
	for _, variable := range adopted.Env {
		name, value, _ := strings.Cut(variable, "=")
		os.Setenv(name, value)
	}
	path, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	env := os.Environ()
	limit(os.Getpid(), adopted.Limits) // last, as this program may not fit in them
	return syscall.Exec(path, command, env)
}

// attachAsChild is -s for the leader of a process group, which an interactive shell makes of each command.
// Only its child can start a session.
func attachAsChild(jobID string, command []string) error {
	child := exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{"pbs_attach", "-j", jobID, "--"}, command...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	caught := catchSignals()
	err := child.Start()
	if err != nil {
		return err
	}
	go func() {
		for next := range caught {
			_ = child.Process.Signal(next) // it may have ended
		}
	}()
	_ = child.Wait() // its status says more
	exit := child.ProcessState.Sys().(syscall.WaitStatus)
	if exit.Signaled() {
		return cmdline.Exit(128 + int(exit.Signal()))
	}
	return cmdline.Exit(exit.ExitStatus())
}

// limit gives a process the job's limits on each process. It fails only where the process has a lower one already.
func limit(pid int, limits map[int]int64) {
	for resource, most := range limits {
		_ = unix.Prlimit(pid, resource, &unix.Rlimit{Cur: uint64(most), Max: uint64(most)}, nil)
	}
}

// adopt returns the job's variables and limits on this host.
func adopt(jobID string, pids []int) (answer stream.Answer, err error) {
	j, err := runningJob(jobID)
	if err != nil {
		return answer, err
	}
	// An emulated host has another name than its machine. The shepherd checks that it is on ours.
	s := session{job: jobID}
	here, _ := os.Hostname()
	for _, host := range j.Run.Placement.Hosts() {
		if hostname.Same(host, here) {
			s.host = host
		}
	}
	for _, pid := range pids {
		if answer, err = s.callOnce(stream.Call{Adopt: &stream.Adopt{PID: pid, Machine: stream.BootID()}}); err != nil {
			break
		}
	}
	return answer, err
}
