package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/doctor"
	"github.com/kerf-hpc/kerf/internal/render"
	"github.com/kerf-hpc/kerf/server"
)

func init() {
	commands = append(commands, &cli.Command{
		Name: "doctor", Usage: "check this host, and say how to mend what is wrong",
		Description: "Checks the daemon, its folder, every file of a server's store, the way to the server,\n" +
			"the clock, user look-up, cgroups, the GPU driver, Kerf's programs and who can read its tokens.\n" +
			"It changes nothing. Run it as the daemon's user. Exits 1 if a check fails.",
		Flags: []cli.Flag{
			dirFlag(), &cli.StringFlag{Name: "F", Usage: "print as `json`"},
			&cli.StringSliceFlag{Name: "user", Usage: "also check that the user of this `name` can run jobs here"},
			&cli.StringFlag{Name: "join", TakesFile: true, Usage: "try the servers of a `token`, or of a file that holds one, without joining"},
		},
		Before: noOperands, Action: examine,
	})
}

func examine(c *cli.Context) (err error) {
	if c.IsSet("F") && !strings.EqualFold(c.String("F"), "json") {
		return fmt.Errorf("illegal -F value %+.40q; use json", c.String("F"))
	}
	options := doctor.Options{Root: os.DirFS("/"), Users: c.StringSlice("user"), Store: server.CheckStore}
	if options.Dir, err = clusterDir(c); err != nil {
		return err
	}
	if c.IsSet("join") {
		token, err := readToken(c.String("join"))
		if err != nil {
			return err
		}
		options.Token = &token
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	options.Programs = filepath.Dir(self)
	findings := doctor.Examine(c.Context, options)
	if c.IsSet("F") {
		out := json.NewEncoder(os.Stdout)
		out.SetIndent("", "  ")
		err = out.Encode(map[string][]doctor.Finding{"findings": findings})
	} else {
		printFindings(findings)
	}
	for _, finding := range findings {
		if finding.Verdict == doctor.Failure {
			return cli.Exit("", 1)
		}
	}
	return err
}

func printFindings(findings []doctor.Finding) {
	for _, finding := range findings {
		fmt.Printf("%-4s  %-8s  %s\n", finding.Verdict, finding.Check, render.Safe(finding.Seen))
		if finding.Fix != "" {
			fmt.Printf("%14s  fix: %s\n", "", render.Safe(finding.Fix))
		}
	}
}
