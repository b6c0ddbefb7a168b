package journal

import (
	"errors"
	"fmt"
	"os"

	"github.com/kerf-hpc/kerf/internal/durable"
)

// Open starts the broker on the journal in a folder, or on a new one.
func Open(options Options) (_ *Journal, err error) {
	if options.SnapshotBytes == 0 {
		options.SnapshotBytes = 8 << 20
	}
	if options.OnCurrent == nil {
		options.OnCurrent = func() {}
	}
	j := &Journal{Options: options, wished: make(chan struct{}, 1)}
	j.snapshots.dir, j.tail.dir, j.disk.dir = folder(j.Dir).snapshots(), folder(j.Dir).tail(), j.Dir
	for _, dir := range []string{j.snapshots.dir, j.tail.dir} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, durable.Unreadable(dir, err)
		}
	}
	j.mode, err = folder(j.Dir).openMode(j.Join, j.Log)
	if err != nil {
		return nil, err
	}
	if err := j.checkBeforeStart(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			j.Close()
		}
	}()
	if err = j.mark.open(folder(j.Dir).mark()); err != nil {
		return nil, err
	}
	err = j.startBroker()
	if err != nil && j.mode.Cluster.Replicated() { // NATS names none of its Raft files
		err = fmt.Errorf("cannot start the replica in %s: %w; if its files are damaged, %s", folder(j.Dir).store(j.mode.Generation), err, replaceFix)
	}
	if err != nil {
		return nil, err
	}
	return j, j.stream.connect(j.Broker)
}

// checkBeforeStart keeps NATS from a store that it would make worse.
// A lone journal whose records are all there goes on in a new store, and one that lacks some is refused.
func (j *Journal) checkBeforeStart() error {
	f := folder(j.Dir)
	if err := f.checkReadable(j.mode); err != nil || !f.settled(j.mode) || j.mode.Cluster.Replicated() {
		return err
	}
	in, err := f.inspect(j.mode, skimmer{})
	if err != nil {
		return err
	}
	if loss := in.loss(f, j.mode); loss != nil {
		return damaged(j.Dir, loss)
	}
	if !in.misleadsNATS() {
		return nil
	}
	if _, whole := readMark(f.mark()); !whole && in.last == "" { // nothing tells how many records there were
		return damaged(j.Dir, errors.New(in.flaws[0].Seen()))
	}
	for _, flaw := range in.flaws {
		j.Log.Error("moving the journal to a new store, with all its records", "cause", flaw.Seen())
	}
	j.mode, err = f.leaveStore(j.mode.Generation)
	return err
}

// Close stops the broker. Run must have returned.
func (j *Journal) Close() {
	j.stream.conn.Close()
	j.Broker.Stop()
	j.mark.file.Close()
	j.tail.cut()
}
