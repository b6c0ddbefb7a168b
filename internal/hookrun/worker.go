package hookrun

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
)

// worker is the Python process of one run of a hook. It and the daemon exchange lines of JSON.
type worker struct {
	family
	hook            string
	source          []byte
	channel, output *os.File
	allowance       *io.LimitedReader
	messages        *json.Decoder
}

// program is the first message to a worker.
type program struct {
	Hook   string                  `json:"hook"`
	Source string                  `json:"source"`
	Env    map[string]string       `json:"env"`
	Conf   map[string]string       `json:"conf"`
	Names  map[api.Object][]string `json:"names"`

	source      []byte
	dir, server string
}

// pythonEvent is the second.
type pythonEvent struct {
	Input     hooks.Input       `json:"input"`
	Alarm     int64             `json:"alarm"`
	Freq      int64             `json:"freq"`
	Resources map[string]string `json:"resources"` // their types
}

// message is from a worker, and has one of its fields. Died is added by the Python that forked it.
type message struct {
	PID int
	Log *struct {
		Level slog.Level
		Text  string
	}
	Lookup *struct {
		Object api.Object
		Name   string
	}
	Answer *hooks.Output
	Error  string
	Died   *syscall.WaitStatus
}

// found answers a lookup.
type found struct {
	Records map[string]hooks.Attributes `json:"records"`
	Error   string                      `json:"error,omitempty"`
}

func newWorker(channel, output *os.File, hook program) *worker {
	allowance := &io.LimitedReader{R: channel, N: maxOutput}
	return &worker{family: newFamily(), hook: hook.Hook, source: hook.source, channel: channel, output: output,
		allowance: allowance, messages: json.NewDecoder(bufio.NewReader(allowance))}
}

// close ends a worker that is waiting. It may be nil.
func (w *worker) close() {
	if w != nil {
		closeAll(w.channel, w.output)
	}
}

func (w *worker) interruptOn(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = w.channel.SetDeadline(time.Unix(0, 1)) })
}

func (w *worker) send(ctx context.Context, message any) error {
	defer w.interruptOn(ctx)()
	return json.NewEncoder(w.channel).Encode(message)
}

func (w *worker) greet(ctx context.Context, hook program) error {
	defer w.interruptOn(ctx)()
	var hello message
	if err := w.messages.Decode(&hello); err != nil || hello.PID <= 1 {
		return errors.New("python3 did not answer; it must be version 3.6 or later, and the daemon's log has what it said")
	}
	w.pid = hello.PID
	hook.Source, hook.Names, hook.Env = string(cleanText(hook.source)), attributeNames(), map[string]string{markName: w.mark}
	hook.Conf = map[string]string{"PBS_EXEC": filepath.Dir(commandsDir()), "PBS_HOME": hook.dir, "PBS_SERVER": hook.server}
	return w.send(ctx, hook)
}

func (c *call) pythonEvent() (pythonEvent, error) {
	known := c.catalogue()
	types := make(map[string]string, len(known))
	for _, def := range known {
		types[def.Name] = def.Type.String()
	}
	in, err := c.input()
	return pythonEvent{in, cmp.Or(c.hook.Alarm, DefaultAlarm), cmp.Or(c.hook.Freq, DefaultFreq), types}, err
}

// converse serves a worker that has its event, until it answers or fails. Then it kills it.
func (w *worker) converse(ctx context.Context, c *call) (hooks.Output, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer w.interruptOn(ctx)()
	printed := collect(w.output, stop)
	out, err := w.serve(ctx, c)
	if err == nil {
		w.dismiss()
	} else {
		w.destroy()
	}
	c.logPrinted(printed.finish())
	return out, cmp.Or(context.Cause(ctx), err)
}

func (w *worker) serve(ctx context.Context, c *call) (out hooks.Output, err error) {
	for {
		var m message
		switch err := w.messages.Decode(&m); {
		case err != nil && w.allowance.N == 0:
			return out, errFlood
		case err != nil:
			return out, fmt.Errorf("ended without an answer: %w", err)
		case m.Answer != nil:
			return *m.Answer, nil
		case m.Died != nil:
			return out, endedError(*m.Died)
		case m.Log != nil:
			c.logLine(m.Log.Level, m.Log.Text)
		case m.Lookup != nil:
			_ = w.send(ctx, c.lookup(m.Lookup.Object, m.Lookup.Name)) // if it has died, the next message says how
		default:
			return out, errors.New(m.Error)
		}
	}
}

func (c *call) lookup(object api.Object, name string) (answer found) {
	if c.Lookup == nil {
		return found{Error: "there is no server to ask"}
	}
	records, err := c.Lookup(object, name)
	if err == nil {
		answer.Records, err = byName(records)
	}
	if err != nil {
		answer.Error = err.Error()
	}
	return answer
}

// attributeNames are the attributes that read as None when they are unset. Any other that is missing is an error.
var attributeNames = sync.OnceValue(func() map[api.Object][]string {
	return map[api.Object][]string{
		Jobs:       namesOf(job.Attributes, "eligible_time", "forward_x11_port", "pset"),
		api.Server: namesOf(config.ServerAttributes, "resources_assigned", "resources_available"),
		api.Queue:  namesOf(config.QueueAttributes, "resources_assigned", "resources_available"),
		api.Vnode:  namesOf(config.NodeAttributes, "resources_assigned", "jobs", "resv", "gpu_uuid"),
		api.Resv:   {"Reserve_Name", "Authorized_Users", "Resource_List", "resv_nodes", "Account_Name", "project"},
	}
})

func namesOf[T any](table attr.Table[T], names ...string) []string {
	for i := range table {
		names = append(names, table[i].Name)
	}
	return names
}
