package journal

import (
	"context"
	"errors"
	"sync"
	"time"
)

// lastAppendLimit keeps a broken store from holding up a server that is to stop.
const lastAppendLimit = 3 * time.Second

var errDeposed = errors.New("this server has lost the lead")

// lead lets the machine serve until the lead is lost.
func (j *Journal) lead(parent context.Context) error {
	ctx, stop := context.WithCancel(parent)
	defer stop()
	// Appends outlive ctx, so that a stopping machine can finish what it has begun.
	writes, depose := context.WithCancel(context.WithoutCancel(parent))
	defer depose()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastAppendLimit, depose) })()
	watched := make(chan error)
	go func() {
		cause := j.watch(ctx)
		if cause != nil {
			depose()
		}
		stop()
		watched <- cause
	}()
	j.Log.Info("leading", "epoch", j.epoch.Load(), "sequence", j.applied.Load())
	j.leading.Store(true)
	log := leader{j, writes, &formats{heard: map[string]int{}}}
	var learning sync.WaitGroup
	defer learning.Wait()
	if j.Replicated() {
		learning.Go(func() { log.learnFormats(ctx) })
	}
	err := j.machine.Lead(ctx, j.epoch.Load(), log)
	j.leading.Store(false)
	asked := ctx.Err() != nil
	stop()
	if cause := <-watched; cause != nil {
		return cause
	}
	if asked && (err == nil || errors.Is(err, context.Canceled)) {
		return nil
	}
	return err
}

// watch returns when the machine must stop leading, with an error if it can append no more.
func (j *Journal) watch(ctx context.Context) error {
	var elections <-chan time.Time
	if j.Replicated() {
		elections = time.Tick(followEvery)
	}
	for inspections := time.Tick(inspectEvery); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-inspections: // JetStream does not answer an append that it cannot store
			if err := j.checkStore(); err != nil {
				return err
			}
		case <-elections:
			if !j.Broker.Leads(streamName) {
				return errDeposed
			}
		case <-j.wished:
			if _, pending := j.pendingCluster(); !pending {
				continue
			}
			if !j.Replicated() || j.regroup(ctx) != nil {
				return nil
			}
		}
	}
}

// append writes the next record. After an error nobody knows whether it is in the log; a replay tells.
func (j *Journal) append(ctx context.Context, r record) error {
	patience := time.Minute // for a slow disk
	if j.Replicated() {
		patience = 5 * time.Second // for a majority; an election takes longer anyway
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	data := r.encode()
	if err := j.stream.append(ctx, j.applied.Load(), data); err != nil {
		return err
	}
	j.advance(r)
	if j.Replicated() {
		j.tail.add(j.applied.Load(), data)
	}
	j.mark.raise(j.applied.Load())
	return nil
}

// leader is the Log of one epoch.
type leader struct {
	j       *Journal
	ctx     context.Context
	formats *formats
}

func (l leader) Append(payload []byte) error {
	return l.j.append(l.ctx, record{l.j.epoch.Load(), payload})
}

func (l leader) Settled() { l.j.snapshotIfDue() }

func (l leader) Room() error { return l.j.disk.room(l.j.snapshots.size.Load()) }
