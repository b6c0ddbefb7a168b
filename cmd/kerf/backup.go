package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/gateway"
	"github.com/kerf-hpc/kerf/server"
)

func init() {
	commands = append(commands, &cli.Command{
		Name: "backup", Usage: "copy a running server's jobs, settings, history, accounting and keys to a file", ArgsUsage: "FILE|-",
		Flags: []cli.Flag{dirFlag()}, Action: flagsAnywhere(backup),
	}, &cli.Command{
		Name: "restore", Usage: "bring a server back to a backup; what it held is set aside", ArgsUsage: "FILE",
		Description: "A running server takes the backup at once, and a stopped one at its next start.\n" +
			"It is then the cluster's only server, so stop the others first.",
		Flags: []cli.Flag{dirFlag(), &cli.BoolFlag{
			Name: "salvage", DisableDefaultText: true, Usage: "take no backup, but keep what comes before the damage in a stopped server's journal",
		}},
		Action: flagsAnywhere(restore),
	})
}

func backup(c *cli.Context, operands []string) error {
	if len(operands) != 1 {
		return errors.New("name one file for the backup, or - for standard output")
	}
	dir, err := clusterDir(c)
	if err != nil {
		return err
	}
	return writeOutput(operands[0], func(w io.Writer) error { return gateway.FetchBackup(dir, w) })
}

func restore(c *cli.Context, operands []string) error {
	salvage := c.Bool("salvage")
	if salvage && len(operands) > 0 || !salvage && len(operands) != 1 {
		return errors.New(`give either one file from "kerf backup", or --salvage`)
	}
	dir, err := clusterDir(c)
	if err != nil {
		return err
	}
	settings, err := daemon.Load(dir)
	if err != nil {
		return err
	}
	if settings.Kind == daemon.Mom {
		return fmt.Errorf("%s is a host's folder: give a server's, or a new one, with --dir", dir)
	}
	pid, err := daemon.Running(dir)
	switch {
	case err != nil:
		return err
	case pid != 0 && salvage:
		return errors.New(`--salvage is for a server that will not start, and this one runs: stop it first, or restore a backup`)
	case pid != 0:
		return restoreLive(c, dir, operands[0], pid)
	case salvage:
		err = server.Salvage(dir)
	default:
		err = server.Restore(dir, operands[0])
	}
	if err == nil {
		fmt.Fprintf(os.Stderr, "kerf: start the daemon in %s to finish; it will be the only server, so keep any others stopped\n", dir)
	}
	return err
}

func restoreLive(c *cli.Context, dir, backup string, pid int) error {
	status, err := fetchStatus(c)
	if err != nil {
		return fmt.Errorf("%w; stop this server and the others, and run this again", err)
	}
	if status.answering() > 1 {
		return errors.New("other servers are running, and would go on without the backup: stop them first, and let them join again afterwards")
	}
	if err := server.Restore(dir, backup); err != nil {
		return err
	}
	if err := syscall.Kill(pid, daemon.Reopen); err != nil {
		return err
	}
	for ; ; time.Sleep(20 * time.Millisecond) {
		if now, err := daemon.Running(dir); err != nil || now != pid {
			return errors.New("the server stopped while it took the backup: see its log")
		}
		if !server.Restoring(dir) {
			if status, _ := fetchStatus(c); status.Leader != "" {
				return nil
			}
		}
	}
}
