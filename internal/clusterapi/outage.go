package clusterapi

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
)

// Silence explains why a request on a connection got no answer.
func Silence(conn *nats.Conn, cause error) error {
	switch {
	case !conn.IsConnected():
		return api.Errorf(api.Unavailable, "the daemon on this host reaches no server")
	case errors.Is(cause, nats.ErrNoResponders):
		return api.Errorf(api.Unavailable, "no server leads the cluster")
	}
	return api.Errorf(api.Unavailable, "the server does not answer")
}

// Persist repeats an attempt while it fails for want of a server. When ctx ends it returns the last such failure.
func Persist(ctx context.Context, attempt func() error) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := attempt()
		if !client.IsOutage(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}
