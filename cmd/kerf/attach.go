package main

import (
	"errors"
	"flag"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/task"
)

func init() {
	commands = append(commands, &cli.Command{
		Name:      "attach",
		Usage:     "open another shell, or run a command, inside a running job of your own",
		ArgsUsage: "JOB [--host HOST] [-t] [-- COMMAND...]",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "host", Usage: "one of the job's `HOST`s", DefaultText: "its first"},
			&cli.BoolFlag{Name: "t", Usage: "give the command a terminal, as a shell has", DisableDefaultText: true},
		},
		Action: attach,
	})
}

func attach(c *cli.Context) error {
	if c.NArg() == 0 {
		return errors.New("attach needs a job; qstat lists yours")
	}
	// Options may follow the job, where urfave/cli no longer looks for them.
	later := flag.NewFlagSet("attach", flag.ContinueOnError)
	later.SetOutput(io.Discard)
	host, terminal := later.String("host", c.String("host"), ""), later.Bool("t", c.Bool("t"), "")
	if err := later.Parse(c.Args().Tail()); err != nil {
		return err
	}
	status, err := task.Attach(c.Args().First(), *host, later.Args(), *terminal)
	if err == nil && status != 0 {
		os.Exit(status)
	}
	return err
}
