package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/render"
	"github.com/kerf-hpc/kerf/server"
)

func init() {
	commands = append(commands, &cli.Command{
		Name: "repair", Usage: "rebuild a server's damaged files, and take what they lack from backups", ArgsUsage: "[FILE...]",
		Description: "Each FILE is a backup of any server of this cluster, or an old history.db. No job or setting goes back in time,\n" +
			"and each damaged original is kept. A running server waits meanwhile, and its jobs run on.\n" +
			"Exits 1 if damage is left that a repair cannot mend.",
		Flags: []cli.Flag{dirFlag()}, Action: flagsAnywhere(repair),
	})
}

func repair(c *cli.Context, sources []string) error {
	dir, err := serverDir(c)
	if err != nil {
		return err
	}
	pid, err := daemon.Running(dir)
	if err != nil {
		return err
	}
	err = server.Repair(dir, sources, func(format string, args ...any) { fmt.Println(render.Safe(fmt.Sprintf(format, args...))) })
	if err != nil || pid == 0 {
		return err
	}
	// One of three may have to wait for the others.
	return awaitServer(c, dir, pid, func(status clusterStatus) bool { return status.Leader != "" || status.Replicated })
}
