package server

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// A leader may serve on for half a minute after it is asked to stop, and gets its share of the queries until then.
func TestAStoppingServerStillGivesTheRoster(t *testing.T) {
	ctx, askToStop := context.WithCancel(t.Context())
	defer askToStop()
	err := Run(ctx, Options{
		Dir: t.TempDir(), Name: "head", Host: "head", Log: slog.New(slog.DiscardHandler), Level: new(slog.LevelVar),
		OnEntered: func() error { return nil },
		Beside: func(_ context.Context, local Local) error {
			askToStop()
			conn, err := local.Connect()
			if err != nil {
				return err
			}
			defer conn.Close()
			query := api.Request{Version: api.Version, Body: wire.Encode(clusterapi.RosterQuery{})}
			msg, err := conn.Request(bus.Subject(clusterapi.GetRoster).For("head"), wire.Encode(query), 20*time.Second)
			if err != nil {
				return err
			}
			return api.Open(msg.Data, new(clusterapi.Roster))
		},
	})
	if err != nil {
		t.Error(err)
	}
}
