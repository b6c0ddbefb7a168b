package commands

import (
	"cmp"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/render"
)

func tracejob() *cli.App {
	return &cli.App{
		Name: "tracejob", Usage: "show what happened to jobs", ArgsUsage: "JOB...",
		Description: "Each event has a sentence, marked S, and the accounting record behind it, marked A.",
		Flags: []cli.Flag{
			&cli.UintFlag{Name: "n", Usage: "search this many `days` of logs", DefaultText: "the job's whole life"},
			cmdline.Switch("a", "leave out the accounting records"),
			cmdline.Switch("s", "leave out the sentences"),
			cmdline.Switch("v", "show everything, whatever -a and -s say"),
		},
		Action: connected(func(c *cli.Context, conn *client.Conn) error {
			if c.NArg() == 0 {
				return cmdline.Usagef("name at least one job")
			}
			refusals, err := eachOf(cmdline.JobIDs(c.Args().Slice()), func(id string) error { return trace(c, conn, id) })
			return cmp.Or(err, cmdline.Refusals("tracejob", refusals))
		}),
	}
}

func trace(c *cli.Context, conn *client.Conn, id string) error {
	days := int(c.Uint("n"))
	if days == 0 {
		page, err := client.Call(conn, api.ListJobs, api.JobQuery{Operands: []string{id}, Finished: true})
		if err != nil {
			return err
		}
		if len(page.Jobs) > 0 { // else it has left history, and every log is searched
			days = int(time.Since(time.Unix(page.Jobs[0].Created, 0))/(24*time.Hour)) + 2
		}
	}
	lines, err := client.Call(conn, api.Trace, api.TraceQuery{Job: id, Days: days})
	if err != nil {
		return err
	}
	if len(lines) == 0 {
		cmdline.Warn("tracejob", "Couldn't find Job Id "+id+" in logs") // and exits 0, as in PBS
	}
	var buf []byte
	shown, hidden := "", map[string]bool{"A": c.Bool("a"), "S": c.Bool("s")}
	for _, line := range lines {
		if line.Job != shown {
			buf, shown = fmt.Appendf(buf, "\nJob: %s\n\n", line.Job), line.Job
		}
		if c.Bool("v") || !hidden[line.Source] {
			buf = fmt.Appendf(buf, "%s  %-4s %s\n", time.Unix(line.Time, 0).Format("01/02/2006 15:04:05"), line.Source, render.Safe(line.Text))
		}
	}
	return cmdline.Print(buf)
}
