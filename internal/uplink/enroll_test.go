package uplink

import (
	"strings"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
)

func TestANewerAdmissionIsRefused(t *testing.T) {
	broker, err := natsserver.NewServer(&natsserver.Options{DontListen: true, NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	broker.Start()
	defer broker.Shutdown()
	conn, err := nats.Connect("", nats.InProcessServer(broker))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, err = conn.Subscribe(bus.Join.All(), func(msg *nats.Msg) {
		_ = msg.Respond(api.Answer(clusterapi.Admission{Version: clusterapi.JoinVersion + 1}, nil))
	})
	if err != nil {
		t.Fatal(err)
	}
	id, err := Open(t.TempDir(), "n1")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := id.apply(t.Context(), conn, "n1", "", ""); err == nil || !strings.Contains(err.Error(), "upgrade this host") {
		t.Errorf("got %v", err)
	}
}
