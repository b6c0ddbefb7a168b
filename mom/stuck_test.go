package mom

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/stream"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// intoFIFO sends the job's output to a FIFO.
func (o *order) intoFIFO() *order {
	o.Output = fmt.Sprint(o.dir, "/pipe", o.ID.Seq)
	must(0, syscall.Mkfifo(o.Output, 0o666))
	must(0, os.Chmod(o.Output, 0o666))
	return o
}

// intoFullFIFO sends it to one that is open and full, and that nobody reads.
func (o *order) intoFullFIFO() *order {
	fd := must(syscall.Open(o.intoFIFO().Output, syscall.O_RDWR|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0))
	o.t.Cleanup(func() { syscall.Close(fd) })
	for err := error(nil); err == nil; {
		_, err = syscall.Write(fd, make([]byte, 4096))
	}
	return o
}

// endsUnaided is ends for a job whose output cannot be read, and whose shepherd must end it without the MOM's help.
func (o *order) endsUnaided(status int32, comment string) {
	o.t.Helper()
	got := o.ended()
	if got.Status != status || !strings.Contains(got.Comment, comment) || strings.Contains(got.Comment, "stuck") {
		o.t.Errorf("job %v ended with %d %q, want %d %q", o.ID, got.Status, got.Comment, status, comment)
	}
}

func TestOutputThatNobodyReadsKeepsNoJobFromEnding(t *testing.T) {
	t.Parallel()
	s := emulated(t)
	timed, warned, deleted := s.job("yes").intoFullFIFO(), s.job("exit 3").intoFullFIFO(), s.job("yes").intoFullFIFO()
	unopened, terminal := s.job("").intoFIFO(), s.job("")
	warned.Spec.Warnings = []string{"a warning"}
	terminal.Spec.Terminal, terminal.Spec.Command = &job.Terminal{PTY: true}, []string{"yes"}
	timed.want.Walltime, terminal.want.Walltime = 1, 1
	for _, o := range []*order{timed, warned, deleted, unopened, terminal} {
		o.start()
	}
	deleted.running()
	_, err := s.call(momapi.Call{Run: deleted.id, Message: &momapi.Message{Text: "hello"}})
	if err == nil || !strings.Contains(err.Error(), "nobody reads") {
		t.Errorf("a message to a full FIFO gave %v", err)
	}
	deleted.delete(10).endsUnaided(job.ExitSignalBase+15, "")
	timed.endsUnaided(job.ExitOverTime, "walltime")
	warned.endsUnaided(3, "")
	unopened.endsUnaided(job.ExitCannotStart, "needs its reader")
	terminal.endsUnaided(job.ExitOverTime, "walltime")
}

func TestACallerThatNeverTakesItsOutputKeepsNoJob(t *testing.T) {
	t.Parallel()
	o := emulated(t).job("sleep 600").start()
	o.running()
	o.task(stream.Call{Task: "t", Start: &stream.Start{Command: []string{"yes"}}})
	o.task(stream.Call{Task: "t", Read: &stream.Read{}})
	o.delete(10)
	for err := error(nil); err == nil; {
		_, err = o.call(momapi.Call{Run: o.id, Task: wire.Encode(stream.Call{Task: "t", Read: &stream.Read{Parcel: -1}})})
	}
	o.endsUnaided(job.ExitSignalBase+15, "")
}

func TestTheMOMEndsAJobWhoseShepherdIsStopped(t *testing.T) {
	t.Parallel()
	const script = "trap 'echo warned' TERM; echo $PPID $$ up; while :; do sleep .1; done"
	// Their waits overlap, so they are no subtests.
	deleted, timed, inherited := emulated(t).job(script), emulated(t).job(script), emulated(t).job(script)
	timed.want.Walltime = 3
	orders, scripts := []*order{deleted, inherited, timed}, map[*order]int{}
	for _, o := range orders {
		o.start().says("up").running()
		var shepherd, pid int
		must(fmt.Sscan(o.output(), &shepherd, &pid))
		must(0, syscall.Kill(shepherd, syscall.SIGSTOP))
		scripts[o] = pid
	}
	deleted.delete(1)
	inherited.stop()
	inherited.up()
	inherited.delete(0)
	equal(t, "revision", inherited.ends(job.ExitSignalBase+9, "stuck").Revision, 2)
	equal(t, "revision", deleted.says("warned").ends(job.ExitSignalBase+9, "stuck").Revision, 2)
	timed.ends(job.ExitOverTime, "walltime")
	timed.stop()
	timed.up()
	timed.ends(job.ExitOverTime, "walltime")
	for _, o := range orders {
		o.until("the script to die", func() bool { return gone(fmt.Sprint(scripts[o])) })
		o.leavesNothing()
	}
}
