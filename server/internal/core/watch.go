package core

import (
	"context"
	"errors"
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
	"github.com/kerf-hpc/kerf/server/internal/report"
	"github.com/kerf-hpc/kerf/server/internal/state"
	"github.com/kerf-hpc/kerf/server/internal/watch"
)

var errStuck = errors.New("the server is too busy to answer, or its journal is stuck")

// observe reads something in the loop. Unlike a request it gives up, since a stuck loop is what monitoring is there to report.
func observe[T any](ctx context.Context, c *Core, read func(l *leader, now int64) T) (none T, _ error) {
	l, err := c.leading()
	if err != nil {
		return none, watch.ErrStandby
	}
	answer := make(chan T, 1)
	for tasks := l.tasks; ; tasks = nil {
		select {
		case tasks <- task{readOnly: true, run: func(now int64) { answer <- read(l, now) }}:
		case value := <-answer:
			return value, nil
		case <-l.ended:
			return none, watch.ErrStandby
		case <-ctx.Done():
			return none, errStuck
		}
	}
}

// Look implements watch.Source.
func (c *Core) Look(ctx context.Context) (*watch.Snapshot, error) {
	return observe(ctx, c, func(l *leader, now int64) *watch.Snapshot {
		s := &watch.Snapshot{Name: l.name, Time: now, Config: l.state.Config(), Active: l.state.Active(), GPUs: l.state.Scheduler().GPUs(now)}
		s.Jobs = slices.AppendSeq(make([]*job.Job, 0, l.state.Counts("").Total()), l.state.Jobs(0))
		for _, h := range l.state.Hosts() {
			s.Hosts = append(s.Hosts, h)
		}
		for i, j := range s.Active {
			s.Active[i] = l.live(now, j)
		}
		for _, booking := range l.state.Scheduler().Bookings() {
			j := l.state.Job(booking.Job)
			if j == nil {
				j = l.state.Job(booking.Job.Parent())
			}
			if j != nil {
				s.Bookings = append(s.Bookings, watch.Booking{Booking: booking, For: j})
			}
		}
		return s
	})
}

// Reasons implements watch.Source.
func (c *Core) Reasons(ctx context.Context, ids []job.ID) ([]watch.Reason, error) {
	return observe(ctx, c, func(l *leader, now int64) []watch.Reason {
		reasons := make([]watch.Reason, len(ids))
		for i, id := range ids {
			if j := l.state.Job(id); j != nil {
				reasons[i].Text, reasons[i].Start = l.reason(now, j)
			}
		}
		return reasons
	})
}

// IdleTime implements watch.Source.
func (c *Core) IdleTime(ctx context.Context, from int64) (api.IdleReport, error) {
	reader := report.Reader{Dir: c.path(accountingDir)}
	now, err := observe(ctx, c, func(l *leader, now int64) int64 {
		l.writeGPUs(now)
		if err := l.books.FlushGPUs(); err != nil {
			l.log.Error("cannot write the ledger of GPU time", "err", err)
		}
		return now
	})
	if reader.Now = now; err != nil {
		return api.IdleReport{}, err
	}
	return reader.Idle(api.Period{From: from})
}

// Health implements watch.Source.
func (c *Core) Health(ctx context.Context) error {
	full, err := observe(ctx, c, func(l *leader, _ int64) error { return l.journal.Room() })
	return errors.Join(err, full)
}

// measure counts the starts and ends that a leader has committed.
func measure(out state.Outbox) {
	for _, record := range out.Records {
		if j := record.Job; record.Kind == accounting.Started && j.Array == nil && j.RunCount == 1 && j.Eligible > 0 {
			watch.WaitSeconds.WithLabelValues(j.Queue).Observe(float64(record.Time - j.Eligible))
		}
	}
	for _, j := range out.Finished {
		switch {
		case j.Array != nil || j.End == nil:
		case j.Succeeded():
			watch.JobsEnded.WithLabelValues("succeeded").Inc()
		case j.End.Deleted:
			watch.JobsEnded.WithLabelValues("deleted").Inc()
		default:
			watch.JobsEnded.WithLabelValues("failed").Inc()
		}
	}
}
