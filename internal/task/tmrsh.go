package task

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/stream"
	"github.com/kerf-hpc/kerf/internal/username"
)

var errOutside = errors.New("not executing under PBS: PBS_JOBID is not set; use it inside a job")

// Tmrsh returns the command pbs_tmrsh, for cmdline.RunAsTyped.
func Tmrsh() *cli.App {
	return &cli.App{
		Name:      "pbs_tmrsh",
		Usage:     "run a command on one of this job's hosts, as ssh would",
		ArgsUsage: "[USER@]HOST COMMAND...",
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
	jobID := os.Getenv("PBS_JOBID")
	if jobID == "" {
		return 0, errOutside
	}
	remote, err := readRemote(c)
	if err != nil {
		return 0, err
	}
	err = checkOwner(jobID, remote.users)
	if err != nil {
		return 0, err
	}
	start := inherited()
	start.NoInput = remote.noInput
	start.Command = []string{"/bin/sh", "-c", strings.Join(remote.words, " ")}
	return newSession(jobID, remote.host).run(&start)
}

// remote is a command line of ssh's kind.
type remote struct {
	host    string
	users   []string // of each -l, and of USER@HOST
	noInput bool
	words   []string
}

func readRemote(c *cli.Context) (remote, error) {
	r := remote{host: c.Args().First(), noInput: c.Bool("n"), words: c.Args().Tail()}
	if c.IsSet("l") {
		r.users = append(r.users, c.String("l"))
	}
	if strings.Contains(r.host, "@") {
		user, host := username.Split(r.host)
		r.users, r.host = append(r.users, user), host
	}
	// Launchers that take this for rsh put its options after the host.
	for len(r.words) > 0 && strings.HasPrefix(r.words[0], "-") {
		option := r.words[0]
		r.words = r.words[1:]
		switch {
		case option == "-n":
			r.noInput = true
		case option == "-l" && len(r.words) > 0:
			r.users, r.words = append(r.users, r.words[0]), r.words[1:]
		case option != "-x" && option != "--":
			return r, fmt.Errorf("%+.40q is none of -n, -x and -l USER; leave it out", option)
		}
	}
	if len(r.words) == 0 || r.host == "" {
		return r, errors.New("give a host and a command; for a shell, use kerf attach")
	}
	return r, nil
}

// checkOwner asks the server, since a script may have changed USER.
func checkOwner(jobID string, users []string) error {
	if len(users) == 0 {
		return nil
	}
	j, err := runningJob(jobID)
	if err != nil {
		return err
	}
	for _, user := range users {
		if user != j.Spec.User {
			return fmt.Errorf("a task runs as the job's owner, %s, and not as %s; leave the user out", j.Spec.User, user)
		}
	}
	return nil
}

// inherited is the start of a task that takes after its caller.
func inherited() stream.Start {
	dir, _ := os.Getwd()
	return stream.Start{Inherit: true, Env: os.Environ(), Dir: dir}
}
