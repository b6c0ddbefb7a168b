package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	selectspec "github.com/kerf-hpc/kerf/select"
)

// explainMistakes gives a mistyped command or option one line with the fix, in place of urfave/cli's page of help.
func explainMistakes(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError = badOption
		if len(command.Subcommands) > 0 {
			command.Action = chooseCommand
			explainMistakes(command.Subcommands)
		}
	}
}

func badOption(c *cli.Context, err error, _ bool) error {
	if typed, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		var names []string
		for _, option := range c.Command.VisibleFlags() {
			names = append(names, dashed(option.Names()[0]))
		}
		err = fmt.Errorf("there is no option %+.80q%s", dashed(typed), selectspec.Suggest(dashed(typed), names))
	}
	return fmt.Errorf(`%w: see "%s --help"`, err, c.Command.HelpName)
}

func dashed(name string) string { return "--"[:min(len(name), 2)] + name }

// chooseCommand runs when the next word names no command.
func chooseCommand(c *cli.Context) error {
	if c.NArg() == 0 {
		if c.Command.HelpName == c.App.HelpName {
			return cli.ShowAppHelp(c)
		}
		return cli.ShowSubcommandHelp(c)
	}
	var names []string
	for _, command := range c.Command.VisibleCommands() {
		names = append(names, command.Name)
	}
	typed := c.Args().First()
	return fmt.Errorf(`there is no command %+.80q%s: see "%s --help"`, typed, selectspec.Suggest(typed, names), c.Command.HelpName)
}
