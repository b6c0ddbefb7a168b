package qsub

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/task"
)

// interact submits a job and joins the caller to it. The job ends with this process, however that ends.
func interact(conn *client.Conn, request *request) error {
	request.Terminal = describeTerminal()
	notices := noticesFor(request)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	id, err := submit(conn, request)
	if err != nil {
		return err
	}
	tether, err := client.Dial()
	if err != nil {
		return err
	}
	defer tether.Close()
	if _, err := client.Call(tether, api.Tether, api.Tethered{Job: id}); err == nil {
		go keepTethered(tether, id)
	}
	var caught atomic.Int32
	go deleteOnSignal(signals, id, &caught)

	status, err := attend(conn, id, notices, request.value("Join_Path"))
	switch {
	case caught.Load() != 0:
		return cli.Exit(fmt.Sprintf("job %s deleted", id), 128+int(caught.Load()))
	case err != nil:
		return err
	case request.Command != nil || request.blocks():
		return cmdline.Exit(status)
	}
	return nil // as in PBS, whatever the shell's last command did
}

func noticesFor(request *request) io.Writer {
	switch {
	case request.hideID:
		return io.Discard
	case request.Terminal.PTY:
		return os.Stdout
	}
	return os.Stderr // without a terminal, standard output is the job's alone
}

func attend(conn *client.Conn, id string, notices io.Writer, join string) (int, error) {
	fmt.Fprintf(notices, "qsub: waiting for job %s to start\n", id)
	j, err := await(conn, api.WaitFor{Job: id, Start: true})
	if err != nil {
		return 0, err
	}
	if j.State.Over() {
		return 0, fmt.Errorf("job %s apparently deleted%s", id, because(j))
	}
	fmt.Fprintf(notices, "qsub: job %s ready\n\n", id)
	status, err := interactJoined(id, join)
	if err == nil {
		fmt.Fprintf(notices, "\nqsub: job %s completed\n", id)
	}
	return status, err
}

// interactJoined sends both of the job's streams to the one of this process that -j names.
func interactJoined(id, join string) (int, error) {
	stdout, stderr := os.Stdout, os.Stderr
	defer func() { os.Stdout, os.Stderr = stdout, stderr }()
	switch strings.ToLower(join) {
	case "oe":
		os.Stderr = stdout
	case "eo":
		os.Stdout = stderr
	}
	return task.Interact(id)
}

func describeTerminal() *job.Terminal {
	terminal := &job.Terminal{Term: os.Getenv("TERM")}
	if cols, rows, err := term.GetSize(int(os.Stdin.Fd())); err == nil {
		terminal.PTY, terminal.Rows, terminal.Cols = true, uint16(rows), uint16(cols)
	}
	return terminal
}

// keepTethered ties the job anew each time that the daemon has restarted.
func keepTethered(conn *client.Conn, id string) {
	for {
		conn.Idle()
		if _, err := client.Call(conn, api.Tether, api.Tethered{Job: id}); err != nil && !client.IsOutage(err) {
			return
		}
	}
}

// deleteOnSignal ends the job, which ends the wait or the session in the ordinary way. A second signal ends qsub itself.
func deleteOnSignal(signals chan os.Signal, id string, caught *atomic.Int32) {
	caught.Store(int32((<-signals).(syscall.Signal)))
	signal.Stop(signals)
	if conn, err := client.Dial(); err == nil {
		defer conn.Close()
		// Should this fail, the tether ends the job.
		_, _ = client.Call(conn, api.Control, api.Order{Action: api.Delete, Jobs: []string{id}, Force: true})
	}
}
