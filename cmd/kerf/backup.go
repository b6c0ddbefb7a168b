package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/render"
	"github.com/kerf-hpc/kerf/server"
)

func init() {
	commands = append(commands, &cli.Command{
		Name: "backup", Usage: "copy a running server's jobs, settings, history, accounting and keys to a file", ArgsUsage: "FILE|-",
		Description: "Of a damaged store it copies all that can be read, names the damage, keeps the file that it replaces, and exits 1.",
		Flags:       []cli.Flag{dirFlag()}, Action: flagsAnywhere(backup),
	}, &cli.Command{
		Name: "restore", Usage: "bring a server back to a backup; what it held is set aside", ArgsUsage: "FILE",
		Description: "It first says what it will discard, and on a terminal asks whether to go on.\n" +
			"A running server takes the backup at once, and a stopped one at its next start.\n" +
			"It is then the cluster's only server, so stop the others first.",
		Flags: []cli.Flag{dirFlag(), &cli.BoolFlag{
			Name: "salvage", DisableDefaultText: true, Usage: "take no backup, but keep what comes before the damage in a stopped server's journal",
		}, &cli.BoolFlag{
			Name: "dry-run", DisableDefaultText: true, Usage: "only say what would be discarded",
		}, &cli.BoolFlag{
			Name: "yes", DisableDefaultText: true, Usage: "do not ask, even on a terminal",
		}},
		Action: flagsAnywhere(restore),
	})
}

func backup(c *cli.Context, operands []string) error {
	if len(operands) != 1 {
		return errors.New("name one file for the backup, or - for standard output")
	}
	dir, err := clusterDir(c)
	if err != nil {
		return err
	}
	var lacks []error
	path := operands[0]
	err = writeOutput(path, func(w io.Writer) (err error) {
		lacks, err = server.Backup(dir, w)
		switch {
		case err != nil || path == "-":
			return err
		case len(lacks) > 0:
			return keepLastWhole(path)
		}
		return retireLastWhole(path)
	})
	if err != nil || len(lacks) == 0 {
		return err
	}
	return fmt.Errorf("the backup is written, but has only what could be read of a damaged store:\n%w", errors.Join(lacks...))
}

const lastWholeEnding = ".before-damage"

// keepLastWhole keeps the backup that one of a damaged store is about to replace, since a repair will need it.
// Later ones are not kept in its place.
func keepLastWhole(path string) error {
	kept := path + lastWholeEnding
	err := os.Link(path, kept)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil && !errors.Is(err, fs.ErrExist):
		return fmt.Errorf("the store is damaged, and the backup in %s may be the last whole one: name another file (%w)", path, err)
	}
	fmt.Fprintf(os.Stderr, "kerf: an earlier backup is kept as %s; remove it after the repair\n", kept)
	return nil
}

// retireLastWhole makes way for keepLastWhole, should the store be damaged once more.
func retireLastWhole(path string) error {
	kept := path + lastWholeEnding
	if info, err := os.Stat(kept); err == nil {
		return os.Rename(kept, kept+info.ModTime().Format("-20060102-150405"))
	}
	return nil
}

// serverDir is clusterDir for a command that must not be given a host's folder.
func serverDir(c *cli.Context) (string, error) {
	dir, err := clusterDir(c)
	if err != nil {
		return "", err
	}
	settings, err := daemon.Load(dir)
	if err == nil && settings.Kind == daemon.Mom {
		err = fmt.Errorf("%s is a host's folder: give a server's with --dir", dir)
	}
	return dir, err
}

func restore(c *cli.Context, operands []string) error {
	salvage := c.Bool("salvage")
	if salvage && len(operands) > 0 || !salvage && len(operands) != 1 {
		return errors.New(`give either one file from "kerf backup", or --salvage`)
	}
	dir, err := serverDir(c)
	if err != nil {
		return err
	}
	pid, err := daemon.Running(dir)
	switch {
	case err != nil:
		return err
	case salvage:
		return salvageJournal(c, dir, pid)
	}
	forecast, err := server.ForecastRestore(dir, operands[0], pid != 0)
	if err != nil {
		return err
	}
	if pid != 0 && !c.Bool("dry-run") {
		if err := checkAlone(c); err != nil {
			return err
		}
	}
	if agreed, err := announce(c, forecast); !agreed {
		return err
	}
	if err := server.Restore(dir, operands[0]); err != nil {
		return err
	}
	pid, err = daemon.Running(dir) // the question may have taken long
	if err != nil {
		return err
	}
	if pid == 0 {
		tellToStart(dir)
		return nil
	}
	if err := syscall.Kill(pid, daemon.Reopen); err != nil {
		return err
	}
	return awaitServer(c, dir, pid, func(status clusterStatus) bool { return status.Leader != "" })
}

func salvageJournal(c *cli.Context, dir string, pid int) error {
	if pid != 0 {
		return errors.New(`--salvage is for a server that will not start, and this one runs: stop it first, or restore a backup`)
	}
	if server.HasStore(dir) {
		if agreed, err := announce(c, server.ForecastSalvage(dir)); !agreed {
			return err
		}
	}
	if err := server.Salvage(dir); err != nil {
		return err
	}
	tellToStart(dir)
	return nil
}

func tellToStart(dir string) {
	fmt.Fprintf(os.Stderr, "kerf: start the daemon in %s to finish; it will be the only server, so keep any others stopped\n", dir)
}

// announce says what will be discarded, and reports whether to go on. A script is not asked.
func announce(c *cli.Context, forecast server.Forecast) (agreed bool, err error) {
	say := func(start, text string) { fmt.Fprintln(os.Stderr, start+render.Safe(text)) }
	say("kerf: ", forecast.About)
	if len(forecast.Discards) > 0 {
		say("kerf: ", "going back to it discards")
	}
	for _, loss := range forecast.Discards {
		say("  - ", loss)
	}
	for _, note := range forecast.Notes {
		say("kerf: ", note)
	}
	if c.Bool("dry-run") {
		return false, nil
	}
	if len(forecast.Discards) == 0 || c.Bool("yes") || !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stderr.Fd())) {
		return true, nil
	}
	fmt.Fprint(os.Stderr, "Go on? [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return false, errors.New("nothing was changed")
	}
	return true, nil
}

func checkAlone(c *cli.Context) error {
	status, err := fetchStatus(c)
	if err != nil {
		return fmt.Errorf("%w; stop this server and the others, and run this again", err)
	}
	if status.answering() > 1 {
		return errors.New("other servers are running, and would go on without the backup: stop them first, and let them join again afterwards")
	}
	return nil
}

// awaitServer returns once a server that was told to open its store again has done so, and its status is good enough.
func awaitServer(c *cli.Context, dir string, pid int, enough func(clusterStatus) bool) error {
	for ; ; time.Sleep(20 * time.Millisecond) {
		if now, err := daemon.Running(dir); err != nil || now != pid {
			return errors.New("the server stopped while it opened its store again: see its log")
		}
		if server.Restoring(dir) {
			continue
		}
		if status, err := fetchStatus(c); err == nil && enough(status) {
			return nil
		}
	}
}
