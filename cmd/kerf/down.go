package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/mom"
)

func init() {
	commands = append(commands, &cli.Command{
		Name: "down", Usage: "stop a daemon and end the jobs that it runs; queued jobs and history stay",
		Flags: []cli.Flag{dirFlag()}, Before: noOperands, Action: down,
	})
}

func down(c *cli.Context) error {
	dir, err := clusterDir(c)
	if err != nil {
		return err
	}
	settings, err := daemon.Load(dir)
	if err != nil {
		return err
	}
	if settings.Kind == "" {
		return fmt.Errorf("there is no cluster in %s: give its folder with --dir, or set KERF_DIR", dir)
	}
	if err := daemon.Stop(dir, shutdownLimit+time.Minute); err != nil {
		return err
	}
	if settings, err = daemon.Load(dir); err != nil {
		return err
	}
	if settings.Down || settings.Kind == daemon.Server {
		os.Remove(client.Socket(dir)) // a killed daemon's
		return nil
	}
	// The daemon was killed, or stopped with its jobs running. This process stands in for it.
	return daemon.Run(dir, false, func(p *daemon.Process) error {
		p.Level.Set(slog.LevelWarn)
		return finish(p, settings)
	})
}

func finish(p *daemon.Process, settings daemon.Settings) error {
	noted, err := notedLayout(settings)
	if err != nil {
		return err
	}
	if settings.Kind == daemon.Up {
		machine, err := newOneMachine(p, settings, noted)
		if err != nil {
			return err
		}
		machine.ending, machine.options.HTTP = true, ""
		machine.options.Level = new(slog.LevelVar) // the cluster's log_level is not for this terminal
		return p.Serve(machine.run)
	}
	return p.Serve(func(context.Context) error {
		options := mom.Options{Dir: p.Dir, Name: settings.Host, Log: p.Log, Level: p.Level}
		if options.Emulated, err = emulatedHost(noted, settings.Host); err != nil {
			return err
		}
		host, err := mom.New(options)
		if err != nil {
			return err
		}
		return cleanUp(p.Dir, settings, host)
	})
}
