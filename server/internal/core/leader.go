package core

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/singleflight"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/hookrun"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/journal"
	"github.com/kerf-hpc/kerf/server/internal/state"
	"github.com/kerf-hpc/kerf/server/internal/watch"
)

const (
	mostTasksPerBatch = 1024
	// longestScheduling lets requests and reports in while thousands of jobs start or are evicted.
	longestScheduling = 100 * time.Millisecond
	// A clock that steps back by less than this is waited out, so that time only grows.
	smallClockStep = 60
)

// leader is one term of leading. One goroutine, the loop, owns the state and all that is not marked otherwise.
//
// The loop works in batches: it runs every change that has arrived, schedules, and appends the events
// with one sync. Only then does it answer, send commands and run the reads. So nothing leaves the
// server that a crash could take back.
type leader struct {
	*Core
	ctx     context.Context
	name    string
	epoch   uint64
	journal journal.Log
	tasks   chan task
	ended   chan struct{} // closed when the loop runs no further task
	helpers sync.WaitGroup
	hooks   *hookrun.Runner
	mail    chan letter
	courier func([]errand)
	// attempts are the changes that are under way. It is safe off the loop.
	attempts singleflight.Group

	since    int64
	behind   bool // the last batch left decisions for the next
	runs     map[job.ID]*run
	heard    map[string]int64 // when each host last reported in this term
	commands map[string]*momapi.Command
	starts   []start
	effects  []func()
	watchers []func() bool // each is dropped once it returns true
	waiters  map[job.ID]chan struct{}
	tethers  map[job.ID]int64
	blobs    map[job.Digest]job.Digest // the stored names of those journalled within the hour
	chores   chores
}

type task struct {
	run      func(now int64)
	readOnly bool
	done     chan struct{} // closed once its effects are committed; may be nil
}

var errNotLeading = api.Errorf(api.Unavailable, "this server does not lead the cluster")

// Lead implements journal.Machine.
func (c *Core) Lead(ctx context.Context, epoch uint64, log journal.Log) error {
	ctx, cancel := context.WithCancel(ctx)
	l := c.newTerm(ctx, epoch, log)
	defer l.hooks.Close()
	defer l.helpers.Wait()
	defer close(l.ended)
	defer cancel()
	defer l.hireCourier()()
	if err := l.begin(); err != nil {
		return err
	}
	stop, err := l.listen()
	if err != nil {
		return err
	}
	defer stop()
	c.setLeader(l)
	defer c.setLeader(nil)
	l.helpers.Go(l.sendMail)
	return l.loop()
}

func (c *Core) newTerm(ctx context.Context, epoch uint64, log journal.Log) *leader {
	return &leader{
		Core: c, ctx: ctx, epoch: epoch, journal: log,
		tasks: make(chan task, mostTasksPerBatch), ended: make(chan struct{}), mail: make(chan letter, mostLetters),
		hooks: hookrun.New(c.path("state/hooks"), c.log),
		runs:  map[job.ID]*run{}, heard: map[string]int64{}, commands: map[string]*momapi.Command{},
		waiters: map[job.ID]chan struct{}{}, tethers: map[job.ID]int64{}, blobs: map[job.Digest]job.Digest{},
		chores: chores{periodic: map[string]int64{}, vetting: make(chan struct{}, mostVetted)},
	}
}

func (l *leader) begin() error {
	l.since = l.clock()
	if l.state.Name() == "" {
		warnings, err := l.state.Found(l.since, l.options.Name, l.options.Qmgr, l.options.Hosts)
		if err != nil {
			return err
		}
		for _, warning := range warnings {
			l.log.Warn(warning)
		}
	}
	l.name = l.state.Name()
	l.upgrade(l.since)
	l.state.NoteRestore(l.since, l.options.RestoredAt)
	l.state.SkipJobNumbers(l.since, l.options.HighestJob)
	for _, j := range l.state.Active() {
		l.follow(l.since, j.ID)
	}
	for j := range l.state.Jobs(0) {
		if j.Spec.Terminal != nil {
			l.tethers[j.ID] = l.since
		}
	}
	return l.commit(l.state.Drain())
}

// upgrade moves on to the newest format once every server can read it, and reports whether it did.
func (l *leader) upgrade(now int64) bool {
	if l.state.Format() == state.Version || l.journal.CommonFormat() < state.Version {
		return false
	}
	l.log.Info("every server is upgraded, and the journal takes its new format", "format", state.Version)
	l.state.Upgrade(now)
	for host := range l.heard {
		l.command(host).Introduce = true // the old format had no room for all that it reports
	}
	return true
}

func (l *leader) clock() int64 {
	now := l.now().Unix()
	if last := l.state.Time(); last > now && last-now < smallClockStep {
		return last
	}
	return now
}

func (l *leader) loop() error {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var batch []task
	for {
		if l.behind {
			select {
			case l.tasks <- task{run: func(int64) {}}:
			default: // a batch is waiting anyway
			}
		}
		select {
		case <-l.ctx.Done():
			return nil
		case <-ticker.C:
			batch = append(batch[:0], task{run: l.upkeep})
		case first := <-l.tasks:
			batch = append(batch[:0], first)
		}
		for range len(l.tasks) {
			batch = append(batch, <-l.tasks)
		}
		if err := l.work(batch); err != nil {
			return err
		}
		clear(batch)
	}
}

func (l *leader) work(batch []task) error {
	now := l.clock()
	changed := l.upgrade(now)
	for _, t := range batch {
		if !t.readOnly {
			t.run(now)
			changed = true
		}
	}
	if changed {
		if err := l.commit(l.advance(now)); err != nil {
			return err
		}
	}
	for _, readOnly := range [...]bool{false, true} {
		for _, t := range batch {
			if t.readOnly && readOnly {
				t.run(now)
			}
			if t.readOnly == readOnly && t.done != nil {
				close(t.done)
			}
		}
	}
	l.watchers = slices.DeleteFunc(l.watchers, func(satisfied func() bool) bool { return satisfied() })
	l.journal.Settled()
	return nil
}

// advance schedules and follows the runs that have changed, until neither leads to more.
func (l *leader) advance(now int64) state.Outbox {
	deadline := l.now().Add(longestScheduling)
	patient := func() bool { return l.now().Before(deadline) }
	l.behind = false
	for more := true; more; {
		if !l.stopping.Load() && !l.behind {
			began := time.Now()
			l.behind = !l.state.ScheduleWhile(now, patient)
			watch.PassSeconds.Observe(time.Since(began).Seconds())
		}
		more = false
		for _, id := range l.state.ChangedRuns() {
			more = l.follow(now, id) || more
		}
	}
	return l.state.Drain()
}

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
		l.helpers.Go(effect)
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

func (l *leader) enqueue(t task) bool {
	select {
	case l.tasks <- t:
		return true
	case <-l.ended:
		return false
	}
}

func (l *leader) await(readOnly bool, run func(now int64) error) (err error) {
	t := task{run: func(now int64) { err = run(now) }, readOnly: readOnly, done: make(chan struct{})}
	if !l.enqueue(t) {
		return errNotLeading
	}
	select {
	case <-t.done:
		return err
	case <-l.ended:
		return errNotLeading
	}
}

// change runs a function in the loop, and returns once what it did is on disk.
func (l *leader) change(run func(now int64) error) error { return l.await(false, run) }

// view runs a function in the loop that sees only what is committed, and emits no event.
func (l *leader) view(run func(now int64) error) error { return l.await(true, run) }

func (c *Core) setLeader(l *leader) {
	c.terms.Lock()
	defer c.terms.Unlock()
	if c.leader = l; l != nil {
		close(c.newLeader)
		c.newLeader = make(chan struct{})
	}
}

// leading returns the present term, or an error that commands retry on.
func (c *Core) leading() (*leader, error) {
	c.terms.Lock()
	defer c.terms.Unlock()
	if c.leader == nil {
		return nil, errNotLeading
	}
	return c.leader, nil
}

// until waits, through any number of terms, for a condition that is tested after each batch.
func (c *Core) until(ctx context.Context, holds func(*leader) bool) error {
	for {
		c.terms.Lock()
		l, next := c.leader, c.newLeader
		c.terms.Unlock()
		met := make(chan struct{})
		if l != nil {
			l.enqueue(task{readOnly: true, run: func(int64) { l.watch(ctx, holds, met) }})
		}
		select {
		case <-met:
			return nil
		case <-next:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *leader) watch(ctx context.Context, holds func(*leader) bool, met chan struct{}) {
	l.watchers = append(l.watchers, func() bool {
		if holds(l) {
			close(met)
			return true
		}
		return ctx.Err() != nil
	})
}
