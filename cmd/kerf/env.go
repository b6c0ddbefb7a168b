package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/render"
)

func init() {
	commands = append(commands, &cli.Command{
		Name: "env", Usage: `print shell lines that set KERF_DIR and PATH, for eval "$(kerf env)"`,
		Flags: []cli.Flag{dirFlag()}, Before: noOperands, Action: printEnv,
	})
}

func printEnv(c *cli.Context) error {
	dir, err := clusterDir(c)
	if err != nil {
		return err
	}
	if _, err := os.Stat(dir); err != nil { // no cluster yet, so name the one that "kerf up" will make
		if dir, err = filepath.Abs(newDir(c)); err != nil {
			return err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	_, err = fmt.Printf("export KERF_DIR=%s\nexport PATH=%s:\"$PATH\"\n", render.ShellWord(dir), render.ShellWord(filepath.Dir(self)))
	return err
}
