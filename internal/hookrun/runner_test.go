package hookrun

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/vnode"
)

type rig struct {
	*Runner
	testing.TB
	log bytes.Buffer
}

func newRig(t testing.TB) *rig {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("needs python3")
	}
	r := &rig{TB: t}
	r.Runner = New(t.TempDir(), slog.New(slog.NewTextHandler(&r.log, nil)))
	t.Cleanup(r.Close)
	return r
}

// hookOf returns a program if the source begins with #!, and else a PBS hook in which e is the event.
func hookOf(source string) momapi.Hook {
	hook := momapi.Hook{Name: "rule", Events: Events(), Enabled: true, ContentType: Executable, Source: []byte(source)}
	if !strings.Contains(source, "#!") {
		hook.ContentType, hook.Source = Python, []byte("import pbs, os, sys, subprocess; e = pbs.event()\n"+source)
	}
	return hook
}

func (r *rig) run(request Request, all ...momapi.Hook) Result {
	return r.Run(context.Background(), all, request)
}

func settings(typed ...string) (all []attr.Setting) {
	for _, text := range typed {
		full, value, set := strings.Cut(text, "=")
		name, key, _ := strings.Cut(full, ".")
		all = append(all, attr.Setting{Name: name, Key: key, Value: value})
		if !set {
			all[len(all)-1].Op = attr.Unset
		}
	}
	return all
}

func submission(typed ...string) Request {
	job := Submitted(&api.Submission{Settings: settings(typed...), Variables: []string{"A=1", "B=x,y"}}, nil)
	return Request{Event: hooks.QueueJob, Server: "head", Requestor: "alice", Job: job}
}

func onNode(event hooks.Event, typed ...string) Request {
	host, _ := vnode.Emulate("n1", vnode.Shape{CPUs: 4, Mem: 8 << 30, GPUs: 2, GPUModel: "A100"})
	request := submission(typed...)
	request.Event, request.JobID, request.Host, request.FirstHost = event, "7.head", &host, true
	return request
}

func (r *rig) wait(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatal("still waiting for", what)
		}
	}
}

// pids returns the processes that a hook has written to a file in its folder.
func (r *rig) pids() (pids []int) {
	text, _ := os.ReadFile(filepath.Join(r.dir, "pids"))
	for _, word := range strings.Fields(string(text)) {
		pid, _ := strconv.Atoi(word)
		pids = append(pids, pid)
	}
	return pids
}

func dead(pid int) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return true
	}
	stat, err := process.Stat()
	return err != nil || stat.State == "Z"
}

func TestAFaultRejectsOnlyItsOwnRequest(t *testing.T) {
	r := newRig(t)
	for source, cause := range map[string]string{
		"1/0":                         "on line 2: ZeroDivisionError",
		"def f(:":                     "is not valid Python",
		"os._exit(3)":                 "exited with status 3",
		"sys.exit(1)":                 "without accept() or reject()",
		"os.kill(os.getpid(), 9)":     "was killed by SIGKILL",
		"while 1: print('x' * 9999)":  "printed more than 4 MiB",
		"pbs.reboot()":                "Kerf's pbs module has no 'reboot'",
		"e.job.colour":                "a job has no attribute 'colour' in Kerf",
		"e.job.Resource_List['gpuz']": "Kerf has no resource 'gpuz'",
		"e.env":                       "the event queuejob has no env",
		"e.job.job_state = 'R'":       "read-only",
		"e.job.Priority = 5000":       `set "Priority" wrongly`,

		"while 1: pbs.logmsg(pbs.EVENT_DEBUG4, 'x' * 9999)": "printed more than 4 MiB",
		"e.job.Resource_List['walltime'] = 'soon'":          `set "Resource_List.walltime" wrongly`,
		"e.job.Variable_List['X'] = 'a\\0b'":                "NUL byte",
		"#!/bin/sh\necho hello":                             `printed "hello", which is no answer`,
		"#!/bin/sh\necho '{\"rejcet\": \"no\"}'":            `unknown field "rejcet"`,
		"#!/bin/sh\necho '{} {}'":                           "expected one JSON object",
		"#!/bin/sh\necho '{\"offline\": {\"n1\": \"\"}}'":   "cannot be done in queuejob",
		"#!/bin/sh\necho no disk >&2; exit 4":               "exited with status 4: no disk",
		"#!/bin/sh\nyes":                                    "printed more than 4 MiB",
		"#!/bin/sh\nyes $(seq 999) >&2":                     "printed more than 4 MiB",
		"#!/no/such/shell":                                  "lacks the interpreter",
	} {
		result := r.run(submission(), hookOf(source))
		if !result.Failed || !strings.Contains(result.Rejection, "'rule'") || !strings.Contains(result.Rejection, cause) {
			t.Errorf("%q gave %q, want the hook's name and %q", source, result.Rejection, cause)
		}
		if after := r.run(submission(), hookOf("e.accept()")); after.Rejection != "" {
			t.Errorf("after %q: %s", source, after.Rejection)
		}
	}
}

func TestAHungHookDiesWithAllItsChildren(t *testing.T) {
	const script = `trap '' TERM; sleep 600 & a=$!; env -i setsid sleep 600 & b=$!; c=$(setsid sleep 600 >/dev/null & echo $!); echo $$ $a $b $c >pids; wait`
	for name, source := range map[string]string{"program": "#!/bin/sh\n" + script, "python": fmt.Sprintf("os.system(%q)", script)} {
		for _, end := range []string{"alarm", "withdrawn", "closed"} {
			t.Run(name+"/"+end, func(t *testing.T) {
				t.Parallel()
				r, hook := newRig(t), hookOf(source)
				r.run(submission(), hookOf("pass")) // Python's start does not use up the alarm
				if hook.FailAction = offlineVnodes; end == "alarm" {
					hook.Alarm = 2
				}
				ctx, withdraw := context.WithCancel(t.Context())
				defer withdraw()
				results := make(chan Result)
				go func() { results <- r.Run(ctx, []momapi.Hook{hook}, onNode(hooks.ExecJobPrologue)) }()
				r.wait("the hook to start", func() bool { return len(r.pids()) == 4 })
				if other := r.run(submission(), hookOf("e.reject('answered')")); other.Rejection != "answered" {
					t.Errorf("meanwhile another hook gave %q", other.Rejection)
				}
				map[string]func(){"alarm": func() {}, "withdrawn": withdraw, "closed": r.Close}[end]()
				result := <-results
				if alarmed := end == "alarm"; result.Rejection == "" || strings.Contains(result.Rejection, "alarm call") != alarmed || (len(result.Vnodes) == 1) != alarmed {
					t.Errorf("got %+v", result)
				}
				for _, pid := range r.pids() {
					r.wait(fmt.Sprint("the end of ", pid), func() bool { return dead(pid) })
				}
			})
		}
	}
}

func TestAChildThatHoldsTheOutputDelaysNothing(t *testing.T) {
	r := newRig(t)
	for _, source := range []string{"#!/bin/sh\nsleep 600 & echo $! >pids", "os.system('sleep 600 & echo $! >pids')"} {
		if result := r.run(submission(), hookOf(source)); result.Rejection != "" {
			t.Fatal(result.Rejection)
		}
		r.wait("the child's end", func() bool { return dead(r.pids()[0]) })
	}
}

func TestNoStateOutlivesAnEvent(t *testing.T) {
	r := newRig(t)
	hook := hookOf(`
import json, random
assert not hasattr(json, "seen") and not hasattr(pbs, "seen") and "SEEN" not in os.environ and os.getcwd() != "/"
assert open(pbs.hook_config_filename).read() == "{}\n"
json.seen = pbs.seen = os.environ["SEEN"] = "1"
os.chdir("/")
open(os.environ["PBS_HOOK_CONFIG_FILE"], "w").close()
e.job.Job_Name += "-%d" % random.getrandbits(60)`)
	hook.Config = []byte("\xef\xbb\xbf{}\r\n")
	var group sync.WaitGroup
	var suffixes sync.Map
	for i := range 8 {
		group.Go(func() {
			for range 3 {
				result := r.run(submission(fmt.Sprint("Job_Name=j", i)), hook)
				if len(result.Settings) != 1 {
					t.Errorf("got %+v", result)
					return
				}
				name, suffix, _ := strings.Cut(result.Settings[0].Value, "-")
				if _, repeated := suffixes.LoadOrStore(suffix, true); repeated || name != fmt.Sprint("j", i) {
					t.Errorf("job %d became %s", i, result.Settings[0].Value)
				}
			}
		})
	}
	group.Wait()
}

func TestPythonIsStartedAgain(t *testing.T) {
	r := newRig(t)
	hook := hookOf("open('pids', 'w').write(str(os.getppid()))")
	for range 3 {
		if result := r.run(submission(), hook); result.Rejection != "" {
			t.Fatal(result.Rejection)
		}
		var spare *worker
		r.wait("a spare", func() bool {
			r.python.mutex.Lock()
			defer r.python.mutex.Unlock()
			if r.python.preparing[hook.Name] == 0 && len(r.python.spares) > 0 {
				spare = r.python.spares[0]
			}
			return spare != nil
		})
		for _, pid := range []int{r.pids()[0], spare.pid} {
			if err := unix.Kill(pid, unix.SIGKILL); err != nil {
				t.Fatal(err)
			}
			r.wait("its end", func() bool { return dead(pid) })
		}
	}
}

func TestHooksStartClean(t *testing.T) {
	t.Setenv("KERF_TOKEN", "secret")
	r := newRig(t)
	const check = `assert not signal.pthread_sigmask(0, []) and signal.getsignal(signal.SIGCHLD) == signal.SIG_DFL and "KERF_TOKEN" not in os.environ`
	for _, source := range []string{"import signal\n" + check, "#!/usr/bin/env python3\nimport os, signal\n" + check} {
		withBlocked(t, unix.SIGCHLD, func() {
			if result := r.run(submission(), hookOf(source)); result.Rejection != "" {
				t.Error(result.Rejection)
			}
		})
	}
}

func TestHooksRunInOrderAndSeeEarlierChanges(t *testing.T) {
	r := newRig(t)
	first := hookOf("\xef\xbb\xbf#!/bin/sh\r\necho '{\"set\": {\"resource_list.walltime\": 60, \"Variable_List.C\": \"3\"}, \"unset\": [\"Account_Name\"]}'\r\n")
	second := hookOf(`
assert e.job.Account_Name is None and e.job.Variable_List["C"] == "3"
e.job.Resource_List["walltime"] *= 2
del e.job.Variable_List["A"]`)
	off := hookOf("e.reject()")
	first.Name, second.Name, second.Order, off.Enabled = "z", "a", 2, false
	job := api.Submission{Settings: settings("Account_Name=x", "Resource_List.WALLTIME=5"), Variables: []string{"A=1", "B=2"}}
	result := r.run(Request{Event: hooks.QueueJob, Job: Submitted(&job, nil)}, off, second, first)
	job.Settings, job.Variables = result.Merge(job.Settings), result.Variables.Apply(job.Variables)
	want := api.Submission{Settings: settings("Resource_List.walltime=120"), Variables: []string{"B=2", "C=3"}}
	want.Settings = slices.Insert(want.Settings, 0, attr.Setting{Name: "Account_Name", Op: attr.Unset})
	if diff := cmp.Diff(want, job); diff != "" {
		t.Error(result.Rejection, diff)
	}
}

func TestCheck(t *testing.T) {
	newRig(t)
	for source, cause := range map[string]string{
		"print 'old'": "not valid Python 3",
		"class CgroupUtils: pass\nclass HookUtils: pass": "Kerf itself confines",
		"echo #!":    "no program",
		"e.accept()": "<nil>",
	} {
		if err := Check(hookOf(source)); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%q gave %v, want %q", source, err, cause)
		}
	}
}

// BenchmarkQueueJob measures a small rule against no hook, and against starting Python for each event.
func BenchmarkQueueJob(b *testing.B) {
	for _, c := range []struct {
		name string
		all  []momapi.Hook
	}{
		{"none", nil},
		{"python", []momapi.Hook{hookOf("if e.job.Resource_List['walltime'] is None: e.job.Resource_List['walltime'] = pbs.duration('2:00:00')")}},
		{"shell", []momapi.Hook{hookOf("#!/bin/sh\necho {}")}},
		{"cold-python", []momapi.Hook{hookOf("#!/usr/bin/python3\nimport json, sys; json.load(sys.stdin)")}},
	} {
		b.Run(c.name, func(b *testing.B) {
			r, request := newRig(b), submission("Job_Name=x", "Resource_List.select=2:ngpus=1")
			r.run(request, c.all...)
			var times []time.Duration
			for b.Loop() {
				time.Sleep(5 * time.Millisecond) // the rest of a qsub
				start := time.Now()
				if result := r.run(request, c.all...); result.Rejection != "" {
					b.Fatal(result.Rejection)
				}
				times = append(times, time.Since(start))
			}
			slices.Sort(times)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
		})
	}
}

func withBlocked(t *testing.T, signal unix.Signal, do func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var blocked, before unix.Sigset_t
	blocked.Val[0] = 1 << (signal - 1)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &before); err != nil {
		t.Fatal(err)
	}
	do()
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil); err != nil {
		t.Fatal(err)
	}
}
