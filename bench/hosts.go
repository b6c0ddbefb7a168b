package main

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/version"
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/vnode"
)

// fleet is compute hosts whose MOMs speak the real protocol and start no process.
type fleet struct {
	moms []*mom
	// brief makes a run end as soon as it has begun. Otherwise it lasts until it is stopped.
	brief atomic.Bool
	// begun counts the runs that a host has reported, once for each host.
	begun atomic.Int64
}

func (k *kerfd) joinFleet(size int) *fleet {
	token, moms := k.token("mom"), make([]*mom, size)
	f := &fleet{moms: moms}
	k.atEnd(func() {
		for _, m := range moms {
			if m != nil {
				m.conn.Close()
			}
		}
	})
	inParallel(size, 32, func(i int) {
		name := fmt.Sprintf("gpu%04d", i)
		host := must(vnode.Emulate(name, vnode.Shape{CPUs: 128, Sockets: 2, Mem: 1 << 40, GPUs: 8, GPUModel: "A100", GPUMem: 40 << 30}))
		moms[i] = &mom{fleet: f, host: host, conn: k.join(name, token), runs: map[job.RunID]momapi.RunStatus{}}
		moms[i].start(k.lab)
	})
	return f
}

// introducedSince reports whether every host has described itself to a server since a moment.
func (f *fleet) introducedSince(since time.Time) bool {
	return !slices.ContainsFunc(f.moms, func(m *mom) bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return !m.conn.IsConnected() || m.introduced.Before(since)
	})
}

type mom struct {
	*fleet
	host vnode.Host
	conn *nats.Conn

	mu              sync.Mutex
	epoch, revision uint64
	introduced      time.Time
	runs            map[job.RunID]momapi.RunStatus
}

func (m *mom) start(l *lab) {
	reconnected := m.conn.StatusChanged(nats.CONNECTED)
	must(m.conn.Subscribe(bus.Command.For(m.host.Name), m.obey))
	must(m.conn.Subscribe(bus.Leader, m.obey))
	go func() {
		for introduce := true; !m.conn.IsClosed(); {
			m.mu.Lock()
			m.reportAll(introduce)
			m.mu.Unlock()
			select {
			case <-l.ctx.Done():
				return
			case <-reconnected:
				introduce = true
			case <-time.After(momapi.UntilBeat(m.host.Name, time.Now())):
				introduce = false
			}
		}
	}()
}

func (m *mom) obey(message *nats.Msg) {
	var command momapi.Command
	check(wire.Decode(message.Data, &command))
	m.mu.Lock()
	defer m.mu.Unlock()
	if command.Epoch < m.epoch {
		return
	}
	if command.Config != nil {
		m.revision = command.Config.Revision
	}
	if introduce := command.Introduce || command.Epoch > m.epoch; introduce || command.Config != nil {
		m.epoch = command.Epoch
		m.reportAll(introduce)
	}
	for _, want := range command.Wants {
		if status, known := m.runs[want.ID]; want.Stop != nil {
			m.advance(want, momapi.Ended)
		} else if known {
			m.advance(want, status.Phase)
		}
	}
	if start := command.Start; start != nil && m.runs[start.Want.ID].Phase == momapi.Starting {
		m.advance(start.Want, momapi.Running)
		if m.begun.Add(1); m.brief.Load() {
			m.advance(start.Want, momapi.Ended)
		}
	}
	for _, id := range command.Forget {
		delete(m.runs, id)
	}
}

// advance sends a report for each step of a run, where a real MOM might merge some.
func (m *mom) advance(want momapi.Want, phase momapi.Phase) {
	status := momapi.RunStatus{
		ID: want.ID, Phase: phase, Revision: want.Revision, Session: 4242, Dir: "/home/user",
		Used: job.Usage{Walltime: 1, CPUMillis: 1000, CPUPercent: 100, Mem: 1 << 30, VMem: 1 << 30},
	}
	m.runs[want.ID] = status
	m.send(momapi.Report{Runs: []momapi.RunStatus{status}})
}

func (m *mom) reportAll(introduce bool) {
	report := momapi.Report{Full: true, Abilities: momapi.AllAbilities, Runs: slices.Collect(maps.Values(m.runs))}
	if introduce {
		report.Host, report.Build, m.introduced = &m.host, version.Number, time.Now()
	}
	m.send(report)
}

func (m *mom) send(report momapi.Report) {
	report.Version, report.Incarnation, report.ConfigRevision = momapi.Version, "bench", m.revision
	_ = m.conn.Publish(bus.Report.For(m.host.Name), wire.Encode(report)) // reconnecting reports everything
}
