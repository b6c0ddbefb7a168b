package manual

import (
	"cmp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// command is a program or one of its subcommands, as the templates see it.
type command struct {
	Path        []string // as typed: kerf, report, usage
	Usage       string
	Operands    string
	Description string
	Options     []option
	Subcommands []*command
}

type option struct {
	Names   []string // with their dashes
	Value   string   // what its value is called; "" for a switch
	Help    string
	Default string
	Offer   offer
}

func describeApp(app *cli.App) *command {
	return describe(nil, &cli.Command{
		Name: app.Name, Usage: app.Usage, ArgsUsage: app.ArgsUsage, Description: app.Description, Flags: app.Flags, Subcommands: app.Commands,
	})
}

func describe(parent []string, source *cli.Command) *command {
	c := &command{Path: append(slices.Clip(parent), source.Name), Usage: source.Usage, Operands: source.ArgsUsage, Description: source.Description}
	for _, flag := range source.VisibleFlags() {
		c.Options = append(c.Options, c.describeFlag(flag.(cli.DocGenerationFlag)))
	}
	for _, sub := range source.VisibleCommands() {
		if sub.Name != "help" { // urfave/cli's own, which contains itself
			c.Subcommands = append(c.Subcommands, describe(c.Path, sub))
		}
	}
	slices.SortFunc(c.Subcommands, func(a, b *command) int { return strings.Compare(a.Name(), b.Name()) })
	return c
}

func (c *command) describeFlag(flag cli.DocGenerationFlag) option {
	o := option{Help: strings.ReplaceAll(flag.GetUsage(), "`", "")}
	for _, name := range flag.Names() {
		o.Names = append(o.Names, "--"[:min(len(name), 2)]+name)
	}
	if !flag.TakesValue() {
		return o
	}
	_, placeholder, _ := strings.Cut(flag.GetUsage(), "`")
	placeholder, _, _ = strings.Cut(placeholder, "`")
	o.Value = strings.ToUpper(cmp.Or(placeholder, "value"))
	if value := flag.GetValue(); value != "0" && value != "0s" {
		o.Default = value
	}
	o.Offer = c.offerFor(o)
	return o
}

// Name returns the last word of the command.
func (c *command) Name() string { return c.Path[len(c.Path)-1] }

// Typed returns all its words.
func (c *command) Typed() string { return strings.Join(c.Path, " ") }

// Page returns the name of its man page.
func (c *command) Page() string { return strings.Join(c.Path, "-") }

// All returns the command and those beneath it.
func (c *command) All() []*command {
	all := []*command{c}
	for _, sub := range c.Subcommands {
		all = append(all, sub.All()...)
	}
	return all
}
