package gateway

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/wire"
)

const (
	// answerLimit is above the time that hooks may take, and below the time that a command waits.
	answerLimit = 4 * time.Minute
	// While requests wait, the leader is pinged at pingEvery, and must answer within pingLimit.
	pingEvery, pingLimit = time.Second, 3 * time.Second
)

// relay carries requests to the leader. An answer may rightly take minutes, so a lost one is not told
// by a time-out. Every waiting request is given up when the link breaks, or the leader changes or falls silent.
type relay struct {
	conn      *nats.Conn
	host      string
	waiting   atomic.Int64
	lastStamp atomic.Pointer[takenStamp]

	mu     sync.Mutex
	era    context.Context
	endEra context.CancelFunc
}

func newRelay(conn *nats.Conn, host string) *relay {
	r := &relay{conn: conn, host: host}
	r.era, r.endEra = context.WithCancel(context.Background())
	return r
}

func (r *relay) currentEra() (context.Context, context.CancelFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.era.Err() != nil {
		r.era, r.endEra = context.WithCancel(context.Background())
	}
	return r.era, r.endEra
}

func (r *relay) giveUp() {
	_, end := r.currentEra()
	end()
}

// send returns the leader's encoded api.Reply.
func (r *relay) send(ctx context.Context, ask api.Forwarded) ([]byte, error) {
	r.waiting.Add(1)
	defer r.waiting.Add(-1)
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	era, _ := r.currentEra()
	defer context.AfterFunc(era, cancel)()
	msg, err := r.conn.RequestWithContext(ctx, bus.Ask.For(r.host), wire.Encode(ask))
	if err != nil {
		return nil, clusterapi.Silence(r.conn, err)
	}
	return msg.Data, nil
}

func (r *relay) watch() (stop func(), err error) {
	leaders, err := r.conn.Subscribe(bus.Leader, func(*nats.Msg) { r.giveUp() })
	if err != nil {
		return nil, err
	}
	breaks := r.conn.StatusChanged(nats.RECONNECTING, nats.DISCONNECTED, nats.CLOSED)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		for ticks := time.Tick(pingEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-breaks:
				r.giveUp()
			case <-ticks:
				r.ping(ctx)
			}
		}
	}()
	return func() {
		cancel()
		r.conn.RemoveStatusListener(breaks)
		_ = leaders.Unsubscribe()
	}, nil
}

func (r *relay) ping(ctx context.Context) {
	if r.waiting.Load() == 0 {
		return
	}
	era, end := r.currentEra()
	ctx, cancel := context.WithTimeout(ctx, pingLimit)
	defer cancel()
	defer context.AfterFunc(era, cancel)()
	if _, err := clusterapi.Ask(ctx, r.conn, r.host, clusterapi.Ping, clusterapi.PulseQuery{}); err != nil {
		end()
	}
}
