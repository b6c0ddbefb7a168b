package core

import (
	"fmt"

	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/state"
	"github.com/kerf-hpc/kerf/server/internal/watch"
	"github.com/prometheus/client_golang/prometheus"
)

func (l *leader) commit(out state.Outbox) error {
	if err := l.append(out.Events); err != nil {
		return err
	}
	told := l.config.Load().Revision
	l.keep(out)
	measure(out)
	if l.state.Config().Revision != told {
		l.pushConfig()
	}
	l.dispatch()
	for _, j := range out.Finished {
		l.wake(j.ID)
		delete(l.tethers, j.ID)
	}
	for _, mail := range out.Mail {
		l.post(mail.Job, mail.Text)
	}
	for _, effect := range l.effects {
		l.spawn(effect)
	}
	l.effects = nil
	l.chores.gpusChanged = l.chores.gpusChanged || len(out.Events) > 0
	l.state.Reuse(out)
	return nil
}

func (l *leader) append(events []state.Event) error {
	if len(events) == 0 {
		return nil
	}
	data := wire.Pack(record{Version: l.state.Format(), Events: events})
	switch half := middle(events); {
	case len(data) <= wire.MaxMessage:
		defer prometheus.NewTimer(watch.SyncSeconds).ObserveDuration()
		return l.journal.Append(data)
	case half == 0:
		return fmt.Errorf("an event of %d bytes is too large for the journal", len(data))
	default:
		if err := l.append(events[:half]); err != nil {
			return err
		}
		return l.append(events[half:])
	}
}

// middle returns where to split a batch. A submission stays with its reply, or a crash between them would double the job.
func middle(events []state.Event) int {
	half := len(events) / 2
	for half > 1 && events[half].Reply != nil {
		half--
	}
	return half
}

// afterCommit runs slow work, off the loop, once this batch is on disk.
func (l *leader) afterCommit(effect func()) { l.effects = append(l.effects, effect) }
