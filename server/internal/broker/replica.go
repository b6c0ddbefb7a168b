package broker

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
)

// Replica is this server's own copy of the one stream of Store. NATS keeps it in two parts: a Raft log,
// which is what votes and acknowledges, and the messages, which follow from the log.
type Replica struct {
	First, Last uint64 // the sequences of its messages
	// Paused says that the leader sent a Raft snapshot, and the messages that it stands for have not all come.
	// Such a replica goes on acknowledging and voting, but does not stand for election.
	Paused bool
	// InStep says that it leads, or follows a leader with nothing to catch up on.
	InStep bool
}

// Replica looks at the local copy of a replicated stream, and asks no other server. It is zero while there is none.
func (b *Broker) Replica(stream string) (replica Replica) {
	ns := b.running.Load()
	if ns == nil {
		return replica
	}
	account, err := ns.JszAccount(&server.JSzOptions{Account: string(Store), Streams: true, RaftGroups: true})
	if err != nil {
		return replica
	}
	for _, detail := range account.Streams {
		if detail.Name != stream {
			continue
		}
		replica.First, replica.Last = detail.State.FirstSeq, detail.State.LastSeq
		if groups := ns.Raftz(&server.RaftzOptions{AccountFilter: string(Store), GroupFilter: detail.RaftGroup}); groups != nil {
			group := (*groups)[string(Store)][detail.RaftGroup]
			replica.Paused = group.Paused
			replica.InStep = group.Leader != "" && !group.Paused && !group.CatchingUp && group.WALError == nil
		}
	}
	return replica
}

// Leads reports whether this server is the elected leader of a replicated stream of Store.
func (b *Broker) Leads(stream string) bool {
	ns := b.running.Load()
	return ns != nil && ns.JetStreamIsStreamLeader(string(Store), stream)
}

// StepDown asks a follower to take over a stream that this server leads. Stop does the same for
// the group in which the servers agree on their streams.
func (b *Broker) StepDown(stream string) {
	if ns := b.running.Load(); ns != nil {
		_ = ns.JetStreamStepdownStream(string(Store), stream) // fails only where there is no such stream to lead
	}
}

// MoveMessages puts the messages of a stream in one store in place of those in another, whose Raft log stays.
// No broker may run on either. If it is cut off, the second has no messages, which it can get again.
func MoveMessages(stream, from, to string) error {
	messages := filepath.Join("jetstream", string(Store), "streams", stream, "msgs")
	err := os.Rename(filepath.Join(to, messages), filepath.Join(from, "replaced"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(filepath.Join(from, messages), filepath.Join(to, messages))
}
