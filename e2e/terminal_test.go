package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	commands["terminal"] = plain(1, openTerminal)
	commands["type"] = plain(1, func(ts *testscript.TestScript, args []string) {
		keys, err := strconv.Unquote(`"` + args[0] + `"`)
		ts.Check(err)
		_, err = terminalOf(ts).master.WriteString(keys)
		ts.Check(err)
	})
	commands["expect"] = plain(1, func(ts *testscript.TestScript, args []string) { terminalOf(ts).expect(ts, args[0]) })
	commands["resize"] = plain(2, func(ts *testscript.TestScript, args []string) {
		var size pty.Winsize
		_, err := fmt.Sscan(args[0]+" "+args[1], &size.Rows, &size.Cols)
		ts.Check(err)
		ts.Check(pty.Setsize(terminalOf(ts).master, &size))
	})
	commands["kill-terminal"] = plain(0, func(ts *testscript.TestScript, _ []string) { ts.Check(terminalOf(ts).process.Kill()) })
}

// terminal is a program on a pseudo-terminal.
type terminal struct {
	master  *os.File
	process *os.Process
	mu      sync.Mutex
	unread  []byte
}

// terminals holds each scenario's latest.
var terminals sync.Map

func terminalOf(ts *testscript.TestScript) *terminal {
	t, found := terminals.Load(ts)
	if !found {
		ts.Fatalf("no terminal is open")
	}
	return t.(*terminal)
}

func openTerminal(ts *testscript.TestScript, args []string) {
	cmd := exec.Command("env", asUser(ts, args)...) // env looks in the scenario's PATH
	cmd.Dir = ts.MkAbs(".")
	for _, name := range []string{"PATH", "KERF_DIR", "HOME", "USER", "LOGNAME", "TERM", "TZ"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 132})
	ts.Check(err)
	t := &terminal{master: master, process: cmd.Process}
	terminals.Store(ts, t)
	ts.Defer(func() {
		_ = cmd.Process.Kill()
		master.Close()
	})
	go func() {
		_, _ = io.Copy(t, master)
		_ = cmd.Wait()
		fmt.Fprintf(t, "\n[exit %d]\n", cmd.ProcessState.ExitCode())
	}()
}

func (t *terminal) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unread = append(t.unread, data...)
	return len(data), nil
}

func (t *terminal) expect(ts *testscript.TestScript, pattern string) {
	re := compile(ts, pattern)
	until(ts, func() error {
		t.mu.Lock()
		defer t.mu.Unlock()
		found := re.FindIndex(t.unread)
		if found == nil {
			return fmt.Errorf("no %#q in %q", pattern, t.unread)
		}
		t.unread = t.unread[found[1]:]
		return nil
	})
}
