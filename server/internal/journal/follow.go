package journal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kerf-hpc/kerf/internal/ahead"
)

// gap is a log that lacks records that it once held.
type gap struct{ from, to uint64 }

func (g gap) Error() string { return fmt.Sprintf("records %d to %d are missing", g.from, g.to) }

// follow applies what is new. It reports whether this server has then begun an epoch of its own.
func (j *Journal) follow(ctx context.Context) (elected bool, err error) {
	if err := j.seed(ctx); err != nil {
		return false, err
	}
	mode := j.currentMode()
	alone := !mode.Cluster.Replicated()
	candidate := alone || j.Broker.Leads(streamName)
	if alone {
		_, err = j.stream.state(ctx)
	}
	if err == nil {
		err = j.replay(ctx)
	}
	if err == nil && candidate {
		err = j.checkEnd(ctx)
	}
	_, missing := errors.AsType[gap](err)
	missing = missing || alone && errors.Is(err, jetstream.ErrStreamNotFound)
	switch {
	case mode.Salvage && (missing || err == nil):
		return false, j.salvage(ctx, err)
	case missing && alone:
		return false, damaged(j.Dir, err)
	case missing:
		return false, j.fetch(ctx, err)
	}
	if err == nil {
		j.OnCurrent()
	}
	if _, pending := j.pendingCluster(); pending && (err == nil || !alone) {
		return false, errors.Join(err, j.regroup(ctx))
	}
	if err != nil || !candidate {
		return false, err
	}
	epoch := max(j.epoch.Load()+1, uint64(time.Now().UnixMilli())) // rises even after an old backup is restored
	err = j.append(ctx, record{epoch: epoch})
	return err == nil, err
}

// replay applies records until the stream has no more.
func (j *Journal) replay(ctx context.Context) error {
	for data, err := range ahead.Of(5, j.stream.after(ctx, j.applied.Load())) {
		if err != nil {
			return err
		}
		if err := j.apply(data); err != nil {
			return err
		}
		if sequence := j.applied.Load(); j.Replicated() {
			j.tail.add(sequence, data)
			j.mark.raise(sequence)
			j.snapshotIfDue()
		}
	}
	return nil
}

func (j *Journal) apply(data []byte) error {
	r, err := parseRecord(data)
	if err == nil && len(r.payload) > 0 {
		err = j.machine.Apply(r.payload)
	}
	if err != nil {
		return refusal{fmt.Errorf("record %d of the journal: %w", j.applied.Load()+1, err)}
	}
	j.advance(r)
	return nil
}

func (j *Journal) advance(r record) {
	j.epoch.Store(r.epoch)
	j.applied.Add(1)
	j.snapshots.grew(len(r.payload))
}

// checkEnd finds records lost from the end of the log, where they leave no hole.
func (j *Journal) checkEnd(ctx context.Context) error {
	state, err := j.ends(ctx)
	if err != nil {
		return err
	}
	applied := j.applied.Load()
	switch end := max(state.LastSeq, j.mark.highest.Load()); {
	case state.LastSeq < applied:
		return gap{state.LastSeq + 1, applied}
	case applied == end:
		return nil
	case j.Replicated() && state.FirstSeq <= applied+1 && state.LastSeq == end:
		return errors.New("this server has not read all records yet")
	default:
		return gap{applied + 1, end}
	}
}

// ends returns the first and last sequence of the stream that this server leads. A replica
// is looked at in place, since JetStream's API is silent until a second election is over.
func (j *Journal) ends(ctx context.Context) (jetstream.StreamState, error) {
	if !j.Replicated() {
		return j.stream.state(ctx)
	}
	replica := j.Broker.Replica(streamName)
	if !j.Broker.Leads(streamName) {
		return jetstream.StreamState{}, errDeposed
	}
	return jetstream.StreamState{FirstSeq: replica.First, LastSeq: replica.Last}, nil
}

// seed makes the stream of a new store, so that it goes on from the newest snapshot.
func (j *Journal) seed(ctx context.Context) error {
	if !j.currentMode().Seed {
		return nil
	}
	if err := j.stream.create(ctx, j.applied.Load()+1, max(1, len(j.currentMode().Cluster.Servers))); err != nil {
		return fmt.Errorf("cannot make the stream: %w", err)
	}
	return j.changeMode(func(m *mode) { m.Seed = false })
}

// regroup heeds SetCluster. NATS deletes a lone server's stream when it restarts in a
// cluster, so the move to three servers is a snapshot and a new store.
func (j *Journal) regroup(ctx context.Context) error {
	cluster, _ := j.pendingCluster()
	old := j.currentMode()
	if old.Cluster.Replicated() {
		// A new server dials the old ones, so they need its address only at their next start.
		return j.changeMode(func(m *mode) { m.Cluster = cluster })
	}
	j.Log.Info("replicating the journal", "servers", cluster.Servers)
	if err := j.reseed(ctx, func(m *mode) { m.Cluster = cluster }); err != nil {
		return err
	}
	return os.RemoveAll(folder(j.Dir).store(old.Generation))
}

func (j *Journal) reseed(ctx context.Context, change func(*mode)) error {
	if err := j.snapshotNow(); err != nil {
		return err
	}
	if err := j.tail.drop(func(uint64) bool { return true }); err != nil { // a salvaged journal uses sequences again
		return err
	}
	err := j.changeMode(func(m *mode) {
		change(m)
		m.Generation++
		m.Seed = true
	})
	if err != nil {
		return err
	}
	return j.restart(ctx)
}
