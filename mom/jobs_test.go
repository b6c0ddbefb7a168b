package mom

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	selectspec "github.com/kerf-hpc/kerf/select"
)

func TestHowJobsEnd(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script  string
		change  func(*order)
		status  int32
		comment string
		output  string
	}{
		"exit":        {script: "echo out; echo err >&2; exit 3", status: 3, output: "out\nerr"},
		"own signal":  {script: "kill -USR2 $$", status: 128 + 12},
		"no #!":       {change: func(o *order) { o.script = "echo plain" }, output: "plain"},
		"no script":   {change: func(o *order) { o.script = "" }},
		"command":     {change: command("echo", "$HOME", "a  b"), output: "$HOME a  b"},
		"bad command": {change: command("/no/such"), status: 254, comment: "/no/such", output: "/no/such"},
		"command with a shell": {output: "profile\na  b", change: func(o *order) {
			command("echo", "a  b")(o)
			o.Spec.Shell = o.dir + "/shell"
			must(0, os.WriteFile(o.dir+"/profile", []byte("#!/bin/sh\necho profile; exec /bin/sh\n"), 0o644))
			must(0, exec.Command("install", o.dir+"/profile", o.Spec.Shell).Run()) // written here, it could be busy in a child
		}},
		"walltime": {script: "sleep 600", change: func(o *order) { o.want.Walltime = 1 },
			status: job.ExitOverTime, comment: "exceeded limit 1", output: "=>> PBS: job killed: walltime"},
		"cput": {script: "while :; do :; done", change: func(o *order) { o.with("cput", selectspec.Duration(1).Value()) },
			status: job.ExitOverCPUTime, comment: "cput", output: "job killed: cput"},
		"warning": {script: "trap 'echo saved; exit 0' USR1; while :; do sleep .05; done", output: "saved",
			change: func(o *order) { o.want.Walltime, o.Spec.Warn = 600, job.Warning{Signal: "USR1", Before: 597} }},
		"limits of each process": {script: "echo $(ulimit -t) $(ulimit -v) $(ulimit -d) $(ulimit -f) $(nice)", output: "70 1048576 524288 2048 19",
			change: func(o *order) {
				for name, n := range map[string]int64{"pcput": 70, "pvmem": 1 << 30, "pmem": 512 << 20, "file": 1 << 20, "nice": 19} {
					o.with(name, selectspec.Count(n))
				}
			}},
		"missing output folder": {change: func(o *order) { o.Output = o.dir + "/missing/out" }, status: job.ExitCannotStart, comment: "/missing/out"},
		"unknown user":          {change: func(o *order) { o.Spec.User = "kerf-nobody-at-all" }, status: job.ExitBadUser, comment: "kerf-nobody-at-all"},
		"missing shell":         {change: func(o *order) { o.Spec.Shell = "/no/shell" }, status: job.ExitRetry, comment: "/no/shell"},
		"endless node file": {change: func(o *order) {
			o.Spec.Select[0].Resources = selectspec.Resources{}.With("mpiprocs", selectspec.Count(1<<40))
		}, status: job.ExitCannotStart, comment: "mpiprocs"},
		"unknown vnode": {change: func(o *order) { o.onGPUs(7) }, status: job.ExitRetry, comment: "vnodes"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := emulated(t).job(c.script)
			if c.change != nil {
				c.change(o)
			}
			status := o.start().ends(c.status, c.comment)
			equal(t, "retry", status.Retry, c.status == job.ExitRetry || c.status == job.ExitBadUser)
			if !strings.Contains(o.output(), c.output) {
				t.Errorf("output %q lacks %q", o.output(), c.output)
			}
			o.leavesNothing()
		})
	}
}

func command(words ...string) func(*order) {
	return func(o *order) { o.script, o.Spec.Command, o.Spec.Shell = "", words, "" }
}

func (o *order) leavesNothing() {
	o.t.Helper()
	o.send(momapi.Command{Forget: []job.RunID{o.id}})
	o.until("its files to go", func() bool { return len(must(filepath.Glob(o.dir+"/spool/*/state/[0-9]*"))) == 0 })
	left := append(must(filepath.Glob(o.dir+"/spool/*/[0-9]*")), must(filepath.Glob("/var/tmp/pbs."+o.ID.On(o.Spec.Server)+"*"))...)
	for _, dir := range o.mom.groupFor(o.id).Dirs {
		if exists(dir) {
			left = append(left, dir)
		}
	}
	equal(o.t, "left behind", strings.Join(left, " "), "")
}

func TestAJobsOwnPlacementReplacesExportedOnes(t *testing.T) {
	t.Parallel()
	s := emulated(t)
	exported := []string{"CUDA_VISIBLE_DEVICES=0,1", "NCPUS=99", "PBS_JOBID=1[4].head", "PBS_ARRAY_INDEX=4", "HYDRA_ENV=all", "ODD=it's \x1b\"a,b\"\n\\"}
	const show = `printf %s "[${CUDA_VISIBLE_DEVICES-unset}] $NCPUS [$PBS_ARRAY_INDEX] $HYDRA_ENV $KERF_NGPUS $ODD"`
	none, both, indexed := s.job(show), s.job(show).onGPUs(1, 0), s.job(show).onGPUs(1).with("gpu_ids", selectspec.Label("index"))
	for _, o := range []*order{none, both, indexed} {
		o.Shown.Variables = exported
	}
	const rest = "] 1 [] all %d it's \x1b\"a,b\"\n\\"
	none.prints(fmt.Sprintf("["+rest, 0))
	both.prints(fmt.Sprintf("[%s,%s"+rest, s.heard().host.Vnodes[0].GPU.UUID, s.heard().host.Vnodes[1].GPU.UUID, 2))
	indexed.prints(fmt.Sprintf("[0"+rest, 1))
}

func gone(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err != nil || strings.Contains(string(stat), ") Z ")
}

const stubbornChild = `setsid sh -c 'trap "" TERM HUP; echo $$ up; : > trapped; exec sleep 600' & until [ -e trapped ]; do sleep .02; done; `

func TestNoChildOutlivesItsJob(t *testing.T) {
	t.Parallel()
	for name, deleted := range map[string]bool{"deleted": true, "ended": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := emulated(t).job(stubbornChild + "mkdir -p $TMPDIR/a/b; chmod 0 $TMPDIR/a; echo ready; " + untilGo).start().says("ready")
			if deleted {
				equal(t, "revision", o.delete(1).ends(job.ExitSignalBase+15, "").Revision, 2)
			} else {
				o.touch("go")
				o.ends(0, "")
			}
			equal(t, "the child is gone", gone(strings.Fields(o.output())[0]), true)
			o.leavesNothing()
		})
	}
}

func TestAKilledShepherdTakesItsJobAlong(t *testing.T) {
	t.Parallel()
	o := emulated(t).job("echo $PPID $$ up; exec sleep 600").start().says("up")
	o.running()
	var shepherd, script int
	must(fmt.Sscan(o.output(), &shepherd, &script))
	must(0, syscall.Kill(shepherd, syscall.SIGKILL))
	o.ends(job.ExitHostLost, "shepherd")
	o.until("the script to die", func() bool { return gone(fmt.Sprint(script)) })
	o.leavesNothing()
}

func TestSignalsAndMessages(t *testing.T) {
	t.Parallel()
	o := emulated(t).job("trap 'exit 7' USR1; echo up; while :; do sleep .05; done").start().says("up")
	must(o.call(momapi.Call{Run: o.id, Message: &momapi.Message{Text: "hello"}}))
	equal(t, "output", o.output(), "up\nhello")
	must(o.call(momapi.Call{Run: o.id, Signal: int(syscall.SIGUSR1)}))
	o.ends(7, "")
	if _, err := o.call(momapi.Call{Run: o.id, Signal: 1}); err == nil {
		t.Error("a job that has ended took a signal")
	}
}

func TestAPreemptedJobGetsItsWarning(t *testing.T) {
	t.Parallel()
	o := emulated(t).job("trap 'exit 7' USR1; echo up; while :; do sleep .05; done")
	o.Spec.Warn = job.Warning{Signal: "USR1", Before: 60}
	o.start().says("up").revise(func(want *momapi.Want) { want.Stop = &job.Stop{Cause: job.Preempted, Grace: 600} }).ends(7, "")
}

// inheritance prints the signals that a process ignores, and how late its timers may be.
const inheritance = "echo $(grep SigIgn /proc/self/status) $(cat /proc/self/timerslack_ns)"

func TestAShepherdOutlastsSignalsThatItsProcessesStillGet(t *testing.T) {
	const usual = "SigIgn: 0000000000000000 50000"
	carelessly := []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGCONT}
	signal.Ignore(carelessly...) // as nohup or a shell may start the daemon
	defer signal.Reset(carelessly...)
	defer signal.Notify(make(chan os.Signal, 1), carelessly...) // Reset alone does not undo Ignore
	o := emulated(t).job("echo $PPID; " + inheritance + "; echo up; " + untilGo).start().says("up")
	o.running()
	lines := strings.Split(o.output(), "\n")
	equal(t, "the script's inheritance", lines[1], usual)
	for _, command := range []string{inheritance, inheritance + " # after a task"} {
		for _, ending := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGTSTP} {
			must(0, syscall.Kill(must(strconv.Atoi(lines[0])), ending))
		}
		equal(t, "a task's inheritance", o.run(command), usual)
	}
	o.touch("go")
	o.ends(0, "")
}
