// Package journal keeps a Machine's records in a JetStream stream, on one server or on three.
//
// Every server applies every record, and writes snapshots of its own. The one that leads the
// stream appends an epoch record, which fences off earlier leaders, and only then lets its
// machine act. Each append names the sequence that it must follow.
package journal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/server/internal/broker"
)

const (
	// followEvery is how often a follower looks for new records, and for having been elected.
	followEvery = 50 * time.Millisecond
	// inspectEvery is how often a leader looks at its disk.
	inspectEvery = 500 * time.Millisecond
)

// Options configure a Journal.
type Options struct {
	Dir    string
	Broker *broker.Broker
	Log    *slog.Logger
	// Format is the newest format of the machine's records that this program reads.
	Format int
	// Join makes a new journal a replica of other servers', instead of the first of a cluster.
	Join broker.Cluster
	// OnFull, if set, is called when a full disk stops the journal, and its result when there is room again.
	OnFull func(cause error) (relieved func())
	// OnCurrent, if set, is called whenever the machine has all the records that this server can read.
	OnCurrent func()
	// SnapshotBytes is the least growth of the log between snapshots. The default suits all but tests.
	SnapshotBytes int64
}

// Journal drives one Machine.
type Journal struct {
	Options
	machine   Machine
	stream    stream
	mark      mark
	disk      disk
	snapshots snapshots
	tail      tail
	replica   replica

	applied, epoch           atomic.Uint64
	loaded, leading, leaving atomic.Bool

	mu     sync.Mutex
	mode   mode
	wish   broker.Cluster
	wished chan struct{}
}

func (j *Journal) startBroker() error {
	mode := j.currentMode()
	return j.Broker.Start(folder(j.Dir).store(mode.Generation), mode.Cluster)
}

func (j *Journal) currentMode() mode {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.mode
}

func (j *Journal) changeMode(change func(*mode)) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	next := j.mode
	change(&next)
	if err := folder(j.Dir).saveMode(next); err != nil {
		return err
	}
	j.mode = next
	return nil
}

// Replicated reports whether the journal is kept on several servers.
func (j *Journal) Replicated() bool { return j.currentMode().Cluster.Replicated() }

// Servers returns the addresses of the servers that share the journal, by seat.
func (j *Journal) Servers() []string { return j.currentMode().Cluster.Servers }

// SetCluster names the servers that share the journal. A journal that stood alone moves to all of them.
// It does not block.
func (j *Journal) SetCluster(cluster broker.Cluster) {
	j.mu.Lock()
	j.wish = cluster
	j.mu.Unlock()
	select {
	case j.wished <- struct{}{}:
	default:
	}
}

// pendingCluster returns the cluster that SetCluster asked for, if it is not the present one.
func (j *Journal) pendingCluster() (broker.Cluster, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.wish, j.wish.Replicated() && !j.wish.Equal(j.mode.Cluster)
}

// refusal is an error that trying again cannot cure.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Run follows or leads until ctx ends, and then hands the lead over. It rides out lost peers
// and a full disk, and returns an error only for a journal that must not be used.
func (j *Journal) Run(ctx context.Context, machine Machine) error {
	j.machine = machine
	defer j.snapshots.wait()
	var helpers sync.WaitGroup
	defer helpers.Wait()
	running, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	stopServing, err := j.servePeers(running)
	if err != nil {
		return err
	}
	defer stopServing()
	helpers.Go(func() { j.tend(running) })
	working, stop := context.WithCancel(running)
	helpers.Go(func() {
		defer stop()
		select {
		case <-ctx.Done():
			j.awaitRelief(running)
		case <-running.Done():
		}
	})
	err = j.work(working)
	j.handOver(running)
	return err
}

// work goes from term to term.
func (j *Journal) work(ctx context.Context) error {
	for {
		err := j.term(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err == nil {
			continue
		}
		if errors.Is(err, ErrReload) { // the store is sound, and an elected server stays so
			j.Log.Warn("reloading the journal", "cause", err)
			pause(ctx, followEvery)
			continue
		}
		if _, hopeless := errors.AsType[refusal](err); hopeless && !isFull(err) {
			return err
		}
		j.Log.Warn("reloading the journal", "cause", err)
		if err := j.revive(ctx, err); err != nil {
			return err
		}
	}
}

// term loads the machine, follows the log, and leads if it is elected. The machine is spent when it returns.
func (j *Journal) term(ctx context.Context) error {
	grown := daemon.GrowHeap()
	defer grown()
	if err := j.load(); err != nil {
		return err
	}
	defer j.loaded.Store(false)
	var complaint string
	for ; ctx.Err() == nil; pause(ctx, followEvery) {
		if err := j.checkStore(); err != nil {
			return err
		}
		elected, err := j.follow(ctx)
		grown()
		if !elected && j.replica.stuck.Load() && !endsTerm(err) {
			err = j.mend(ctx)
		}
		switch {
		case elected:
			return j.lead(ctx)
		case errors.Is(err, errFetched):
			return nil
		case err == nil:
			complaint = ""
		case endsTerm(err) || !j.Replicated() || !j.Broker.Storing():
			return err
		case err.Error() != complaint && ctx.Err() == nil:
			complaint = err.Error()
			j.Log.Info("waiting for the other servers", "cause", err)
		}
	}
	return nil
}

// endsTerm reports whether the machine must be loaded again, or given up, whatever the replica does.
func endsTerm(err error) bool {
	_, hopeless := errors.AsType[refusal](err)
	return hopeless || isFull(err) || errors.Is(err, errFetched) || errors.Is(err, ErrReload)
}

// revive waits for room on the disk, and restarts JetStream, which takes no more writes once one has failed.
func (j *Journal) revive(ctx context.Context, failure error) error {
	cramped := j.disk.room(0) != nil
	if isFull(failure) && Arriving(j.Dir) { // what was unpacked is gone again, so the disk does not look full
		j.disk.wantMore()
		defer j.disk.wanted.Store(nil)
	}
	if cause := j.disk.full(); cause != nil {
		j.Log.Error("the server waits for room", "cause", cause)
		if j.OnFull != nil && !j.Replicated() {
			defer j.OnFull(cause)()
		}
		if j.Replicated() {
			j.Broker.Stop() // so that hosts and the lead move to the other servers
		}
		for j.disk.full() != nil && ctx.Err() == nil {
			pause(ctx, inspectEvery)
		}
	}
	if pause(ctx, 2*followEvery); ctx.Err() != nil || j.Replicated() && j.Broker.Storing() && !cramped {
		return nil
	}
	return j.restart(ctx)
}

func (j *Journal) restart(ctx context.Context) error {
	before := j.stream.conn.Stats().Reconnects
	if err := j.startBroker(); err != nil {
		return refusal{fmt.Errorf("cannot start the journal's store: %w", err)}
	}
	for ctx.Err() == nil && (j.stream.conn.Stats().Reconnects == before || !j.stream.conn.IsConnected()) {
		pause(ctx, followEvery/10)
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
