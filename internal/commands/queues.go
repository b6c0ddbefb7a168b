package commands

import (
	"cmp"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
)

// everyObject is the name that stands for all objects of a kind.
const everyObject = "@default"

// queueSwitch returns a command that sets one attribute of the queues that it is given.
func queueSwitch(name, usage, attribute, value string) func() *cli.App {
	set := func(c *cli.Context, conn *client.Conn) error {
		if c.NArg() == 0 {
			return cmdline.Usagef("name at least one queue, or @ for all")
		}
		refusals, err := eachOf(c.Args().Slice(), func(operand string) error {
			queue, server, _ := strings.Cut(operand, "@")
			if err := cmdline.CheckServer(conn, server); err != nil {
				return err
			}
			return setObject(conn, api.Queue, cmp.Or(queue, everyObject), attr.Setting{Name: attribute, Value: value})
		})
		return cmp.Or(err, cmdline.Refusals(name, refusals))
	}
	return func() *cli.App {
		return &cli.App{Name: name, Usage: usage, ArgsUsage: "QUEUE...", Action: refusalExits(2, connected(set))}
	}
}

func setObject(conn *client.Conn, kind api.Object, name string, settings ...attr.Setting) error {
	_, err := client.Call(conn, api.Manage, api.Directive{Verb: api.Set, Object: kind, Names: []string{name}, Settings: settings})
	return err
}

// eachOf goes on past the operands that the server refuses. Only an outage stops it.
func eachOf(operands []string, do func(string) error) (refusals []*api.Error, outage error) {
	for _, operand := range operands {
		if err := do(operand); client.IsOutage(err) {
			return refusals, err
		} else if err != nil {
			refusal := api.AsError(err)
			refusal.Subject = cmp.Or(refusal.Subject, operand)
			refusals = append(refusals, refusal)
		}
	}
	return refusals, nil
}
