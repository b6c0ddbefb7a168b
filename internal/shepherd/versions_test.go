package shepherd

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/stream"
	"github.com/kerf-hpc/kerf/internal/wire"
)

func fileWith(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestANewerPlanIsRefused(t *testing.T) {
	plan, err := os.Open(fileWith(t, wire.Encode(Plan{Version: Version + 1})))
	if err != nil {
		t.Fatal(err)
	}
	defer plan.Close()
	stdin := os.Stdin
	os.Stdin = plan
	defer func() { os.Stdin = stdin }()
	if err := new(shepherd).readPlan(); err == nil || !strings.Contains(err.Error(), "restart the MOM") {
		t.Errorf("got %v", err)
	}
}

func TestANewerCallToATaskIsRefused(t *testing.T) {
	if _, err := new(shepherd).serveTask(&stream.Call{Version: stream.Version + 1, Describe: true}); !errors.Is(err, stream.ErrNewer) {
		t.Errorf("got %v", err)
	}
}

func TestWhatANewerShepherdSaysIsRefused(t *testing.T) {
	status := Status{Version: Version + 1}
	var link bytes.Buffer
	if err := send(&link, Reply{Status: status}); err != nil {
		t.Fatal(err)
	}
	if _, err := receiveReply(&link); !errors.Is(err, ErrNewer) {
		t.Errorf("its reply gave %v", err)
	}
	if _, err := ReadResult(fileWith(t, encodeResult(status))); err == nil || errors.Is(err, ErrDamaged) {
		t.Errorf("its result gave %v", err)
	}
}
