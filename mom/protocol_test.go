package mom

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/shepherd"
	"github.com/kerf-hpc/kerf/internal/stream"
	"github.com/kerf-hpc/kerf/internal/unixsock"
	"github.com/kerf-hpc/kerf/internal/wire"
)

func TestAStartMayComeTwiceOrLate(t *testing.T) {
	t.Parallel()
	o := emulated(t).job("echo x >> starts; " + untilGo)
	o.start().start().running()
	o.start().touch("go")
	o.ends(0, "")
	o.start().leavesNothing()
	o.start().await("the answer", func(s momapi.RunStatus) bool { return s.Spent })
	equal(t, "starts", string(must(os.ReadFile(o.dir+"/starts"))), "x\n")
}

func TestAStopMayOvertakeItsStart(t *testing.T) {
	t.Parallel()
	o := emulated(t).job("echo ran")
	first := o.want
	equal(t, "revision", o.delete(0).ended().Revision, 2)
	o.want = first
	o.start().settle()
	equal(t, "phase", o.runs[o.id].Phase, momapi.Ended)
	equal(t, "it ran", exists(o.OutputPath()), false)
}

func TestAStopAfterTheScriptsEndIsNotHeeded(t *testing.T) {
	t.Parallel()
	o := emulated(t).job(`sh -c 'trap "echo over" TERM; : > go; while :; do sleep .02; done' & ` + untilGo + "exit 4")
	equal(t, "revision", o.start().says("over").delete(0).ends(4, "").Revision, 1)
}

func TestOldLeadersAndNewConfigurationsStartNothing(t *testing.T) {
	t.Parallel()
	s := emulated(t)
	s.send(momapi.Command{Start: &momapi.Start{Want: s.job("").want, ConfigRevision: 2}})
	s.send(momapi.Command{Epoch: 5, Config: &momapi.Config{Revision: 1}})
	s.until("the configuration", func() bool { return s.last.ConfigRevision == 1 })
	s.job("").start().settle()
	equal(t, "runs", len(s.heard().runs), 0)
	if _, err := s.call(momapi.Call{Epoch: 4, Recheck: true}); err == nil {
		t.Error("an old leader's call was answered")
	}
}

func TestJobsOutliveTheirMOM(t *testing.T) {
	t.Parallel()
	s := emulated(t)
	ends, stays, timed := s.job(untilGo+"exit 7").start(), s.job("sleep 600").start(), s.job("sleep 600")
	timed.want.Walltime = 2
	timed.start().running()
	ends.running()
	session, incarnation := stays.running().Session, s.heard().last.Incarnation
	s.stop()
	s.until("the goodbye", func() bool { return s.last.Leaving })
	s.touch("go")
	timed.says("job killed: walltime")
	s.up()
	ends.ends(7, "")
	timed.ends(job.ExitOverTime, "walltime")
	equal(t, "session", stays.running().Session, session)
	equal(t, "incarnation", s.heard().last.Incarnation, incarnation)
	stays.delete(10).ends(job.ExitSignalBase+15, "")
}

func TestCleanKillsAndTheNextMOMReports(t *testing.T) {
	t.Parallel()
	o := emulated(t).job(stubbornChild + "sleep 600").start().says("up")
	o.running()
	o.stop()
	must(0, must(New(o.options)).Clean())
	equal(t, "the child is gone", gone(strings.Fields(o.output())[0]), true)
	o.up()
	equal(t, "revision", o.ends(job.ExitSignalBase+9, "").Revision, 1)
	o.leavesNothing()
}

func TestASuspendedJobStandsStillAndSoDoesItsClock(t *testing.T) {
	t.Parallel()
	o := emulated(t).job("while :; do echo tick; sleep .02; done")
	began := time.Now()
	o.start().says("tick")
	o.pause(true)
	time.Sleep(500 * time.Millisecond) // freezing is not instant
	ticks := o.output()
	time.Sleep(2 * time.Second)
	equal(t, "output", o.output(), ticks)
	o.pause(false)
	o.says(ticks + "\ntick").pause(true)
	if used := o.delete(10).ends(job.ExitSignalBase+15, "").Used; used.Walltime >= int64(time.Since(began).Seconds()) {
		t.Errorf("%d s of walltime in %s", used.Walltime, time.Since(began))
	}
}

func TestStreamsLoseAndDoubleNothing(t *testing.T) {
	t.Parallel()
	o := emulated(t).job("sleep 600").start()
	o.running()
	start := stream.Call{Task: "t", Start: &stream.Start{Command: []string{"sh", "-c", "echo begun; cat; exit 5"}}}
	write := func(offset int64, text string, last bool) {
		for range 2 {
			o.task(stream.Call{Task: "t", Write: &stream.Write{Offset: offset, Data: []byte(text), EOF: last}})
		}
	}
	equal(t, "error", o.task(start).Error+o.task(start).Error, "")
	write(0, "abc", false)
	o.stop()
	o.up()
	write(9, "early", false)
	write(1, "bcdef", true)
	write(0, "abc", false)
	var output string
	var piece stream.Piece
	for next := int64(0); !piece.Exited; {
		read := stream.Call{Task: "t", Read: &stream.Read{Parcel: next, Done: next}}
		o.task(read) // an answer that is lost
		for _, piece = range o.task(read).Pieces {
			output, next = output+string(piece.Data), read.Read.Parcel+1
		}
	}
	equal(t, "output", output, "begun\nabcdef")
	equal(t, "status", piece.Status, 5)
}

func TestAHostKnowsItsHighestJobAfterAReboot(t *testing.T) {
	t.Parallel()
	s := emulated(t)
	for _, s.jobs = range []uint64{40, 10} {
		o := s.job("").start()
		o.ended()
		o.leavesNothing()
	}
	s.stop()
	must(0, os.Remove(s.mom.spool.State("host")))
	s.up()
	equal(t, "highest job", s.heard().lastFull.HighestJob, 41)
	equal(t, "abilities", s.heard().lastFull.Abilities, momapi.AllAbilities)
}

// startAt sends the job's Start as the leader of an epoch would.
func (o *order) startAt(epoch uint64) *order {
	launch := wire.Pack(momapi.Launch{Job: o.Job})
	o.send(momapi.Command{Epoch: epoch, Start: &momapi.Start{Want: o.want, Launch: launch, Script: []byte(o.script)}})
	return o
}

func TestARestoredServerIsToldOfRunsThatAreSpent(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		noRerun, another bool
		status           int32
	}{
		"rerunnable":             {false, false, job.ExitRetry},
		"not rerunnable":         {true, false, 7},
		"another job of that id": {true, true, job.ExitRetry},
	} {
		t.Run(name, func(t *testing.T) {
			o := emulated(t).job("echo x >> starts; exit 7")
			o.Spec.NoRerun = c.noRerun
			o.start().ends(7, "")
			o.leavesNothing()
			if c.another {
				o.Created++
			}
			for epoch := range uint64(3) {
				o.settle()
				got := o.startAt(epoch).await("the answer", func(s momapi.RunStatus) bool { return s.Spent })
				equal(t, "status", got.Status, c.status)
				equal(t, "retry", got.Retry, c.status == job.ExitRetry)
				o.send(momapi.Command{Epoch: epoch, Forget: []job.RunID{o.id}})
			}
			equal(t, "starts", string(must(os.ReadFile(o.dir+"/starts"))), "x\n")
			o.id.Run++
			o.want.ID = o.id
			equal(t, "the next run is spent", o.startAt(2).ends(7, "").Spent, false)
		})
	}
}

func TestAStopFromARestoredServerIsHeededWhateverItsRevision(t *testing.T) {
	t.Parallel()
	o := emulated(t).job("sleep 600").start()
	o.pause(true)
	o.pause(false)
	o.want.Revision = 0
	equal(t, "revision", o.delete(10).ends(job.ExitSignalBase+15, "").Revision, 3)
}

func TestMessagesOfANewerVersionAreRefused(t *testing.T) {
	t.Parallel()
	s := emulated(t)
	running, refused := s.job("sleep 600").start(), s.job("echo ran")
	running.running()
	s.send(momapi.Command{
		Version: momapi.Version + 1, Epoch: 9, Wants: []momapi.Want{{ID: running.id, Revision: 5, Stop: &job.Stop{}}},
		Start: &momapi.Start{Want: refused.want, Launch: wire.Pack(momapi.Launch{Job: refused.Job}), Script: []byte(refused.script)},
	})
	refused.ends(job.ExitRetry, "upgrade Kerf on that host")
	s.until("the fault", func() bool { return len(s.faults) == 1 && strings.Contains(s.faults[0].Reason, "upgrade Kerf") })

	kill := int(syscall.SIGKILL)
	task := wire.Encode(stream.Call{Version: stream.Version + 1, Task: "t", Start: &stream.Start{Command: []string{"touch", s.dir + "/ran"}}})
	for _, call := range []momapi.Call{{Version: momapi.Version + 1, Run: running.id, Signal: kill}, {Run: running.id, Task: task}} {
		if _, err := s.call(call); err == nil || !strings.Contains(err.Error(), "version") {
			t.Errorf("%+v: got %v", call, err)
		}
	}
	conn := must(unixsock.Dial(string(s.mom.spool.Socket(running.id))))
	defer conn.Close()
	must(0, wire.WriteFrame(conn, wire.Encode(shepherd.Request{Version: shepherd.Version + 1, Signal: kill})))
	var reply shepherd.Reply
	must(0, wire.Decode(must(wire.ReadFrame(conn)), &reply))
	equal(t, "the shepherd refuses", strings.Contains(reply.Error, "version"), true)

	s.settle()
	equal(t, "faults once the server is understood", len(s.heard().faults), 0)
	equal(t, "anything ran", exists(refused.OutputPath()) || exists(s.dir+"/ran"), false)
	running.delete(10).ends(job.ExitSignalBase+15, "")
}
