package server

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/wire"
)

const (
	longestQuery  = 16 << 10
	queriesAtOnce = 4096
	queryLimit    = 5 * time.Second
)

// answer serves one kind of query, each in a goroutine of its own. Of several servers that do, one gets each query.
func answer[Q, A any](ctx context.Context, s *server, query clusterapi.Query[Q, A],
	handle func(ctx context.Context, host string, question Q) (A, error),
) (stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	slots := semaphore.NewWeighted(queriesAtOnce)
	reply := func(msg *nats.Msg) []byte {
		var question Q
		if err := readQuery(msg.Data, &question); err != nil {
			return api.Answer(nil, err)
		}
		ctx, cancel := context.WithTimeout(ctx, queryLimit)
		defer cancel()
		result, err := handle(ctx, bus.Host(msg.Subject), question)
		if err != nil && ctx.Err() != nil {
			err = api.Errorf(api.Unavailable, "the server did not finish the request: %v", err)
		}
		return api.Answer(result, err)
	}
	subscription, err := s.conn.QueueSubscribe(bus.Subject(query).All(), "servers", func(msg *nats.Msg) {
		if bus.MayReply(msg.Subject, msg.Reply) && slots.Acquire(ctx, 1) == nil {
			go func() {
				defer slots.Release(1)
				_ = msg.Respond(reply(msg)) // the host asks again
			}()
		}
	})
	return func() {
		cancel()
		_ = subscription.Unsubscribe()
		_ = slots.Acquire(context.Background(), queriesAtOnce)
	}, err
}

// readQuery checks the version before it reads the question, which a newer host may have given another shape.
func readQuery(data []byte, question any) error {
	unreadable := api.Errorf(api.InvalidRequest, "the request cannot be read")
	var request api.Request
	switch {
	case len(data) > longestQuery || wire.Decode(data, &request) != nil:
		return unreadable
	case request.Version > api.Version:
		return api.Errorf(api.InvalidRequest, "this host's Kerf is newer than the server's: upgrade the servers first")
	case wire.Decode(request.Body, question) != nil:
		return unreadable
	}
	return nil
}
