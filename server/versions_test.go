package server

import (
	"context"
	"strings"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/wire"
)

func TestANewerQueryIsRefused(t *testing.T) {
	local, err := natsserver.NewServer(&natsserver.Options{DontListen: true, NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	local.Start()
	defer local.Shutdown()
	conn, err := nats.Connect("", nats.InProcessServer(local), nats.CustomInboxPrefix(bus.Inbox.For("n1")))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	stop, err := answer(t.Context(), &server{conn: conn}, clusterapi.Ping, func(context.Context, string, clusterapi.PulseQuery) (clusterapi.Pulse, error) {
		return clusterapi.Pulse{}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	query := api.Request{Version: api.Version + 1, Body: wire.Encode(clusterapi.PulseQuery{})}
	msg, err := conn.Request(bus.Ping.For("n1"), wire.Encode(query), time.Minute)
	if err == nil {
		err = api.Open(msg.Data, new(clusterapi.Pulse))
	}
	if err == nil || !strings.Contains(err.Error(), "upgrade the servers first") {
		t.Errorf("got %v", err)
	}
}
