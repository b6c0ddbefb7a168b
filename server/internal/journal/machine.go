package journal

import (
	"context"
	"errors"
	"io"
)

// Machine is the state that a journal keeps. The journal never calls two of
// Restore, Apply, Snapshot, Lead and Import at once, but for Snapshot from inside Log.Settled.
type Machine interface {
	// Restore drops all state and loads a snapshot, or starts empty if that is nil.
	Restore(snapshot io.Reader) error
	// Apply folds in one committed record, on replay or on a follower.
	Apply(record []byte) error
	// Snapshot is quick. It returns a function that writes the state as it is now, and that may
	// run while the machine goes on. Once that returns, the machine needs no earlier record.
	Snapshot() func(io.Writer) error
	// Lead serves requests until ctx ends or an Append fails. The machine has then seen every
	// earlier record. It may run ahead of the log, so an error must be followed by Restore.
	Lead(ctx context.Context, epoch uint64, log Log) error
	// Export writes what the machine keeps outside its snapshots: history, scripts and accounting.
	// It may be called at any time, and covers at least the last snapshot that was written.
	Export(w io.Writer) error
	// Import replaces those files with an Export. Restore follows it.
	Import(r io.Reader) error
}

// Log is the leader's end of the journal.
type Log interface {
	// Append returns once the record is on disk, on a majority of servers.
	Append(record []byte) error
	// Settled says that the machine holds exactly what was appended, so a snapshot may be taken now.
	Settled()
	// Room returns an error, with the fix, when the disk is too full to take new jobs. It is cheap.
	Room() error
	// CommonFormat returns the newest format of records that every seated server can read. It is cheap.
	CommonFormat() int
}

// ErrReload is how a Machine asks to be loaded again, when its memory is in doubt and its journal is not.
var ErrReload = errors.New("the state must be loaded again")
