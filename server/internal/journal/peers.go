package journal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/version"
	"github.com/kerf-hpc/kerf/internal/wire"
)

const (
	statusLimit = time.Second
	// copyLimit is the longest that either end of a copy waits for the other.
	copyLimit = 20 * time.Second
)

// errFetched says that a peer's copy is waiting to be loaded.
var errFetched = errors.New("fetched a copy from a peer")

// peerVersion is the version of what servers say to each other. Kerf 0.1.0 names none, and is understood.
const peerVersion = 1

// question is what a server sends to ask for a status or a copy.
type question struct {
	Version int `cbor:"1,keyasint,omitempty"`
}

var asking = wire.Encode(question{Version: peerVersion})

// Status is how far one server has come. The zero value is a server that does not answer.
// Up, Format, Build and Version keep their meaning in every version.
type Status struct {
	Up      bool   `cbor:"1,keyasint,omitempty"`
	Leading bool   `cbor:"2,keyasint,omitempty"`
	Applied uint64 `cbor:"3,keyasint,omitempty"` // 0 while it loads
	Epoch   uint64 `cbor:"4,keyasint,omitempty"`
	Format  int    `cbor:"5,keyasint,omitempty"`  // Options.Format
	Build   string `cbor:"6,keyasint,omitempty"`  // its version of Kerf
	Version int    `cbor:"7,keyasint,omitempty"`  // of this message
	Current bool   `cbor:"8,keyasint,omitempty"`  // see Journal.Current
	Stored  uint64 `cbor:"9,keyasint,omitempty"`  // the last record in its own replica
	Leaving bool   `cbor:"10,keyasint,omitempty"` // it has been asked to stop
}

// Status describes this server.
func (j *Journal) Status() Status {
	status := Status{Up: true, Format: j.Format, Build: version.Number, Version: peerVersion, Leaving: j.leaving.Load()}
	if j.loaded.Load() {
		status.Leading, status.Applied, status.Epoch = j.leading.Load(), j.applied.Load(), j.epoch.Load()
		status.Current, status.Stored = j.Current(), j.replica.stored.Load()
	}
	return status
}

// readStatus takes from a peer's answer what this program is sure to understand.
func readStatus(data []byte) Status {
	var status Status
	switch {
	case wire.Decode(data, &status) != nil:
		return Status{}
	case status.Version > peerVersion:
		return Status{Up: status.Up, Format: status.Format, Build: status.Build, Version: status.Version}
	case status.Version == 0: // it does not know about its replica, so its machine must do
		status.Build, status.Format = "0.1.0", firstFormat
		status.Current, status.Stored = status.Applied > 0, status.Applied
	}
	return status
}

// Peers describes the server in each seat, this one too.
func (j *Journal) Peers(ctx context.Context) []Status {
	cluster := j.currentMode().Cluster
	ctx, cancel := context.WithTimeout(ctx, statusLimit)
	defer cancel()
	peers := make([]Status, len(cluster.Servers))
	var answers sync.WaitGroup
	for seat := range peers {
		if !j.Broker.Reaches(seat) { // every server listens for every seat, so NATS would not say that nobody is there
			continue
		}
		answers.Go(func() {
			if msg, err := j.stream.conn.RequestWithContext(ctx, peerSubject("status", seat), asking); err == nil {
				peers[seat] = readStatus(msg.Data)
			}
		})
	}
	answers.Wait()
	return peers
}

// others describes the other servers that answer.
func (j *Journal) others(ctx context.Context) (others []Status) {
	for seat, peer := range j.Peers(ctx) {
		if peer.Up && seat != j.currentMode().Cluster.Seat {
			others = append(others, peer)
		}
	}
	return others
}

// checkQuestion refuses what a newer program asks. Kerf 0.1.0 asks with an empty message.
func checkQuestion(data []byte) error {
	var asked question
	if len(data) == 0 {
		return nil
	}
	if err := wire.Decode(data, &asked); err != nil {
		return err
	}
	if asked.Version > peerVersion {
		return durable.Newer("the peer's request", asked.Version, peerVersion)
	}
	return nil
}

func peerSubject(topic string, seat int) string { return fmt.Sprintf("peer.%s.%d", topic, seat) }

// servePeers answers for every seat that this server may come to have.
func (j *Journal) servePeers(ctx context.Context) (stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	var copying sync.Mutex // one copy at a time, and none after stop
	subscription, err := j.stream.conn.Subscribe("peer.*.*", func(msg *nats.Msg) {
		switch seat := j.currentMode().Cluster.Seat; msg.Subject {
		case peerSubject("status", seat): // for any version, since this is how a newer server learns of ours
			_ = msg.Respond(wire.Encode(j.Status()))
		case peerSubject("copy", seat):
			go func() {
				copying.Lock()
				defer copying.Unlock()
				if ctx.Err() == nil {
					j.sendCopy(ctx, msg)
				}
			}()
		}
	})
	return func() {
		cancel()
		_ = subscription.Unsubscribe()
		copying.Lock()
		defer copying.Unlock()
	}, err
}

// sendCopy sends a backup in pieces, each acknowledged, and then an empty piece.
func (j *Journal) sendCopy(ctx context.Context, request *nats.Msg) {
	err := checkQuestion(request.Data)
	if err == nil {
		buffer := bufio.NewWriterSize(pieces{ctx, j.stream.conn, request.Reply}, 1<<20)
		err = errors.Join(j.Backup(ctx, buffer), buffer.Flush())
	}
	if err != nil {
		j.Log.Warn("cannot copy the state to a peer", "error", err)
	}
	_ = request.Respond(nil)
}

type pieces struct {
	ctx   context.Context
	conn  *nats.Conn
	inbox string
}

func (p pieces) Write(data []byte) (int, error) {
	ctx, cancel := context.WithTimeout(p.ctx, copyLimit)
	defer cancel()
	if _, err := p.conn.RequestWithContext(ctx, p.inbox, data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// fetch gets what the log no longer has from the peer that is furthest on.
func (j *Journal) fetch(ctx context.Context, cause error) error {
	best, furthest := -1, j.applied.Load()
	for seat, peer := range j.Peers(ctx) {
		if peer.Applied > furthest {
			best, furthest = seat, peer.Applied
		}
	}
	if best < 0 {
		return fmt.Errorf("%w, and no server that answers has them", cause)
	}
	j.Log.Info("copying the state from a peer", "seat", best, "cause", cause)
	draft := folder(j.Dir).path("fetched")
	if err := durable.Write(draft, func(w io.Writer) error { return j.receiveCopy(ctx, best, w) }); err != nil {
		return err
	}
	defer os.Remove(draft)
	if err := CheckBackup(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, folder(j.Dir).incoming()); err != nil {
		return err
	}
	return errFetched
}

func (j *Journal) receiveCopy(ctx context.Context, seat int, w io.Writer) error {
	conn := j.stream.conn
	inbox, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return err
	}
	defer inbox.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	if err := conn.PublishRequest(peerSubject("copy", seat), inbox.Subject, asking); err != nil {
		return err
	}
	for {
		waiting, cancel := context.WithTimeout(ctx, copyLimit)
		piece, err := inbox.NextMsgWithContext(waiting)
		cancel()
		if err != nil || len(piece.Data) == 0 {
			return err
		}
		if _, err := w.Write(piece.Data); err != nil {
			return err
		}
		if err := piece.Respond(nil); err != nil {
			return err
		}
	}
}
