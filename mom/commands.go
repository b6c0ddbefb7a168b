package mom

import (
	"context"
	"os"
	"reflect"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// onCommand changes only what the MOM believes. Whatever takes time happens in a run's own goroutine.
func (m *MOM) onCommand(message *nats.Msg) {
	var command momapi.Command
	if err := wire.Decode(message.Data, &command); err != nil {
		m.log.Error("cannot read a command", "cause", err)
		return
	}
	for _, id := range m.obey(&command) {
		os.Remove(m.spool.Record(id)) // first, as a record without a result is a job that never began
		os.Remove(m.spool.Result(id))
	}
	err := m.highest.write()
	if err != nil {
		m.log.Error("cannot store the highest job number", "cause", err)
	}
}

// obey returns the runs whose files are to be removed.
func (m *MOM) obey(command *momapi.Command) (forgotten []job.RunID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil || !m.follow(command.Epoch) {
		return nil
	}
	if command.Introduce {
		m.news.addHost()
	}
	if command.Config != nil {
		m.configure(*command.Config)
	}
	for _, want := range command.Wants {
		m.heed(want)
	}
	if command.Start != nil {
		m.start(command.Start)
	}
	for _, id := range command.Forget {
		if r := m.runs[id]; r == nil || r.status.Phase == momapi.Ended {
			delete(m.runs, id)
			m.forgotten.add(id)
			forgotten = append(forgotten, id)
		}
	}
	return forgotten
}

// follow reports whether a message is from the newest leader.
func (m *MOM) follow(epoch uint64) bool {
	if epoch > m.epoch {
		m.epoch = epoch
		m.news.addHost()
	}
	return epoch == m.epoch
}

func (m *MOM) configure(config momapi.Config) {
	if config.Revision < m.config.Revision && m.configEpoch == m.epoch {
		return
	}
	first, hooksChanged := m.startup == nil, !reflect.DeepEqual(config.Hooks, m.config.Hooks)
	if config.Revision != m.config.Revision {
		m.news.addEverything()
	}
	m.config, m.configEpoch = config, m.epoch
	if m.options.Level != nil {
		m.options.Level.Set(config.LogLevel)
	}
	if hooksChanged {
		m.memory.Hooks = config.Hooks
		m.remember()
	}
	if first {
		m.runStartupHooks()
	}
	if first || hooksChanged {
		m.schedulePeriodicHooks()
	}
}

func (m *MOM) heed(want momapi.Want) {
	m.highest.raise(want.ID.Job.Seq)
	r := m.runs[want.ID]
	switch {
	case r != nil:
		r.heed(want)
	case want.Stop != nil:
		r = m.newRun(want)
		r.status = stoppedEarly(want)
		close(r.begun)
		m.runs[want.ID] = r
		m.news.addRun(want.ID)
	}
}

func (m *MOM) start(start *momapi.Start) {
	id := start.Want.ID
	m.highest.raise(id.Job.Seq)
	switch {
	case m.forgotten.has(id):
	case m.runs[id] != nil || start.Want.Stop != nil:
		m.heed(start.Want)
	case start.ConfigRevision > m.config.Revision:
		m.news.addEverything()
	default:
		r := m.newRun(start.Want)
		r.Launch = start.Launch
		var starting context.Context
		starting, r.abort = context.WithCancel(m.ctx)
		m.runs[id] = r
		m.work(func() {
			r.begin(starting, start.Script)
			r.abort()
			r.attend(m.ctx)
		})
	}
}
