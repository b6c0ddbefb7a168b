package mom

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math"
	"syscall"
	"time"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/shepherd"
)

const cleanPatience = 20 * time.Second

// shepherdPatience is how long after its grace a stopped job's shepherd may take. One that is opening
// an output file on a hung file system heeds nothing.
var shepherdPatience = 30 * time.Second

func (r *run) killShepherd() {
	<-r.begun
	r.m.mu.Lock()
	defer r.m.mu.Unlock()
	if r.process != nil && r.status.Phase != momapi.Ended && r.m.ctx.Err() == nil && r.process.Kill() == nil {
		r.status.Revision = r.want.Revision
	}
}

// attend follows a run to its end, unless ctx ends first.
func (r *run) attend(ctx context.Context) {
	var last shepherd.Status
	if r.failure == nil {
		var over bool
		if last, over = r.watch(ctx); !over {
			return
		}
	}
	r.m.readGPUsOnceMore(r)
	status := r.conclude(last)
	closing := r.markEpilogue()
	if closing && r.failure == nil {
		r.closingHook(ctx, hooks.ExecJobEpilogue, status)
	}
	if !r.tidy(ctx) {
		return
	}
	if closing {
		r.closingHook(ctx, hooks.ExecJobEnd, status)
	}
	r.m.mu.Lock()
	defer r.m.mu.Unlock()
	if !r.paused {
		r.m.cores.release(r.Cores)
	}
	r.status = status
	r.m.news.addRun(r.ID)
}

// watch returns the shepherd's last status, which is Unfinished if it died.
func (r *run) watch(ctx context.Context) (last shepherd.Status, over bool) {
	for ctx.Err() == nil {
		watch, err := r.socket().Watch()
		if errors.Is(err, shepherd.ErrGone) {
			r.reap(func() {})
			return r.result(), true
		}
		if err == nil {
			if last, over = r.follow(ctx, watch); over {
				return last, true
			}
		}
		time.Sleep(10 * time.Millisecond) // it is exiting, or the MOM is out of descriptors
	}
	return last, false
}

func (r *run) follow(ctx context.Context, watch shepherd.Watch) (last shepherd.Status, over bool) {
	defer context.AfterFunc(ctx, watch.Close)()
	for {
		status, err := watch.Next()
		switch {
		case err != nil:
			watch.Close()
			return status, false
		case status.Outcome != shepherd.Unfinished:
			r.reap(func() {
				_, _ = watch.Next()
				watch.Close()
			})
			return status, true
		}
		r.update(status)
	}
}

// reap waits for the shepherd's exit in the background: the end of its mount namespace takes longer than a short job.
func (r *run) reap(awaitExit func()) {
	process := r.process
	r.m.exits.Go(func() {
		awaitExit()
		if process != nil {
			_, _ = process.Wait()
		}
	})
}

func (r *run) result() shepherd.Status {
	status, err := shepherd.ReadResult(r.m.spool.Result(r.ID))
	switch {
	case errors.Is(err, fs.ErrNotExist) && r.process != nil:
		r.failure = &failure{errors.New("its shepherd exited at once; is the spool full, or kerf-shepherd of another version?"), job.ExitRetry, true}
	case errors.Is(err, fs.ErrNotExist) && !r.predatesReboot():
		r.failure = &failure{errors.New("the MOM stopped while the job was starting"), job.ExitRetry, true}
	}
	return status
}

func (r *run) predatesReboot() bool { return r.Incarnation != r.m.memory.Incarnation }

// conclude turns the shepherd's last word, or the lack of one, into the status for the server.
func (r *run) conclude(last shepherd.Status) momapi.RunStatus {
	r.m.mu.Lock()
	defer r.m.mu.Unlock()
	if last.Outcome == shepherd.NotStarted {
		r.failure = &failure{errors.New(last.Comment), job.ExitRetry, true}
		if last.Hopeless {
			r.failure.status, r.failure.retry = job.ExitCannotStart, false
		}
	}
	if r.failure != nil && r.want.Stop != nil {
		return stoppedEarly(r.want)
	}
	if last.Outcome != shepherd.Unfinished {
		r.absorb(last)
	}
	status := r.status
	status.Phase = momapi.Ended
	switch {
	case r.failure != nil:
		status.Status, status.Retry = r.failure.status, r.failure.retry
		status.Comment = "could not start on " + r.m.host.Name + ": " + r.failure.Error()
		r.m.log.Warn("a job could not start", "job", r.ID, "cause", r.failure.error)
	case last.Outcome == shepherd.Unfinished && r.predatesReboot():
		status.Status, status.Comment = job.ExitHostLost, r.m.host.Name+" was restarted while the job ran"
	case last.Outcome == shepherd.Unfinished:
		status.Status, status.Comment = job.ExitHostLost, "its shepherd on "+r.m.host.Name+" was killed"
		if status.Session > 0 && len(r.Group.Dirs) == 0 {
			_ = syscall.Kill(-int(status.Session), syscall.SIGKILL) // the most that can be found without a cgroup
		}
	case last.Outcome == shepherd.Signalled && r.Evicted:
		status.Status, status.Comment = job.ExitHostLost, r.m.host.Name+" was shut down while the job ran"
	case last.Outcome == shepherd.Signalled:
		status.Status = job.ExitSignalBase + int32(last.Code)
	default:
		status.Status = cmp.Or(limitStatuses[last.Outcome], int32(last.Code))
	}
	return status
}

var limitStatuses = map[shepherd.Outcome]int32{
	shepherd.OverTime: job.ExitOverTime, shepherd.OverCPUTime: job.ExitOverCPUTime, shepherd.OverMemory: job.ExitOverMemory,
}

// stoppedEarly is the end of a run that was stopped before it had a process.
func stoppedEarly(want momapi.Want) momapi.RunStatus {
	return momapi.RunStatus{ID: want.ID, Phase: momapi.Ended, Revision: want.Revision, Status: job.ExitSignalBase + int32(syscall.SIGTERM)}
}

// tidy removes all that the run had. It keeps trying while a process is left, since its cores and GPUs are not free until then.
func (r *run) tidy(ctx context.Context) (done bool) {
	for complained := false; ; complained = true {
		err := r.Group.Destroy(time.Second)
		if err == nil {
			break
		}
		if !complained {
			r.m.log.Error("cannot remove a job's cgroup yet", "job", r.ID, "cause", err)
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(time.Second):
		}
	}
	for _, folder := range append(r.Temporary, r.m.spool.Folder(r.ID)) {
		if err := shepherd.RemoveTree(folder); err != nil {
			r.m.log.Error("cannot remove a job's folder", "job", r.ID, "cause", err)
		}
	}
	_ = syscall.Unlink(string(r.socket()))
	_ = syscall.Unlink(r.m.spool.Hosts(r.ID))
	return true
}

// kill ends a run at once, outside the server's revisions.
func (r *run) kill(ctx context.Context) {
	want := shepherd.Want{Revision: math.MaxInt32, Stop: &shepherd.Stop{Signal: int(syscall.SIGKILL), Local: true}}
	_, _ = r.socket().Call(shepherd.Request{Want: &want}) // attend finds out if the shepherd is gone
	r.attend(ctx)
}
