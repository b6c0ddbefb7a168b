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

// Status is how far one server has come. The zero value is a server that does not answer.
type Status struct {
	Up      bool   `cbor:"1,keyasint,omitempty"`
	Leading bool   `cbor:"2,keyasint,omitempty"`
	Applied uint64 `cbor:"3,keyasint,omitempty"` // 0 while it loads
	Epoch   uint64 `cbor:"4,keyasint,omitempty"`
	Format  int    `cbor:"5,keyasint,omitempty"` // Options.Format; 0 from Kerf 0.1.0
	Build   string `cbor:"6,keyasint,omitempty"` // its version of Kerf; "" from 0.1.0
}

// Status describes this server.
func (j *Journal) Status() Status {
	status := Status{Up: true, Format: j.Format, Build: version.Number}
	if j.loaded.Load() {
		status.Leading, status.Applied, status.Epoch = j.leading.Load(), j.applied.Load(), j.epoch.Load()
	}
	return status
}

// Peers describes the server in each seat, this one too.
func (j *Journal) Peers(ctx context.Context) []Status {
	cluster := j.currentMode().Cluster
	ctx, cancel := context.WithTimeout(ctx, statusLimit)
	defer cancel()
	peers := make([]Status, len(cluster.Servers))
	var asking sync.WaitGroup
	for seat := range peers {
		asking.Go(func() {
			if msg, err := j.stream.conn.RequestWithContext(ctx, peerSubject("status", seat), nil); err == nil {
				_ = wire.Decode(msg.Data, &peers[seat])
			}
		})
	}
	asking.Wait()
	return peers
}

// Current reports whether there is a leader, and this server and every other that answers hold
// the whole log and have applied the leader's epoch.
func (j *Journal) Current(ctx context.Context) bool {
	peers := j.Peers(ctx)
	var epoch uint64
	for _, peer := range peers {
		if peer.Leading {
			epoch = peer.Epoch
		}
	}
	info, err := j.stream.info(ctx)
	if epoch == 0 || err != nil || info.Cluster == nil {
		return false
	}
	silent := 0
	for _, peer := range peers {
		if !peer.Up {
			silent++
		} else if peer.Epoch != epoch {
			return false
		}
	}
	current := 1
	for _, replica := range info.Cluster.Replicas {
		if replica.Current {
			current++
		}
	}
	return current+silent >= len(peers)
}

func peerSubject(question string, seat int) string { return fmt.Sprintf("peer.%s.%d", question, seat) }

// servePeers answers for every seat that this server may come to have.
func (j *Journal) servePeers(ctx context.Context) (stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	var copying sync.Mutex // one copy at a time, and none after stop
	subscription, err := j.stream.conn.Subscribe("peer.*.*", func(msg *nats.Msg) {
		switch seat := j.currentMode().Cluster.Seat; msg.Subject {
		case peerSubject("status", seat):
			_ = msg.Respond(wire.Encode(j.Status()))
		case peerSubject("copy", seat):
			go func() {
				copying.Lock()
				defer copying.Unlock()
				if ctx.Err() == nil {
					j.sendCopy(ctx, msg.Reply)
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
func (j *Journal) sendCopy(ctx context.Context, inbox string) {
	out := pieces{ctx, j.stream.conn, inbox}
	buffer := bufio.NewWriterSize(out, 1<<20)
	if err := errors.Join(j.Backup(ctx, buffer), buffer.Flush()); err != nil {
		j.Log.Warn("cannot copy the state to a peer", "error", err)
	}
	_ = j.stream.conn.Publish(inbox, nil)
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
	if err := conn.PublishRequest(peerSubject("copy", seat), inbox.Subject, nil); err != nil {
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
