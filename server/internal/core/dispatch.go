package core

import (
	"slices"
	"sync"

	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// start is a Start that waits for the batch's commit.
type start struct {
	run  *run
	host string
}

// errand is a command for the courier, who reads from disk what its Start lacks.
type errand struct {
	host    string
	command *momapi.Command
	launch  func() ([]byte, error)
	script  job.Digest
}

// command returns what this batch will send to a host.
func (l *leader) command(host string) *momapi.Command {
	if l.commands[host] == nil {
		l.commands[host] = &momapi.Command{}
	}
	return l.commands[host]
}

func (l *leader) pushConfig() {
	config := l.state.Config().ForHosts(l.name)
	for host := range l.heard {
		l.command(host).Config = config
	}
}

// dispatch hands a committed batch's commands to the courier. Settings go first, since a start may need them.
// Whatever else a host is told shares a message with its first start.
func (l *leader) dispatch() {
	errands := make([]errand, 0, max(len(l.commands), len(l.starts)))
	for host, command := range l.commands {
		if command.Config != nil {
			errands = append(errands, l.errandTo(host))
		}
	}
	for _, s := range l.starts {
		if l.runs[s.run.id.Job] == s.run {
			errands = append(errands, l.errandFor(s))
		}
	}
	for host := range l.commands {
		errands = append(errands, l.errandTo(host))
	}
	if l.starts = nil; len(errands) > 0 {
		l.courier(errands)
	}
}

func (l *leader) errandTo(host string) errand {
	command := l.command(host)
	delete(l.commands, host)
	command.Version, command.Epoch = momapi.Version, l.epoch
	return errand{host: host, command: command}
}

func (l *leader) errandFor(s start) errand {
	r, e := s.run, l.errandTo(s.host)
	j := l.state.Job(r.id.Job)
	e.command.Start = &momapi.Start{Want: l.want(r), ConfigRevision: l.state.Config().Revision}
	if r.launch == nil {
		delay, copies := l.killDelay(r), len(r.hosts)
		settings := momapi.Launch{KillDelay: delay, KillAtOnce: delay == 0}
		spellOut := slices.ContainsFunc(r.hosts, l.needsSpellingOut)
		r.launch = sync.OnceValues(func() ([]byte, error) { return l.encodeLaunch(*j, settings, copies, spellOut) })
	}
	if e.launch = r.launch; s.host == r.hosts[0] {
		e.script, r.launch = j.Script, nil
	}
	return e
}

// launch is encoded as a momapi.Launch is, but sooner.
type launch struct {
	momapi.Launch
	Job job.Quick `cbor:"1,keyasint"`
}

func (l *leader) needsSpellingOut(host string) bool {
	h := l.state.Host(host)
	return h != nil && !h.Abilities.Has(momapi.ReadPlainLaunch)
}

func (l *leader) encodeLaunch(j job.Job, settings momapi.Launch, copies int, spellOut bool) ([]byte, error) {
	variables, err := l.variables(&j)
	j.Shown = &job.Shown{Variables: variables}
	if spellOut {
		j = momapi.SpellOut(j)
	}
	return wire.PackCopies(launch{settings, j.Quick()}, copies), err
}

// hireCourier moves deliveries out of the loop, which then never waits for a script to be read. They stay in order.
func (l *leader) hireCourier() (dismiss func()) {
	batches := make(chan []errand, 1)
	l.courier = func(errands []errand) { batches <- errands }
	l.helpers.Go(func() {
		for errands := range batches {
			l.runErrands(errands)
		}
	})
	return func() { close(batches) }
}

func (l *leader) runErrands(errands []errand) {
	var script state.Blob // a sweep's jobs share theirs
	for _, e := range errands {
		if start := e.command.Start; start != nil {
			var err error
			if start.Launch, err = e.launch(); err == nil && e.script != script.Digest {
				script.Digest = e.script
				script.Content, err = l.history.Blob(e.script)
			}
			if start.Script = script.Content; err != nil {
				e.command.Start, script = nil, state.Blob{}
				l.giveUp(start.Want.ID, err)
			}
		}
		if err := wire.Lend(e.command, func(data []byte) error { return l.publish(bus.Command.For(e.host), data) }); err != nil {
			l.log.Warn("cannot send to a host; it will be told after its next report", "host", e.host, "err", err)
		}
	}
}

// giveUp ends a job that cannot be sent. It does not wait, because the loop may be waiting for the courier.
func (l *leader) giveUp(id job.RunID, cause error) {
	l.helpers.Go(func() {
		l.enqueue(task{run: func(now int64) {
			if r := l.runs[id.Job]; r != nil && r.id == id {
				l.state.Abort(now, id.Job, cause.Error())
			}
		}})
	})
}
