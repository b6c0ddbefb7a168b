// Kerf runs the daemons of a cluster and its administration commands.
package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/uplink"
	"github.com/kerf-hpc/kerf/internal/version"
)

var commands []*cli.Command

func main() {
	app := &cli.App{Name: "kerf", Usage: "a PBS-compatible batch system for GPU clusters", Version: version.Number, Commands: commands}
	app.Action, app.OnUsageError = chooseCommand, badOption
	explainMistakes(commands)
	if err := app.Run(os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "kerf:", err)
		os.Exit(exitStatus(err))
	}
}

// exitStatus lets systemd tell a daemon that the cluster has shut out, which no restart can help, from one that failed.
func exitStatus(err error) int {
	const noPermission = 77 // as in sysexits.h
	isDaemon := len(os.Args) > 1 && (os.Args[1] == "mom" || os.Args[1] == "server")
	if isDaemon && uplink.IsRefusal(err) {
		return noPermission
	}
	return 1
}
