// Kerf runs the daemons of a cluster and its administration commands.
package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/version"
)

var commands []*cli.Command

func main() {
	app := &cli.App{Name: "kerf", Usage: "a PBS-compatible batch system for GPU clusters", Version: version.Number, Commands: commands}
	app.Action, app.OnUsageError = chooseCommand, badOption
	explainMistakes(commands)
	if err := app.Run(os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "kerf:", err)
		os.Exit(1)
	}
}
