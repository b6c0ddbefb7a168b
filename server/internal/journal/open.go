package journal

import (
	"errors"
	"os"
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
	if err := errors.Join(os.MkdirAll(j.snapshots.dir, 0o700), os.MkdirAll(j.tail.dir, 0o700)); err != nil {
		return nil, err
	}
	if j.mode, err = folder(j.Dir).openMode(j.Join); err != nil {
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
	if err = j.startBroker(); err != nil {
		return nil, err
	}
	return j, j.stream.connect(j.Broker)
}

// Close stops the broker. Run must have returned.
func (j *Journal) Close() {
	j.stream.conn.Close()
	j.Broker.Stop()
	j.mark.file.Close()
	j.tail.cut()
}
