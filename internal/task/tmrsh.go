package task

import (
	"errors"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/stream"
)

var errOutside = errors.New("not executing under PBS: PBS_JOBID is not set; use it inside a job")

// Tmrsh returns the command pbs_tmrsh, for cmdline.RunAsTyped.
func Tmrsh() *cli.App {
	return &cli.App{
		Name:      "pbs_tmrsh",
		Usage:     "run a command on one of this job's hosts, as ssh would",
		ArgsUsage: "HOST COMMAND...",
		Description: "The words of COMMAND are joined with spaces and run by /bin/sh, inside the job's limits on HOST.\n" +
			"It has the caller's folder and variables, and that host's own GPUs. The status is its own, or 255.",
		Flags: []cli.Flag{
			cmdline.Switch("n", "give the command no input"),
			cmdline.Switch("x", "forward no X11, which is never done; launchers pass this to ssh"),
			cmdline.Value("l", "the `USER` to run as, who can only be the caller"),
		},
		Action: func(c *cli.Context) error {
			status, err := tmrsh(c)
			if err != nil {
				return cli.Exit(err, 255)
			}
			return cmdline.Exit(status)
		},
	}
}

func tmrsh(c *cli.Context) (int, error) {
	host, words, user := c.Args().First(), c.Args().Tail(), c.String("l")
	start := inherited()
	start.NoInput = c.Bool("n")
	// Launchers that take this for rsh put its options after the host.
	for len(words) > 1 && (words[0] == "-n" || words[0] == "-l") {
		if words[0] == "-l" {
			user, words = words[1], words[1:]
		} else {
			start.NoInput = true
		}
		words = words[1:]
	}
	if name, rest, found := strings.Cut(host, "@"); found {
		user, host = name, rest
	}
	jobID := os.Getenv("PBS_JOBID")
	switch {
	case jobID == "":
		return 0, errOutside
	case len(words) == 0 || host == "":
		return 0, errors.New("give a host and a command; for a shell, use kerf attach")
	case user != "" && user != os.Getenv("USER"):
		return 0, errors.New("a task runs as the job's owner, and as nobody else")
	}
	start.Command = []string{"/bin/sh", "-c", strings.Join(words, " ")}
	return newSession(jobID, host).run(&start)
}

// inherited is the start of a task that takes after its caller.
func inherited() stream.Start {
	dir, _ := os.Getwd()
	return stream.Start{Inherit: true, Env: os.Environ(), Dir: dir}
}
