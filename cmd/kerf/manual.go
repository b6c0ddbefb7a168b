package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/manual"
)

func init() {
	commands = append(commands, &cli.Command{
		Name: "manual", Hidden: true, ArgsUsage: "FOLDER",
		Usage: `write man pages and completions into a folder such as /usr/share, for "make install"`,
		Action: func(c *cli.Context) error {
			if c.NArg() != 1 {
				return errors.New(`give "kerf manual" one folder, such as /usr/local/share`)
			}
			return manual.Install(c.Args().First(), c.App)
		},
	})
}
