package core

import (
	"fmt"
	"math"

	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// watchIdleGPUs warns jobs that hold GPUs and use none, and ends one if its queue says so and another job is waiting for them.
func (l *leader) watchIdleGPUs(now int64) {
	queues, watched := l.state.Config().Queues, false
	for _, queue := range queues {
		watched = watched || queue.IdleAfter > 0
	}
	if !watched {
		return
	}
	var victim *job.Job
	reclaiming := false
	for _, j := range l.state.Active() {
		r, queue := l.runs[j.ID], queues[j.Queue]
		switch {
		case j.Run.Stop != nil:
			reclaiming = reclaiming || j.Run.Stop.Cause == job.Reclaimed
		case r == nil:
		case queue.IdleAfter == 0 || j.Run.Paused || r.gpuIdle(j) < queue.IdleAfter:
			r.idleNote = ""
		case r.idleNote == "":
			l.warnIdle(r, j, queue)
		case victim == nil && queue.IdleAction == "reclaim" && l.state.Scheduler().Blocked(now, j.ID):
			victim = j
		}
	}
	// One at a time, since the job that waits may need no more than the last one's GPUs.
	if victim != nil && !reclaiming {
		queue := queues[victim.Queue]
		comment := fmt.Sprintf("Its GPUs were idle for %s, and were reclaimed for a waiting job", selectspec.Duration(queue.IdleAfter))
		l.state.Stop(now, victim.ID, job.Stop{Cause: job.Reclaimed, Grace: queue.PreemptGrace, Comment: comment})
	}
}

// gpuIdle returns the seconds for which all of a job's GPUs have been idle, or 0 if it has none.
func (r *run) gpuIdle(j *job.Job) int64 {
	idle := int64(math.MaxInt64)
	for _, chunk := range j.Run.Placement {
		for _, slice := range chunk.Slices {
			if slice.GPUs > 0 {
				idle = min(idle, r.parts[chunk.Host].status.GPUIdle)
			}
		}
	}
	if idle == math.MaxInt64 {
		return 0
	}
	return idle
}

func (l *leader) warnIdle(r *run, j *job.Job, queue *config.Queue) {
	r.idleNote = fmt.Sprintf("its GPUs have been idle for %s", selectspec.Duration(queue.IdleAfter))
	if queue.IdleAction == "reclaim" {
		r.idleNote += ", so it will be ended if another job waits for them"
	}
	text := fmt.Sprintf("Job %s: %s", j.ID.On(l.name), r.idleNote)
	if j.Spec.Terminal == nil {
		if j.Spec.MailPoints != "n" {
			l.post(j, text)
		}
		return
	}
	l.afterCommit(func() {
		if _, err := l.call(r.hosts[0], momapi.Call{Run: r.id, Message: &momapi.Message{Text: text, Streams: "e"}}); err != nil {
			l.log.Warn("cannot warn a job of its idle GPUs", "job", j.ID, "err", err)
		}
	})
}
