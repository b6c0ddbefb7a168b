// Package cmdline puts PBS's syntax, messages and exit codes in front of urfave/cli.
package cmdline

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/render"
	"github.com/kerf-hpc/kerf/internal/version"
)

// Switch declares an option without a value.
func Switch(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

// Value declares an option of which the last one given counts.
func Value(name, usage string) cli.Flag { return &cli.StringFlag{Name: name, Usage: usage} }

// Values declares an option that may be repeated.
func Values(name, usage string, aliases ...string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Usage: usage, Aliases: aliases, KeepSpace: true}
}

// Prepare gives an app what all commands share. In PBS -h and -v are options of their own.
func Prepare(app *cli.App) *cli.App {
	app.HideHelp, app.HideVersion, app.DisableSliceFlagSeparator = true, true, true
	app.Flags = append(app.Flags, Switch("help", "show this help"), Switch("version", "show the version"))
	app.ExitErrHandler = func(*cli.Context, error) {}
	app.OnUsageError = func(_ *cli.Context, err error, _ bool) error { return Usagef("%v", err) }
	return app
}

// Run runs a prepared app on arguments in PBS's syntax, and returns its exit status.
func Run(app *cli.App, args []string) int {
	line, err := Split(app.Flags, args)
	if err != nil {
		return Report(app, err)
	}
	normal := make([]string, 0, len(args)+2)
	for _, option := range line.Options {
		if option.Name == "help" || option.Name == "version" {
			return RunAsTyped(app, []string{"--" + option.Name})
		}
		normal = append(normal, "--"+option.Name+"="+option.Value)
	}
	declareOnly(app, line.Options)
	app.Metadata = map[string]any{"line": line, "args": args}
	return RunAsTyped(app, slices.Concat(normal, []string{"--"}, line.Operands, line.Tail))
}

// declareOnly hides the options that were not given until the action runs, where they read as unset.
// The library matches every option against every other with a regular expression, which cost a tenth of a qsub.
func declareOnly(app *cli.App, given []Option) {
	all := app.Flags
	app.Flags = slices.DeleteFunc(slices.Clone(all), func(flag cli.Flag) bool {
		name := flag.Names()[0]
		return !slices.ContainsFunc(given, func(option Option) bool { return option.Name == name })
	})
	app.Before = func(*cli.Context) error {
		app.Flags = all
		return nil
	}
}

// RunAsTyped is Run for a command whose arguments belong to another program, such as pbsdsh.
func RunAsTyped(app *cli.App, args []string) int {
	cli.HelpFlag = nil
	switch strings.Join(args[:min(1, len(args))], "") {
	case "--version":
		fmt.Println("pbs_version =", version.PBS)
		return 0
	case "--help":
		return Report(app, Print(help(app)))
	}
	return Report(app, app.Run(append([]string{app.Name}, args...)))
}

// LineOf returns the command line that Run took apart, for a command to which order or "--" matters.
func LineOf(c *cli.Context) Line { return c.App.Metadata["line"].(Line) }

// ArgsOf returns the arguments of Run as they were typed.
func ArgsOf(c *cli.Context) []string { return c.App.Metadata["args"].([]string) }

type usageError struct{ error }

// Usagef returns a mistake in how a command was called. Such a command exits 2.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// IsUsage reports whether an error is from Usagef.
func IsUsage(err error) bool {
	_, misused := errors.AsType[usageError](err)
	return misused
}

// Exit returns an error that only sets the exit status, or nil for 0.
func Exit(status int) error {
	if status &= 0xff; status != 0 {
		return cli.Exit("", status)
	}
	return nil
}

// Report prints an error, and returns the exit status for it.
func Report(app *cli.App, err error) int {
	if err == nil {
		return 0
	}
	if err.Error() != "" {
		Warn(app.Name, err.Error())
	}
	if IsUsage(err) {
		fmt.Fprintf(os.Stderr, "usage: %s [options] %s\n       %[1]s --help\n", app.Name, app.ArgsUsage)
		return 2
	}
	if exit, ok := errors.AsType[cli.ExitCoder](err); ok {
		return exit.ExitCode()
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return max(int(refusal.Code)&0xff, 1)
	}
	return 1
}

// Warn prints "command: text" on standard error. The text may quote users and hooks, so it is made safe.
func Warn(command, text string) {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for i, line := range lines {
		lines[i] = render.Safe(line)
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", command, strings.Join(lines, "\n"))
}

// Refusals prints the errors of a request that named several things. The last one sets the exit status.
func Refusals(command string, refusals []*api.Error) (exit error) {
	for _, refusal := range refusals {
		Warn(command, withSubject(refusal))
		exit = Exit(max(int(refusal.Code)&0xff, 1))
	}
	return exit
}

// withSubject names the job where PBS does: after its own words, which come before the cause and the fix.
func withSubject(refusal *api.Error) string {
	text := refusal.Text
	if refusal.Subject == "" || slices.Contains(strings.Fields(text), refusal.Subject) || refusal.Code == api.BadJobID {
		return text
	}
	end := len(text)
	for _, mark := range []string{": ", "; "} {
		if at := strings.Index(text, mark); at >= 0 {
			end = min(end, at)
		}
	}
	if strings.ContainsAny(text[:end], "(0123456789") { // those are not PBS's words
		return refusal.Subject + ": " + text
	}
	return text[:end] + " " + refusal.Subject + text[end:]
}

// OutageExits gives a command its own exit status for when no server answers.
func OutageExits(status int, action cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		err := action(c)
		if client.IsOutage(err) {
			return cli.Exit(err, status)
		}
		return err
	}
}

// JobIDs returns operands without the server names that a table has cut short, so that "17.longn*" is job 17.
func JobIDs(operands []string) []string {
	ids := slices.Clone(operands)
	for i, id := range ids {
		if strings.HasSuffix(id, "*") {
			ids[i], _, _ = strings.Cut(id, ".")
		}
	}
	return ids
}

// List splits a comma-separated value.
func List(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
}

// Users returns the list of -u. Only the server can tell ann@ad.example.com from a user on a host, so each stays whole.
// An empty list is refused, since it would mean everybody, as in: qdel $(qselect -u "$UNSET").
func Users(c *cli.Context) ([]string, error) {
	users := List(strings.Join(c.StringSlice("u"), ","))
	if c.IsSet("u") && len(users) == 0 {
		return nil, Usagef("-u names no user; for all users, leave it out")
	}
	return users, nil
}
