package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/server"
)

func init() {
	commands = append(commands, &cli.Command{
		Name: "server", Usage: "run a server of a cluster of several machines",
		Description: "The first server founds the cluster. Two more that --join make it highly available.\nA later start needs only --dir.",
		Flags: []cli.Flag{
			dirFlag(), detachFlag(), joinFlag(), httpFlag(),
			&cli.StringFlag{Name: "listen", Usage: "the `HOST:PORT` for other hosts; servers also use the port above"},
			&cli.StringFlag{Name: "advertise", Usage: "the `HOST:PORT` at which others reach this server, if it is not that of --listen"},
			&cli.StringFlag{Name: "layout", TakesFile: true, Usage: "give a new cluster the name and qmgr text of a `layout`"},
		},
		Before: hideToken,
		Action: func(c *cli.Context) error {
			return daemon.Run(newDir(c), c.Bool("detach"), func(p *daemon.Process) error { return runServer(c, p) })
		},
	})
}

func runServer(c *cli.Context, p *daemon.Process) error {
	token, err := takeToken()
	if err != nil {
		return err
	}
	settings, err := daemon.LoadAs(p.Dir, daemon.Server)
	if err != nil {
		return err
	}
	fresh := settings.Listen == ""
	chooseHTTP(c, &settings)
	settings.Listen = cmp.Or(c.String("listen"), settings.Listen)
	settings.Advertise = cmp.Or(c.String("advertise"), settings.Advertise)
	options := server.Options{
		Dir: p.Dir, Level: p.Level, Name: shortHostname(), Listen: settings.Listen, HTTP: settings.HTTP,
		Notice: p.Notice, OnReady: p.Ready, OnWaiting: p.Waiting,
		OnEntered: func() error { return settings.Save(p.Dir) },
	}
	if options.Host, err = publicAddress(settings); err != nil {
		return err
	}
	if token != nil {
		options.Token = token.String()
	}
	noted := settings.Layout
	chosen, err := chooseLayout(c, &settings)
	if err != nil {
		return err
	}
	// This is no refusal, since a unit gives the same options at every start and on every server.
	if founds := fresh && token == nil; !founds && settings.Layout != noted {
		p.Notice("--layout is only for a new cluster, and this one keeps its name and settings; change those with qmgr")
	}
	if chosen != nil {
		options.Name, options.Qmgr = cmp.Or(chosen.Name, options.Name), chosen.Qmgr
	}
	if fresh {
		if err := server.Check(options); err != nil {
			return err
		}
	}
	return p.Serve(func(ctx context.Context) error {
		options.Log = p.Log
		return server.Run(ctx, options)
	})
}

// publicAddress returns where other machines reach a server.
func publicAddress(settings daemon.Settings) (string, error) {
	if settings.Listen == "" {
		return "", errors.New("say where the server listens, such as --listen " + shortHostname() + ":15001")
	}
	address := cmp.Or(settings.Advertise, settings.Listen)
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", fmt.Errorf("%+.80q is no address: give HOST:PORT, such as %s:15001", address, shortHostname())
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host, err = os.Hostname()
	}
	return net.JoinHostPort(host, port), err
}
