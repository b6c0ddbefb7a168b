package core

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/wire"
)

func TestANewerRequestIsRefused(t *testing.T) {
	_, l := serving(t, Options{Owner: "alice"})
	request := api.Request{Version: api.Version + 1, Op: string(api.Submit), Body: wire.Encode(api.Submission{})}
	_, err := l.answer(&nats.Msg{Subject: bus.Ask.For("head"), Data: wire.Encode(api.Forwarded{Caller: owner.Caller, Request: request})})
	if err == nil || !strings.Contains(err.Error(), "upgrade the servers first") {
		t.Errorf("got %v", err)
	}
}

func TestANewerReportIsNotHeard(t *testing.T) {
	l := &leader{Core: &Core{log: slog.New(slog.DiscardHandler)}, tasks: make(chan task, 1)}
	for passed, version := range []int{momapi.Version + 1, momapi.Version} {
		l.receive(&nats.Msg{Subject: bus.Report.For("n1"), Data: wire.Encode(momapi.Report{Version: version})})
		if len(l.tasks) != passed {
			t.Errorf("%d reports of version %d reach the loop", len(l.tasks), version)
		}
	}
}

func TestANewerAnswerOfAHostIsRefused(t *testing.T) {
	_, err := bodyFrom("n1", wire.Encode(api.Reply{Version: api.Version + 1}))
	if err == nil || !strings.Contains(err.Error(), "host n1: the answer has version") {
		t.Errorf("got %v", err)
	}
}
