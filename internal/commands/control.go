package commands

import (
	"cmp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/jobopts"
)

// jobsPerOrder keeps a "qdel $(qselect)" of a huge queue from holding up other users' requests.
const jobsPerOrder = 5000

// control is the action of a command that gives one order to the jobs that its operands name.
// fill completes the order from the options, and may take operands off its Jobs.
func control(action api.Action, fill func(*cli.Context, *api.Order) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		order := api.Order{Action: action, Jobs: c.Args().Slice()}
		if err := fill(c, &order); err != nil {
			return err
		}
		if len(order.Jobs) == 0 {
			return cmdline.Usagef("name at least one job")
		}
		return connected(func(c *cli.Context, conn *client.Conn) (exit error) {
			for jobs := range slices.Chunk(cmdline.JobIDs(order.Jobs), jobsPerOrder) {
				order.Jobs = jobs
				outcome, err := client.Call(conn, api.Control, order)
				if err != nil {
					return err
				}
				warn(c, outcome.Warnings)
				exit = cmp.Or(cmdline.Refusals(c.App.Name, outcome.Errors), exit)
			}
			return exit
		})(c)
	}
}

func readForce(c *cli.Context, order *api.Order) error {
	for _, value := range c.StringSlice("W") {
		if !strings.EqualFold(value, "force") {
			return cmdline.Usagef("illegal -W value %q; the only one is force", value)
		}
		order.Force = true
	}
	return nil
}

// takeText makes the first operand the order's text.
func takeText(order *api.Order) {
	if len(order.Jobs) > 0 {
		order.Text, order.Jobs = order.Jobs[0], order.Jobs[1:]
	}
}

func qdel() *cli.App {
	return &cli.App{
		Name: "qdel", Usage: "delete jobs", ArgsUsage: "JOB...",
		Description: `Returns at once. A running job gets SIGTERM, and SIGKILL after its queue's kill_delay.
A JOB may be an array, 17[], or some of its elements, 17[3] or 17[3-5].`,
		Flags: []cli.Flag{
			cmdline.Values("W", "with `force`, kill at once"),
			cmdline.Switch("x", "also erase the jobs from history"),
		},
		Action: control(api.Delete, func(c *cli.Context, order *api.Order) error {
			order.Erase = c.Bool("x")
			return readForce(c, order)
		}),
	}
}

func qhold() *cli.App { return holdCommand("qhold", "keep jobs from starting", api.Hold) }
func qrls() *cli.App  { return holdCommand("qrls", "release held jobs", api.Release) }

func holdCommand(name, usage string, action api.Action) *cli.App {
	return &cli.App{
		Name: name, Usage: usage, ArgsUsage: "JOB...",
		Flags: []cli.Flag{cmdline.Value("h", "the `kinds` of hold: u for the user's (default), o for an operator's, s for the system's")},
		Action: control(action, func(c *cli.Context, order *api.Order) error {
			order.Text = cmp.Or(c.String("h"), "u")
			if strings.Trim(order.Text, "uos") != "" {
				return cmdline.Usagef(`illegal -h value %q; use letters of uos, or "qalter -h n" to leave no hold`, order.Text)
			}
			return nil
		}),
	}
}

func qalter() *cli.App {
	return &cli.App{
		Name: "qalter", Usage: "change jobs", ArgsUsage: "JOB...",
		Description: "Takes most of qsub's options, and checks each job again as if it were new. The owner of a running job may lower its walltime.",
		Flags:       jobopts.Flags("q", "J"),
		Action: control(api.Alter, func(c *cli.Context, order *api.Order) error {
			for _, option := range cmdline.LineOf(c).Options {
				settings, err := jobopts.Settings(option)
				if err != nil {
					return cmdline.Usagef("%v", err)
				}
				warn(c, jobopts.HostWarnings(option))
				for _, setting := range settings {
					order.Settings = jobopts.Add(order.Settings, setting)
				}
			}
			warn(c, jobopts.OutputWarnings(order.Settings, ""))
			if len(order.Settings) == 0 {
				return cmdline.Usagef("give an option that says what to change")
			}
			return nil
		}),
	}
}

func qsig() *cli.App {
	return &cli.App{
		Name: "qsig", Usage: "send a signal to running jobs", ArgsUsage: "JOB...",
		Flags: []cli.Flag{cmdline.Value("s", "the `signal`, by name or number (default TERM); operators may also suspend and resume")},
		Action: control(api.Signal, func(c *cli.Context, order *api.Order) error {
			order.Text = cmp.Or(c.String("s"), "TERM")
			return nil
		}),
	}
}

func qrerun() *cli.App {
	return &cli.App{
		Name: "qrerun", Usage: "stop running jobs and queue them again", ArgsUsage: "JOB...",
		Flags:  []cli.Flag{cmdline.Values("W", "with `force`, also a job that is not rerunnable")},
		Action: control(api.Rerun, readForce),
	}
}

func qmove() *cli.App {
	return &cli.App{
		Name: "qmove", Usage: "move waiting jobs to another queue", ArgsUsage: "QUEUE JOB...",
		Action: control(api.Move, func(_ *cli.Context, order *api.Order) error {
			takeText(order)
			return nil
		}),
	}
}

func qrun() *cli.App {
	return &cli.App{
		Name: "qrun", Usage: "start jobs now, ahead of their turn", ArgsUsage: "JOB...",
		Description: `For operators and managers. Only a manager's qrun passes the max_run limits, and nobody's passes
an account's budget.`,
		Flags: []cli.Flag{
			cmdline.Value("H", "use these hosts or `vnodes`, as (a)+(b[0])"),
			cmdline.Switch("a", "do not wait for the job's hosts to answer, as qrun never does"),
		},
		Action: refusalExits(2, control(api.Run, func(c *cli.Context, order *api.Order) error {
			order.Text = c.String("H")
			return nil
		})),
	}
}

func qorder() *cli.App {
	return &cli.App{
		Name: "qorder", Usage: "swap the places of two waiting jobs", ArgsUsage: "JOB JOB",
		Action: cmdline.OutageExits(1, control(api.Swap, func(_ *cli.Context, order *api.Order) error {
			if len(order.Jobs) != 2 {
				return cmdline.Usagef("name exactly two jobs")
			}
			return nil
		})),
	}
}

func qmsg() *cli.App {
	return &cli.App{
		Name: "qmsg", Usage: "append a line to the output of running jobs", ArgsUsage: "TEXT JOB...",
		Flags: []cli.Flag{cmdline.Switch("E", "write to standard error (default)"), cmdline.Switch("O", "write to standard output")},
		Action: control(api.Message, func(c *cli.Context, order *api.Order) error {
			takeText(order)
			if c.Bool("O") {
				order.Streams = "o"
			}
			if c.Bool("E") || !c.Bool("O") {
				order.Streams += "e"
			}
			return nil
		}),
	}
}
