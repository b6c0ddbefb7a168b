package main

import (
	"cmp"
	"errors"
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/clusterapi"
)

func init() {
	commands = append(commands, &cli.Command{
		Name: "profile", Usage: `profile the daemon on this host, for "go tool pprof"`, ArgsUsage: "cpu|heap|allocs|goroutine",
		Flags: []cli.Flag{
			dirFlag(),
			&cli.UintFlag{Name: "seconds", Value: 10, Usage: "how `long` a cpu profile lasts"},
			&cli.StringFlag{Name: "o", TakesFile: true, Usage: "the `file` to write, or - for standard output (default: KIND.pprof)"},
		},
		Action: flagsAnywhere(profile),
	})
}

func profile(c *cli.Context, operands []string) error {
	if len(operands) != 1 {
		return errors.New("name one profile: cpu, heap, allocs or goroutine")
	}
	order := clusterapi.ProfileOrder{Kind: operands[0], Duration: time.Duration(min(c.Uint("seconds"), 1e9)) * time.Second}
	if c.IsSet("seconds") && order.Kind != "cpu" {
		return errors.New("--seconds is for a cpu profile; the others show one moment")
	}
	data, err := askDaemon(c, clusterapi.Profile, order)
	if err != nil {
		return err
	}
	return writeOutput(cmp.Or(c.String("o"), order.Kind+".pprof"), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
