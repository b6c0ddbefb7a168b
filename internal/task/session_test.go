package task

import (
	"errors"
	"net"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/stream"
	"github.com/kerf-hpc/kerf/internal/wire"
)

func TestANewerAnswerOfATaskIsRefused(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("KERF_DIR", dir)
	daemon, err := net.Listen("unix", client.Socket(dir))
	if err != nil {
		t.Fatal(err)
	}
	defer daemon.Close()
	go func() {
		if link, err := daemon.Accept(); err == nil {
			defer link.Close()
			_, _ = wire.ReadFrame(link)
			_ = wire.WriteFrame(link, api.Answer(stream.Answer{Version: stream.Version + 1}, nil))
		}
	}()
	if _, err := newSession("1", "n1").callOnce(stream.Call{Describe: true}); !errors.Is(err, stream.ErrNewer) {
		t.Errorf("got %v", err)
	}
}
