// Package hookrun runs a site's hooks, for the server and for the MOM.
package hookrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/momapi"
)

// The content types of "import hook".
const (
	Python     = "application/x-python"
	Executable = "application/x-executable"
	Config     = "application/x-config"
)

// The seconds of alarm and freq for a hook that sets none.
const (
	DefaultAlarm = 30
	DefaultFreq  = 120
)

// maxRunning bounds the processes that a burst of requests can start. A hook's alarm starts when it does.
const maxRunning = 256

// closeTime bounds the wait of Close for runs that are stuck in a Lookup.
const closeTime = 2 * time.Second

// Runner runs hooks. It is safe for concurrent use, and starts nothing until a hook has to run.
type Runner struct {
	dir    string
	log    *slog.Logger
	slots  chan struct{}
	closed context.Context
	close  context.CancelFunc
	python interpreter
}

// New returns a runner whose hooks start in dir, a private folder that it makes when needed.
func New(dir string, log *slog.Logger) *Runner {
	r := &Runner{dir: dir, log: log, slots: make(chan struct{}, maxRunning), python: interpreter{preparing: map[string]int{}}}
	r.closed, r.close = context.WithCancel(context.Background())
	return r
}

// Close kills the hooks that run, and the interpreter.
func (r *Runner) Close() {
	r.close()
	// Runs find their children through their workers, so those must not die first.
	for deadline := time.Now().Add(closeTime); len(r.slots) > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	r.python.stop()
}

// Any reports whether a hook would run at the event.
func Any(all []momapi.Hook, event hooks.Event) bool {
	return slices.ContainsFunc(all, func(hook momapi.Hook) bool { return runsAt(&hook, event) })
}

func runsAt(hook *momapi.Hook, event hooks.Event) bool {
	return hook.Enabled && len(hook.Source) > 0 && slices.Contains(hook.Events, string(event))
}

// Run runs the event's hooks by their order and then their name, until one rejects.
// Each sees the changes of those before it. Ending ctx kills the hook that runs, and rejects.
func (r *Runner) Run(ctx context.Context, all []momapi.Hook, request Request) Result {
	var due []*momapi.Hook
	for i := range all {
		if runsAt(&all[i], request.Event) {
			due = append(due, &all[i])
		}
	}
	slices.SortFunc(due, func(a, b *momapi.Hook) int {
		return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(a.Name, b.Name))
	})
	var result Result
	for _, hook := range due {
		out, err := r.runOne(ctx, hook, &request)
		if err != nil {
			failed := r.failure(hook, &request, err, result.Vnodes)
			failed.Labels = result.Labels
			return failed
		}
		result.Vnodes = append(result.Vnodes, vnodeChanges(hook.Name, &out)...)
		result.addLabels(&out)
		result.Stdout, result.Stderr = result.Stdout+out.Stdout, result.Stderr+out.Stderr
		if out.Reject != nil {
			message := cmp.Or(plain(*out.Reject), fmt.Sprintf("%s request rejected by '%s'", request.Event, hook.Name))
			result.Rejection, result.Hook, result.Delete, result.Settings, result.Variables = message, hook.Name, out.Delete, nil, nil
			if request.Event == hooks.RunJob {
				result.Settings = settingsOf(&out)
			}
			return result
		}
		request.adopt(&out, &result)
	}
	result.Env, result.Argv = request.Env, request.Argv
	return result
}

var errCancelled = errors.New("was stopped, as its request was withdrawn")

func (r *Runner) failure(hook *momapi.Hook, request *Request, err error, vnodes []VnodeChange) Result {
	cause := fmt.Sprintf("hook '%s' %s", hook.Name, oneLine(err.Error()))
	result := Result{Rejection: "request rejected as filter " + cause, Hook: hook.Name, Vnodes: vnodes}
	if request.Host != nil {
		result.Rejection = fmt.Sprintf("%s %s", request.Event, cause)
	}
	if errors.Is(err, errCancelled) {
		return result
	}
	result.Failed = true
	r.log.Error("hook failed", "hook", hook.Name, "event", request.Event, "job", request.JobID, "cause", err)
	if request.Host == nil {
		result.Rejection += ". Please inform Admin"
	} else if hook.FailAction == offlineVnodes {
		result.Vnodes = append(vnodes, VnodeChange{Name: request.Host.Name, Offline: true, Comment: result.Rejection})
	}
	return result
}

// call is one run of one hook.
type call struct {
	*Request
	hook       *momapi.Hook
	dir        string
	configFile string
	log        *slog.Logger
	logged     int // lines
}

func (r *Runner) runOne(parent context.Context, hook *momapi.Hook, request *Request) (out hooks.Output, err error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	defer context.AfterFunc(r.closed, cancel)()
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	case <-ctx.Done():
		return out, errCancelled
	}
	alarm := cmp.Or(hook.Alarm, DefaultAlarm)
	timed, stop := context.WithTimeout(ctx, time.Duration(alarm)*time.Second)
	defer stop()

	c := &call{Request: request, hook: hook, dir: r.dir, log: r.log.With("hook", hook.Name, "event", request.Event, "job", request.JobID)}
	out, err = r.perform(timed, c)
	switch {
	case err == nil:
		return out, request.allow(&out)
	case ctx.Err() != nil || r.closed.Err() != nil:
		return out, errCancelled
	case timed.Err() != nil:
		return out, fmt.Errorf("got an alarm call after %d s", alarm)
	}
	return out, err
}

func (r *Runner) perform(ctx context.Context, c *call) (hooks.Output, error) {
	if err := c.prepare(); err != nil {
		return hooks.Output{}, fmt.Errorf("could not start: %w", err)
	}
	if c.configFile != "" {
		defer os.Remove(c.configFile)
	}
	if c.hook.ContentType == Executable {
		return c.runProgram(ctx)
	}
	return r.python.run(ctx, c)
}

// prepare gives each run a copy of the configuration, so that no run can change it for another.
func (c *call) prepare() error {
	if err := os.MkdirAll(c.dir, 0o700); err != nil || len(c.hook.Config) == 0 {
		return err
	}
	file, err := os.CreateTemp(c.dir, c.hook.Name+".*.CF")
	if err != nil {
		return err
	}
	_, err = file.Write(cleanText(c.hook.Config))
	if err = errors.Join(err, file.Close()); err != nil {
		os.Remove(file.Name())
		return err
	}
	c.configFile = file.Name()
	return nil
}
