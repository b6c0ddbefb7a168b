package task

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/stream"
)

const maxCopies = 1 << 16

// Pbsdsh returns the command pbsdsh, for cmdline.RunAsTyped.
func Pbsdsh() *cli.App {
	return &cli.App{
		Name:        "pbsdsh",
		Usage:       "run a command once for each line of this job's PBS_NODEFILE",
		ArgsUsage:   "[--] COMMAND [ARGUMENT...]",
		Description: "Tasks have the caller's folder and variables, and their host's own GPUs. The status is that of the first that failed.",
		Flags: []cli.Flag{
			cmdline.Switch("u", "run it once on each host"),
			&cli.IntFlag{Name: "n", Usage: "run it only for line `INDEX`, counted from 0 and going round the lines", DefaultText: "all"},
			&cli.IntFlag{Name: "c", Usage: "run this many `COPIES`, going round the lines", DefaultText: "all"},
			cmdline.Value("h", "run it once on that `HOST`"),
			cmdline.Switch("s", "run one task after another"),
			cmdline.Switch("o", "do not wait for the tasks, and drop their output"),
			cmdline.Switch("v", "report the status of every task, or with -o its start"),
		},
		Action: pbsdsh,
	}
}

// target is a line of the node file, or a host that has none.
type target struct {
	host string
	line int // -1 for the host's first
}

func runningJob(id string) (*job.Job, error) {
	conn, err := client.Dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	j, err := client.Call(conn, api.Wait, api.WaitFor{Job: id, Start: true})
	if err == nil && (!j.State.Active() || j.Run == nil) {
		err = fmt.Errorf("job %s is not running", id)
	}
	return &j, err
}

// candidatesOf returns the targets that -n and -c count through.
func candidatesOf(c *cli.Context, j *job.Job) ([]target, error) {
	var all []target
	switch {
	case c.IsSet("h") && (c.String("h") == "" || c.Bool("u") || c.IsSet("n")):
		return nil, cmdline.Usagef("-h names one host, so give it a name, and leave out -u and -n")
	case c.IsSet("h"):
		return []target{{c.String("h"), -1}}, nil
	case c.Bool("u"):
		for _, host := range j.Run.Placement.Hosts() {
			all = append(all, target{host, -1})
		}
		return all, nil
	}
	nodes, err := momapi.Nodes(j)
	for line, host := range nodes {
		all = append(all, target{host, line})
	}
	return all, err
}

func targetsOf(c *cli.Context, j *job.Job) ([]target, error) {
	all, err := candidatesOf(c, j)
	if err != nil {
		return nil, err
	}
	index, copies := c.Int("n"), c.Int("c")
	switch {
	case len(all) == 0:
		return nil, cmdline.Usagef("PBS_NODEFILE is empty, as every chunk has mpiprocs=0; use -u")
	case c.IsSet("n") && c.IsSet("c"):
		return nil, cmdline.Usagef("give -n or -c, not both")
	case index < 0 || c.IsSet("c") && (copies < 1 || copies > maxCopies):
		return nil, cmdline.Usagef("-n is 0 or more, and -c is 1 to %d", maxCopies)
	case c.IsSet("n"):
		return []target{all[index%len(all)]}, nil
	}
	targets := make([]target, cmp.Or(copies, len(all)))
	for i := range targets {
		targets[i] = all[i%len(all)]
	}
	return targets, nil
}

func pbsdsh(c *cli.Context) error {
	jobID := os.Getenv("PBS_JOBID")
	if jobID == "" {
		return errOutside
	}
	if c.NArg() == 0 {
		return cmdline.Usagef("give a command")
	}
	if c.Bool("s") && c.Bool("o") {
		return cmdline.Usagef("-s waits for each task and -o for none; give one of them")
	}
	j, err := runningJob(jobID)
	if err != nil {
		return err
	}
	targets, err := targetsOf(c, j)
	if err != nil {
		return err
	}
	d := &dsh{start: inherited(), detach: c.Bool("o"), verbose: c.Bool("v")}
	d.start.Command, d.start.NoInput, d.start.NoOutput = c.Args().Slice(), true, d.detach
	sessions, statuses := make([]session, len(targets)), make([]int, len(targets))
	for i, target := range targets {
		sessions[i] = newSession(jobID, target.host)
	}
	caught := catchSignals()
	go func() {
		first := <-caught
		d.interrupted.Store(true)
		caught <- first
		relaySignals(caught, sessions...)
	}()
	var all sync.WaitGroup
	for i, target := range targets {
		all.Go(func() { statuses[i] = d.run(i, sessions[i], target) })
		if c.Bool("s") {
			all.Wait()
		}
	}
	all.Wait()
	return cmdline.Exit(cmp.Or(statuses...))
}

// dsh is what the tasks of one pbsdsh share.
type dsh struct {
	start           stream.Start
	detach, verbose bool
	interrupted     atomic.Bool
	printing        sync.Mutex
}

func (d *dsh) run(index int, s session, target target) int {
	if d.interrupted.Load() {
		return 1
	}
	status, err := d.relay(s, target)
	if err != nil {
		cmdline.Warn("pbsdsh", fmt.Sprintf("task %d on %s: %v", index, target.host, err))
		return 254
	}
	switch {
	case d.detach && d.verbose:
		cmdline.Warn("pbsdsh", fmt.Sprintf("task %d on %s started", index, target.host))
	case status != 0 || d.verbose:
		cmdline.Warn("pbsdsh", fmt.Sprintf("task %d on %s exit status %d", index, target.host, status))
	}
	return status
}

func (d *dsh) relay(s session, target target) (int, error) {
	l, err := s.dial()
	if err != nil {
		return 0, err
	}
	defer l.close()
	start := d.start
	start.Node = target.line + 1
	if _, err := l.call(stream.Call{Start: &start}); err != nil || d.detach {
		return 0, err
	}
	stdout, stderr := &lineWriter{to: os.Stdout, turn: &d.printing}, &lineWriter{to: os.Stderr, turn: &d.printing}
	status, err := l.relayOutput(stdout, stderr)
	return status, cmp.Or(err, stdout.flush(len(stdout.held)), stderr.flush(len(stderr.held)))
}

// lineWriter keeps the lines of one task from being cut by those of another.
type lineWriter struct {
	to   io.Writer
	turn *sync.Mutex
	held []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	const longestLine = 64 << 10
	w.held = append(w.held, data...)
	whole := bytes.LastIndexAny(w.held, "\r\n") + 1
	if len(w.held)-whole > longestLine {
		whole = len(w.held)
	}
	return len(data), w.flush(whole)
}

func (w *lineWriter) flush(count int) error {
	if count == 0 {
		return nil
	}
	w.turn.Lock()
	defer w.turn.Unlock()
	_, err := w.to.Write(w.held[:count])
	w.held = append(w.held[:0], w.held[count:]...)
	return err
}
