// Package qstat is the command that shows jobs, queues and the server.
package qstat

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/render"
)

// App returns the command.
func App() *cli.App {
	return &cli.App{
		Name:      "qstat",
		Usage:     "show jobs, queues or the server",
		ArgsUsage: "[JOB | QUEUE | @SERVER]...",
		Description: `Lists the jobs that are not finished, or those named. "qstat -f json" means "qstat -f -F json".
Exits 153 for an unknown job, 35 for a finished one without -x, and 255 if no server answers.`,
		Flags: append(cmdline.FormatFlags(),
			cmdline.Switch("f", "show every attribute"),
			cmdline.Switch("why", "explain why the jobs wait, host by host"),
			cmdline.Switch("x", "include finished jobs"),
			cmdline.Switch("H", "only finished jobs, in the long table"),
			cmdline.Switch("t", "include the elements of arrays"),
			cmdline.Switch("J", "only arrays; with -t, only their elements"),
			cmdline.Switch("p", "show the percentage done in place of the time used"),
			cmdline.Switch("a", "use the long table"),
			cmdline.Switch("i", "only queued, held and waiting jobs, in the long table"),
			cmdline.Switch("r", "only running and suspended jobs, in the long table"),
			cmdline.Values("u", "only the jobs of these `users`, in the long table"),
			cmdline.Switch("n", "add each job's hosts to the long table"),
			cmdline.Switch("s", "add each job's comment to the long table"),
			cmdline.Switch("1", "with -n or -s, one line for each job; with -f, for each attribute"),
			cmdline.Switch("T", "show estimated start times in the long table, soonest first"),
			cmdline.Switch("w", "use wide columns; with -f, do not fold lines"),
			cmdline.Switch("Q", "show queues"),
			cmdline.Switch("q", "show queues and their limits"),
			cmdline.Switch("B", "show the server"),
		),
		Action: cmdline.OutageExits(255, run),
	}
}

// invocation is one run of qstat.
type invocation struct {
	*cli.Context
	conn     *client.Conn
	operands []string
	users    []string
	format   render.Format
	full     bool
}

func run(c *cli.Context) (err error) {
	in := invocation{Context: c, operands: c.Args().Slice(), full: c.Bool("f") || c.IsSet("F")}
	if in.format, err = cmdline.Format(c); err != nil {
		return err
	}
	if at := slices.Index(in.operands, "json"); at >= 0 && c.Bool("f") && !c.IsSet("F") {
		in.operands, in.format.JSON = slices.Delete(in.operands, at, at+1), true
	}
	in.users, err = cmdline.Users(c)
	if err != nil {
		return err
	}
	show, err := in.mode()
	if err != nil {
		return err
	}
	if in.conn, err = client.Dial(); err != nil {
		return err
	}
	defer in.conn.Close()
	return show()
}

// mode chooses what to show, and refuses an option that means nothing there.
func (in *invocation) mode() (func() error, error) {
	modes := []struct {
		flag   string
		others []string
		show   func() error
	}{
		{"why", []string{"f", "F"}, in.showWhy},
		{"Q", []string{"f", "F", "D", "w"}, in.showQueues},
		{"B", []string{"f", "F", "D", "w"}, in.showServer},
		{"q", nil, in.showQueueLimits},
	}
	for _, mode := range modes {
		if !in.Bool(mode.flag) {
			continue
		}
		for _, option := range cmdline.LineOf(in.Context).Options {
			if option.Name != mode.flag && !slices.Contains(mode.others, option.Name) {
				return nil, cmdline.Usagef("conflicting options: %s cannot go with %s", option.Name, mode.flag)
			}
		}
		return mode.show, nil
	}
	return in.showJobs, in.checkJobOptions()
}

// checkJobOptions refuses an option that the chosen view of jobs has no place for.
func (in *invocation) checkJobOptions() error {
	for _, flag := range []string{"a", "n", "s", "p"} {
		if in.full && in.Bool(flag) {
			return cmdline.Usagef("conflicting options: -%s is for a table, and -f and -F show every attribute; give one or the other", flag)
		}
	}
	switch {
	case in.Bool("1") && !in.full && !in.Bool("n") && !in.Bool("s"):
		return cmdline.Usagef("-1 joins the lines that -n and -s add, so give one of those too, as in -n1")
	case in.Bool("p") && in.Bool("T"):
		return cmdline.Usagef("conflicting options: -p and -T fill the same column; give one or the other")
	}
	return nil
}

func (in *invocation) listing(section, heading string) render.Listing {
	block := render.Block{Indent: "    ", Fold: !in.Bool("w") && !in.Bool("1")}
	return render.Listing{Format: in.format, Section: section, Heading: heading, Block: block}
}
