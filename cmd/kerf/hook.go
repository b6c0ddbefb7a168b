package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/hookrun"
	"github.com/kerf-hpc/kerf/internal/layout"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/server/hooktest"
)

func init() {
	commands = append(commands, &cli.Command{
		Name:  "hook",
		Usage: "try a site's hooks",
		Subcommands: []*cli.Command{{
			Name:      "test",
			Usage:     "run a hook against a described job, without a cluster",
			ArgsUsage: "FILE [QSUB-ARGUMENT...]",
			Description: `Shows what the hook in FILE would decide and change. What follows FILE describes the job, as it
would to qsub. The hook really runs, as you: what it does to this machine is done.
Exits 0 if it accepts, 32 if it rejects, and 1 if it fails.`,
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "event", Value: "queuejob", Usage: "one of " + strings.Join(hookrun.Events(), ", ")},
				&cli.StringFlag{Name: "user", Usage: "the job's owner (default: you)"},
				&cli.StringFlag{Name: "alter", Usage: "the `OPTIONS` of qalter, for modifyjob"},
				&cli.PathFlag{Name: "config", Usage: "the hook's configuration `FILE`"},
				&cli.Int64Flag{Name: "alarm", Value: hookrun.DefaultAlarm, Usage: "`SECONDS` after which the hook is killed"},
				&cli.StringFlag{Name: "layout", Usage: "the cluster's queues and hosts, as a `FILE` or a name"},
				&cli.StringFlag{Name: "qmgr", Usage: "qmgr `TEXT` that makes queues and resources, such as that of \"print server\""},
				&cli.StringFlag{Name: "F", Usage: "print as `json`"},
			},
			Action: testHook,
		}},
	})
}

func testHook(c *cli.Context) error {
	asJSON := strings.EqualFold(c.String("F"), "json")
	if c.IsSet("F") && !asJSON {
		return fmt.Errorf("illegal -F value %+q; use json", c.String("F"))
	}
	trial, err := hookTrial(c)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	outcome, err := trial.Run(ctx)
	if err != nil {
		return err
	}
	if asJSON {
		err = json.NewEncoder(os.Stdout).Encode(outcome)
	} else {
		_, err = fmt.Print(outcome)
	}
	if status := map[string]int{hooktest.Rejected: int(api.HookRejected) & 0xff, hooktest.Failed: 1}[outcome.Verdict]; status != 0 {
		return cli.Exit("", status)
	}
	return err
}

func hookTrial(c *cli.Context) (trial hooktest.Trial, err error) {
	if c.NArg() == 0 {
		return trial, errors.New("name the hook's file, as in: kerf hook test rule.py -l select=1:ngpus=2")
	}
	trial = hooktest.Trial{Qsub: c.Args().Tail(), Qalter: strings.Fields(c.String("alter")), Qmgr: c.String("qmgr"), User: c.String("user")}
	if i := slices.IndexFunc(trial.Qsub, isLongOption); i >= 0 && !slices.Contains(trial.Qsub[:i], "--") {
		return trial, fmt.Errorf("put %s before the hook's file; what follows that is for qsub", trial.Qsub[i])
	}
	if me, err := user.Current(); err == nil {
		trial.User = cmp.Or(trial.User, me.Username)
	}
	trial.Group = primaryGroup(trial.User)
	trial.Log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: onlyWhatIsSaid}))
	if c.IsSet("layout") {
		if trial.Layout, err = layout.Load(c.String("layout")); err != nil {
			return trial, err
		}
	}
	trial.Hook, err = hookInFile(c)
	return trial, err
}

func isLongOption(arg string) bool { return len(arg) > 2 && strings.HasPrefix(arg, "--") }

var (
	importsPBS = regexp.MustCompile(`(?m)^\W*(import\s+(\w+\s*,\s*)*pbs\b|from\s+pbs\b)`)
	notInName  = regexp.MustCompile(`\W`)
)

func hookInFile(c *cli.Context) (hook momapi.Hook, err error) {
	path := c.Args().First()
	hook = momapi.Hook{
		Name:   notInName.ReplaceAllString(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), "_"),
		Events: []string{strings.ToLower(c.String("event"))}, Enabled: true, Alarm: c.Int64("alarm"), ContentType: hookrun.Executable,
	}
	if hook.Source, err = os.ReadFile(path); err != nil {
		return hook, err
	} else if len(hook.Source) == 0 {
		return hook, fmt.Errorf("%s is empty", path)
	}
	if importsPBS.Match(hook.Source) && !bytes.HasPrefix(hook.Source, []byte("\x7fELF")) {
		hook.ContentType = hookrun.Python
	}
	if c.IsSet("config") {
		hook.Config, err = os.ReadFile(c.Path("config"))
	}
	return hook, err
}

// primaryGroup gives a user whom this machine does not know a group of the same name.
func primaryGroup(name string) string {
	if account, err := user.Lookup(name); err == nil {
		if group, err := user.LookupGroupId(account.Gid); err == nil {
			return group.Name
		}
	}
	return name
}

func onlyWhatIsSaid(_ []string, a slog.Attr) slog.Attr {
	if slices.Contains([]string{slog.TimeKey, "hook", "event", "job"}, a.Key) {
		return slog.Attr{}
	}
	return a
}
