package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/vnode"
)

func init() {
	commands = append(commands, &cli.Command{
		Name:      "reboot",
		Usage:     "drain hosts, and restart each as it empties",
		ArgsUsage: "HOSTS...",
		Description: `HOSTS may have ranges, as gpu[01-06]. Each takes no new job, runs the server's reboot_program
once its last job has ended, and takes jobs again when it is back and healthy.`,
		Flags:  []cli.Flag{dirFlag(), &cli.BoolFlag{Name: "cancel", Usage: "let the hosts take jobs again, without a restart"}},
		Action: flagsAnywhere(reboot),
	})
}

func reboot(c *cli.Context, operands []string) error {
	if len(operands) == 0 {
		return errors.New("name the hosts to reboot, as gpu[01-06]")
	}
	hosts, err := vnode.ExpandNames(strings.Join(operands, ","))
	if err != nil {
		return err
	}
	setting := attr.Setting{Name: "reboot", Value: strconv.FormatBool(!c.Bool("cancel"))}
	_, err = askDaemon(c, api.Manage, api.Directive{Verb: api.Set, Object: api.Node, Names: hosts, Settings: []attr.Setting{setting}})
	if err == nil && !c.Bool("cancel") {
		fmt.Printf("Draining %s; each restarts once its jobs have ended. pbsnodes shows which still wait.\n", vnode.CompressNames(hosts))
	}
	return err
}
