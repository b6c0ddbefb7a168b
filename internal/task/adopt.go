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
	env, err := adopt(jobID, pids)
	if err != nil {
		return cli.Exit(fmt.Sprintf("tm_attach: no matching job found (17006): %v", err), 1)
	}
	if c.IsSet("p") {
		return nil
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		os.Setenv(name, value)
	}
	path, err := exec.LookPath(c.Args().First())
	if err != nil {
		return err
	}
	if c.Bool("s") {
		_, _ = syscall.Setsid() // fails only for a process that leads a group already
	}
	return syscall.Exec(path, c.Args().Slice(), os.Environ())
}

// adopt returns the job's variables on this host.
func adopt(jobID string, pids []int) ([]string, error) {
	j, err := runningJob(jobID)
	if err != nil {
		return nil, err
	}
	// An emulated host has another name than its machine. The shepherd checks that it is on ours.
	s := session{job: jobID}
	here, _ := os.Hostname()
	for _, host := range j.Run.Placement.Hosts() {
		if hostname.Same(host, here) {
			s.host = host
		}
	}
	var answer stream.Answer
	for _, pid := range pids {
		if answer, err = s.callOnce(stream.Call{Adopt: &stream.Adopt{PID: pid, Machine: stream.BootID()}}); err != nil {
			break
		}
	}
	return answer.Env, err
}
