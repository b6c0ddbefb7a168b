package commands

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/directive"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/render"
)

const qmgrGrammar = `VERB OBJECT [NAME[,NAME]] [ATTRIBUTE[.KEY] =|+=|-= VALUE[,...]]
Verbs: create, delete, set, unset, list, print, import, export, active, quit.
Objects: server, queue, node, resource, sched, hook, account, project, user.
A prefix will do, as in "p s". # begins a comment, ; separates commands, and \ continues a line.
"print server" gives the commands that rebuild the configuration.`

// syntaxStatus is PBS's exit status for a command that qmgr cannot read.
const syntaxStatus = 4

func qmgr() *cli.App {
	return &cli.App{
		Name: "qmgr", Usage: "show and change the configuration",
		Description: "Reads commands from -c, standard input or a prompt. It goes on after an error, and then exits\nwith the status of the last one that failed.\n" + qmgrGrammar,
		Flags: []cli.Flag{
			cmdline.Values("c", "run this `command`"),
			cmdline.Switch("a", "stop at the first error"),
			cmdline.Switch("e", "echo each command"),
			cmdline.Switch("n", "only check the grammar"),
			cmdline.Switch("z", "do not print errors"),
		},
		ArgsUsage: "[SERVER]",
		Action:    cmdline.OutageExits(3, runQmgr),
	}
}

// manager is one run of qmgr.
type manager struct {
	*cli.Context
	conn     *client.Conn
	active   map[api.Object][]string
	numbered bool // errors name their line
	status   int
	done     bool
}

func runQmgr(c *cli.Context) (err error) {
	m := manager{Context: c, active: map[api.Object][]string{}}
	if !c.Bool("n") {
		if m.conn, err = client.Dial(); err != nil {
			return err
		}
		defer m.conn.Close()
		for _, name := range c.Args().Slice() {
			if err := cmdline.CheckServer(m.conn, name); client.IsOutage(err) {
				return err
			} else if err != nil {
				return cmdline.Usagef("%v; give a command with -c, and a file with <", err)
			}
		}
	}
	switch {
	case c.IsSet("c"):
		err = m.script(strings.Join(c.StringSlice("c"), "\n"))
	case term.IsTerminal(int(os.Stdin.Fd())):
		err = m.prompt()
	default:
		var text []byte
		if text, err = readBounded(os.Stdin); err == nil {
			m.numbered = true
			err = m.script(string(text))
		}
	}
	return cmp.Or(err, cmdline.Exit(m.status))
}

func readBounded(source io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(source, job.MaxScript+1))
	if len(text) > job.MaxScript {
		return nil, fmt.Errorf("the input is over the limit of %d MiB", job.MaxScript>>20)
	}
	return text, err
}

func (m *manager) prompt() error {
	fd := int(os.Stdin.Fd())
	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stdout}, "Qmgr: ")
	for pending := ""; !m.done; {
		cooked, err := term.MakeRaw(fd)
		if err != nil {
			return err
		}
		if cols, rows, err := term.GetSize(fd); err == nil && cols > 0 {
			_ = editor.SetSize(cols, rows)
		}
		line, err := editor.ReadLine()
		if err = cmp.Or(term.Restore(fd, cooked), err); errors.Is(err, io.EOF) {
			return cmdline.Print([]byte("\n"))
		}
		if pending += line + "\n"; err == nil && !strings.HasSuffix(line, `\`) {
			pending, err = "", m.script(pending)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// script goes on after every error but an outage.
func (m *manager) script(text string) error {
	statements := directive.Parse(text)
	for i, statement := range statements {
		if m.done = m.done || statement.Directive.Verb == directive.Quit; m.done {
			break
		}
		if m.Bool("e") {
			fmt.Println(render.Safe(statement.Text))
		}
		err := statement.Err
		if err == nil && !m.Bool("n") {
			err = m.execute(statement)
		}
		if err != nil && m.redefinesFirstQueue(statements[i:], err) {
			err = nil
		}
		if client.IsOutage(err) {
			return err
		}
		if err != nil {
			m.status, m.done = m.report(statement, err), m.Bool("a")
		}
	}
	return nil
}

func (m *manager) where(statement directive.Statement) string {
	if !m.numbered {
		return ""
	}
	return fmt.Sprintf(" (line %d)", statement.Line)
}

// report prints an error as PBS does, and returns its exit status.
func (m *manager) report(statement directive.Statement, err error) int {
	text, status := "qmgr: "+render.Safe(err.Error())+m.where(statement), 1
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		text = fmt.Sprintf("qmgr obj=%s svr=default: %s%s\nqmgr: Error (%d) returned from server",
			render.Safe(cmp.Or(refusal.Subject, strings.Join(statement.Directive.Names, ","))), render.Safe(err.Error()), m.where(statement), refusal.Code)
		status = max(int(refusal.Code)&0xff, 1)
	} else if statement.Err != nil {
		status = syntaxStatus
	}
	if !m.Bool("z") {
		fmt.Fprintln(os.Stderr, text)
	}
	return status
}

func (m *manager) execute(statement directive.Statement) (err error) {
	for _, server := range statement.Servers {
		if err := cmdline.CheckServer(m.conn, server); err != nil {
			return err
		}
	}
	d := statement.Directive
	if len(d.Names) == 0 && d.Verb != directive.Active {
		d.Names = m.active[d.Object]
	}
	switch d.Verb {
	case directive.Help:
		return cmdline.Print([]byte(qmgrGrammar + "\n"))
	case directive.Active:
		m.active[d.Object] = d.Names
		return nil
	case api.List:
		return m.list(d)
	case api.Print:
		return m.print(d)
	case api.Import:
		if d.Content == nil {
			if d.Content, err = readImport(statement); err != nil {
				return err
			}
		}
	}
	managed, err := client.Call(m.conn, api.Manage, d)
	for _, warning := range managed.Warnings {
		cmdline.Warn("qmgr", "warning: "+warning+m.where(statement))
	}
	if err == nil && d.Verb == api.Export {
		err = writeExport(statement, managed.Content)
	}
	return err
}

func readImport(statement directive.Statement) (content []byte, err error) {
	source := os.Stdin
	if statement.File != "-" {
		if source, err = os.Open(statement.File); err != nil {
			return nil, err
		}
		defer source.Close()
	}
	if statement.Base64 {
		return readBounded(base64.NewDecoder(base64.StdEncoding, source))
	}
	return readBounded(source)
}

func writeExport(statement directive.Statement, content []byte) error {
	if statement.Base64 {
		content = appendBase64(nil, content)
	}
	if statement.File == "" || statement.File == "-" {
		return cmdline.Print(content)
	}
	return os.WriteFile(statement.File, content, 0o600)
}
