package journal

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/kerf-hpc/kerf/server/internal/broker"
)

// mend gets a stuck replica going again.
//
// A replica that lacks what the leader's Raft log no longer holds is sent a Raft snapshot, and then asks for the messages,
// every 5 s. NATS empties that log as it stops, so a leader that stops may send a snapshot and never the messages. The replica
// acknowledges new records meanwhile. If the next leader goes too, this replica may have the longest log, so that it votes for
// no other, and yet it does not stand itself without the messages. The machine needs none that it has applied, though. So mend
// gives the replica an empty set of messages that ends at the machine's last record, and NATS finds nothing missing.
//
// The Raft log and the vote are left alone, so every acknowledged record stays. A server
// that wants one of the dropped messages finds a gap, and copies the state as after a trim.
func (j *Journal) mend(ctx context.Context) error {
	seen := sight{self: j.Status(), replica: j.Broker.Replica(streamName), others: j.others(ctx)}
	if !seen.leader().Leading && seen.furthest() > max(seen.self.Applied, seen.replica.Last) {
		err := j.fetch(ctx, errors.New("this server's replica is stuck"))
		if errors.Is(err, errFetched) {
			return err
		}
		j.Log.Warn("cannot copy the state from a peer", "error", err)
	}
	j.replica.stuck.Store(false)
	j.Log.Warn("mending this server's replica", "stored", seen.replica.Last, "applied", seen.self.Applied, "paused", seen.replica.Paused)
	if seen.replica.Last < seen.self.Applied {
		if err := j.skipMessages(ctx); err != nil {
			j.Log.Warn("cannot bring the replica up to the last applied record", "error", err)
		}
	}
	return j.restart(ctx)
}

// skipMessages makes the replica's messages end at the last applied record, unless they reach it. It leaves the broker stopped.
func (j *Journal) skipMessages(ctx context.Context) error {
	if err := j.snapshotNow(); err != nil {
		return err
	}
	draft := folder(j.Dir).path("mending")
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if err := j.makeEmptyStore(ctx, draft); err != nil {
		return err
	}
	j.Broker.Stop()
	// The replica has run until now. If it has overtaken the machine, it may be one of only two that have those records.
	store := folder(j.Dir).store(j.currentMode().Generation)
	var last uint64
	_, err := readStore(store, func(sequence uint64, _ []byte) { last = max(last, sequence) })
	if err != nil || last >= j.applied.Load() {
		return err
	}
	err = broker.MoveMessages(streamName, draft, store)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a new server that has not been given the stream yet
	}
	return err
}

// makeEmptyStore has a broker of its own write a stream that goes on after the last applied record.
func (j *Journal) makeEmptyStore(ctx context.Context, dir string) error {
	scribe := broker.New(nil, j.Log)
	if err := scribe.Start(dir, broker.Cluster{}); err != nil {
		return err
	}
	defer scribe.Stop()
	var empty stream
	if err := empty.connect(scribe); err != nil {
		return err
	}
	defer empty.conn.Close()
	return empty.create(ctx, j.applied.Load()+1, 1)
}
