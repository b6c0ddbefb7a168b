package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/hostname"
	"github.com/kerf-hpc/kerf/internal/layout"
)

func dirFlag() cli.Flag {
	return &cli.StringFlag{Name: "dir", TakesFile: true, Usage: "the daemon's `folder` (default: KERF_DIR, else your own cluster's, else " + client.SystemDir + ")"}
}

func detachFlag() cli.Flag {
	return &cli.BoolFlag{Name: "detach", DisableDefaultText: true, Usage: "go into the background once it serves, and log to kerf.log in the folder"}
}

func httpFlag() cli.Flag {
	return &cli.StringFlag{Name: "http", Usage: "serve the dashboard and metrics at a `[HOST:]PORT`; \"\" turns them off again"}
}

// chooseHTTP notes --http in the settings.
func chooseHTTP(c *cli.Context, settings *daemon.Settings) {
	if c.IsSet("http") {
		settings.HTTP = c.String("http")
	}
}

// newDir returns the folder for a daemon that is to start.
func newDir(c *cli.Context) string { return cmp.Or(c.String("dir"), client.DefaultDir()) }

// clusterDir returns the folder of the daemon that a command is about.
func clusterDir(c *cli.Context) (string, error) {
	return filepath.Abs(cmp.Or(c.String("dir"), client.Dir()))
}

func noOperands(c *cli.Context) error {
	if c.NArg() > 0 {
		return fmt.Errorf(`"kerf %s" takes only options, and %+.80q is none: see "kerf %[1]s --help"`, c.Command.Name, c.Args().First())
	}
	return nil
}

// askDaemon puts one question to the daemon that --dir names.
func askDaemon[Q, A any](c *cli.Context, op api.Op[Q, A], question Q) (answer A, err error) {
	dir, err := clusterDir(c)
	if err != nil {
		return answer, err
	}
	conn, err := client.DialDir(dir)
	if err != nil {
		return answer, err
	}
	defer conn.Close()
	return client.Call(conn, op, question)
}

// chooseLayout returns the layout that --layout names, and notes it in the settings, or else the one noted there, or nil.
func chooseLayout(c *cli.Context, settings *daemon.Settings) (*layout.Layout, error) {
	if !c.IsSet("layout") {
		return notedLayout(*settings)
	}
	chosen, err := layout.Load(c.String("layout"))
	if err == nil {
		settings.Layout = string(chosen.Source)
	}
	return chosen, err
}

func notedLayout(settings daemon.Settings) (*layout.Layout, error) {
	if settings.Layout == "" {
		return nil, nil
	}
	return layout.Parse([]byte(settings.Layout))
}

func shortHostname() string {
	name, _ := os.Hostname()
	return cmp.Or(hostname.Short(name), "localhost")
}

// flagsAnywhere lets options follow operands, as in "kerf token mom --ttl 5m". The parser stops at the first operand.
func flagsAnywhere(action func(c *cli.Context, operands []string) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		late := flag.NewFlagSet(c.Command.Name, flag.ContinueOnError)
		late.SetOutput(io.Discard)
		for _, option := range c.Command.Flags {
			for _, name := range option.Names() {
				set := func(value string) error { return c.Set(name, value) }
				if _, isSwitch := option.(*cli.BoolFlag); isSwitch {
					late.BoolFunc(name, "", set)
				} else {
					late.Func(name, "", set)
				}
			}
		}
		var operands []string
		for rest := c.Args().Slice(); len(rest) > 0; rest = late.Args() {
			operands = append(operands, rest[0])
			if err := late.Parse(rest[1:]); err != nil {
				return fmt.Errorf(`%w: see "kerf %s --help"`, err, c.Command.Name)
			}
		}
		if c.Bool("help") {
			return cli.ShowSubcommandHelp(c)
		}
		return action(c, operands)
	}
}
