package clusterapi

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// Ask puts a query under a host's name. If no answer comes, the error is api.Unavailable.
func Ask[Q, A any](ctx context.Context, conn *nats.Conn, host string, query Query[Q, A], question Q) (answer A, err error) {
	request := api.Request{Version: api.Version, Body: wire.Encode(question)}
	msg, err := conn.RequestWithContext(ctx, bus.Subject(query).For(host), wire.Encode(request))
	if err != nil {
		return answer, Silence(conn, err)
	}
	err = api.Open(msg.Data, &answer)
	return answer, err
}
