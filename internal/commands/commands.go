// Package commands lists PBS's commands, and holds the smaller ones.
package commands

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/task"
	"github.com/kerf-hpc/kerf/qstat"
	"github.com/kerf-hpc/kerf/qsub"
)

type command struct {
	app func() *cli.App
	run func(*cli.App, []string) int
}

func all() map[string]command {
	return map[string]command{
		"qsub":       {qsub.App, cmdline.Run},
		"qstat":      {qstat.App, cmdline.Run},
		"qdel":       {qdel, cmdline.Run},
		"qhold":      {qhold, cmdline.Run},
		"qrls":       {qrls, cmdline.Run},
		"qalter":     {qalter, cmdline.Run},
		"qsig":       {qsig, cmdline.Run},
		"qrerun":     {qrerun, cmdline.Run},
		"qmove":      {qmove, cmdline.Run},
		"qrun":       {qrun, cmdline.Run},
		"qorder":     {qorder, cmdline.Run},
		"qmsg":       {qmsg, cmdline.Run},
		"qselect":    {qselect, cmdline.Run},
		"qstart":     {queueSwitch("qstart", "let the jobs of queues start", "started", "True"), cmdline.Run},
		"qstop":      {queueSwitch("qstop", "keep the jobs of queues from starting", "started", "False"), cmdline.Run},
		"qenable":    {queueSwitch("qenable", "let queues take new jobs", "enabled", "True"), cmdline.Run},
		"qdisable":   {queueSwitch("qdisable", "keep new jobs out of queues", "enabled", "False"), cmdline.Run},
		"qmgr":       {qmgr, cmdline.Run},
		"pbsnodes":   {pbsnodes, cmdline.Run},
		"tracejob":   {tracejob, cmdline.Run},
		"pbs_rsub":   {rsub, cmdline.Run},
		"pbs_rstat":  {rstat, cmdline.Run},
		"pbs_rdel":   {rdel, cmdline.Run},
		"pbsdsh":     {task.Pbsdsh, cmdline.RunAsTyped},
		"pbs_tmrsh":  {task.Tmrsh, cmdline.RunAsTyped},
		"pbs_attach": {task.PbsAttach, cmdline.RunAsTyped},
	}
}

// Names returns the name of every command, in order.
func Names() []string { return slices.Sorted(maps.Keys(all())) }

// App returns one of Names with all its options, for its manual page and completions.
func App(name string) *cli.App { return cmdline.Prepare(all()[name].app()) }

// Run runs the command of that name, and returns its exit status.
func Run(name string, args []string) int {
	command, found := all()[name]
	if !found {
		fmt.Fprintf(os.Stderr, "%s: call this program through a link with one of these names: %s\n", name, strings.Join(Names(), " "))
		return 2
	}
	return command.run(cmdline.Prepare(command.app()), args)
}

// connected gives an action its connection to the daemon.
func connected(action func(*cli.Context, *client.Conn) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		conn, err := client.Dial()
		if err != nil {
			return err
		}
		defer conn.Close()
		return action(c, conn)
	}
}

// refusalExits gives a command one exit status for whatever the server refuses.
func refusalExits(status int, action cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		err := action(c)
		if err == nil || client.IsOutage(err) || cmdline.IsUsage(err) {
			return err
		}
		return cli.Exit(err, status)
	}
}

func warn(c *cli.Context, warnings []string) {
	for _, warning := range warnings {
		cmdline.Warn(c.App.Name, "warning: "+warning)
	}
}
