package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

type command = func(ts *testscript.TestScript, neg bool, args []string)

// commands is what a scenario can say beyond testscript's own words. Other files add to it in init.
var commands = map[string]command{
	"up":     plain(0, up),
	"crash":  plain(0, crash),
	"user":   plain(0, switchUser),
	"submit": plain(1, submit),
	"exits":  plain(2, exits),
	"await":  await,
	"state":  plain(2, awaitState),
	"shows":  plain(2, awaitText),
	"attr":   checkAttribute,
	"json":   checkJSON,
}

// patience bounds every wait. Only a failing test uses it up.
const patience = 30 * time.Second

const plainLayout = `name = "head"
[[hosts]]
names = "node1"
ncpus = 32
mem = "64gb"
`

// plain makes a command that cannot be negated, and has at least so many arguments.
func plain(least int, do func(*testscript.TestScript, []string)) command {
	return func(ts *testscript.TestScript, neg bool, args []string) {
		if neg || len(args) < least {
			ts.Fatalf("this command takes at least %d arguments, and no !", least)
		}
		do(ts, args)
	}
}

// run runs a program as the scenario's present user.
func run(ts *testscript.TestScript, args ...string) error {
	args = asUser(ts, args)
	return ts.Exec(args[0], args[1:]...)
}

func asUser(ts *testscript.TestScript, args []string) []string {
	who, err := user.Lookup(ts.Getenv("USER"))
	ts.Check(err)
	if who.Uid == strconv.Itoa(os.Geteuid()) {
		return args
	}
	return append([]string{"setpriv", "--reuid", who.Uid, "--regid", who.Gid, "--init-groups"}, args...)
}

func runProgram(name string) command {
	return func(ts *testscript.TestScript, neg bool, args []string) {
		if err := run(ts, append([]string{name}, args...)...); neg && err == nil {
			ts.Fatalf("unexpected success")
		} else if !neg {
			ts.Check(err)
		}
	}
}

func switchUser(ts *testscript.TestScript, args []string) {
	who, err := user.Current()
	if len(args) > 0 {
		who, err = user.Lookup(args[0])
	}
	ts.Check(err)
	ts.Setenv("USER", who.Username)
	ts.Setenv("LOGNAME", who.Username)
}

func up(ts *testscript.TestScript, args []string) {
	if len(args) == 0 {
		path := ts.MkAbs("layout.toml")
		if _, err := os.Stat(path); err != nil {
			ts.Check(os.WriteFile(path, []byte(plainLayout), 0o644))
		}
		args = []string{"--layout", path}
	}
	// Not through ts.Exec, which kills what it starts once the test is out of time.
	down := exec.Command("env", asUser(ts, []string{"kerf", "down", "--dir", ts.Getenv("KERF_DIR")})...)
	down.Dir, down.Env = ts.MkAbs("."), []string{"PATH=" + ts.Getenv("PATH")}
	ts.Defer(func() { _ = down.Run() })
	ts.Check(run(ts, append([]string{"kerf", "up", "--detach"}, args...)...))
}

func crash(ts *testscript.TestScript, args []string) {
	dir := append(args, ts.Getenv("KERF_DIR"))[0]
	pid, err := strconv.Atoi(strings.TrimSpace(ts.ReadFile(filepath.Join(dir, "kerf.pid"))))
	ts.Check(err)
	ts.Check(syscall.Kill(pid, syscall.SIGKILL))
	until(ts, func() error {
		// A zombie holds nothing, once it is down to its last thread.
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err == nil && !regexp.MustCompile(`(?s)State:\tZ.*Threads:\t1\n`).Match(status) {
			return errors.New("the daemon lives")
		}
		return nil
	})
}

func submit(ts *testscript.TestScript, args []string) {
	ts.Check(run(ts, append([]string{"qsub"}, args[1:]...)...))
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

func exits(ts *testscript.TestScript, args []string) {
	status := 0
	err := run(ts, args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("the exit status is %d, not %s", status, args[0])
	}
}

func until(ts *testscript.TestScript, probe func() error) {
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := probe()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("after %v: %v", patience, err)
		}
		time.Sleep(pause)
	}
}

func compile(ts *testscript.TestScript, pattern string) *regexp.Regexp {
	re, err := regexp.Compile("(?m)" + pattern)
	ts.Check(err)
	return re
}

func await(ts *testscript.TestScript, neg bool, args []string) {
	if len(args) < 2 {
		ts.Fatalf("usage: [!] await PATTERN PROGRAM [ARGUMENT...]")
	}
	pattern := compile(ts, args[0])
	until(ts, func() error {
		if err := run(ts, args[1:]...); err != nil {
			return err
		}
		if pattern.MatchString(ts.ReadFile("stdout")) == neg {
			return fmt.Errorf("matching %#q still gives %v", args[0], neg)
		}
		return nil
	})
}

func awaitText(ts *testscript.TestScript, args []string) {
	pattern := compile(ts, args[1])
	until(ts, func() error {
		text, err := os.ReadFile(ts.MkAbs(args[0]))
		if err == nil && !pattern.Match(text) {
			err = fmt.Errorf("no %#q in %q", args[1], text)
		}
		return err
	})
}

func awaitState(ts *testscript.TestScript, args []string) {
	for _, id := range args[1:] {
		await(ts, false, []string{`^\d\S* .* ` + args[0] + ` \S+ *$`, "qstat", "-x", id})
	}
}

func checkAttribute(ts *testscript.TestScript, neg bool, args []string) {
	if len(args) < 2 {
		ts.Fatalf("usage: [!] attr JOB NAME[.KEY] [PATTERN]")
	}
	ts.Check(run(ts, "qstat", "-xfw", args[0]))
	pattern := `^    ` + regexp.QuoteMeta(args[1]) + ` = (?:` + append(args, ".*")[2] + `)$`
	if compile(ts, pattern).MatchString(ts.ReadFile("stdout")) == neg {
		ts.Fatalf("matching %#q gives %v", pattern, neg)
	}
}

func checkJSON(ts *testscript.TestScript, neg bool, args []string) {
	if len(args) < 1 {
		ts.Fatalf("usage: [!] json KEY[/KEY...] [JSON]")
	}
	var got, want any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &got))
	for key := range strings.SplitSeq(args[0], "/") {
		switch parent := got.(type) {
		case map[string]any:
			got = parent[key]
		case []any:
			got = nil
			if i, err := strconv.Atoi(key); err == nil && i < len(parent) {
				got = parent[i]
			}
		default:
			got = nil
		}
	}
	matches := got != nil
	if len(args) > 1 {
		ts.Check(json.Unmarshal([]byte(args[1]), &want))
		matches = reflect.DeepEqual(got, want)
	}
	if matches == neg {
		ts.Fatalf("%s is %#v", args[0], got)
	}
}
