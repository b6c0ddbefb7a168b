package e2e

import (
	"os"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kerf-hpc/kerf/internal/gpu/gputest"
)

func init() { commands["gpus"] = plain(1, setGPUs) }

// standInLibrary returns the folder of the stand-in for NVML.
var standInLibrary = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv("KERF_TEST_PROGRAMS"); dir != "" {
		return dir, nil
	}
	return scratch, gputest.Build(scratch)
})

// setGPUs gives this machine GPUs, or changes their state, with settings such as count=2 or 0.xid=79.
func setGPUs(ts *testscript.TestScript, settings []string) {
	library, err := standInLibrary()
	ts.Check(err)
	cards := gputest.Cards(ts.MkAbs("."))
	cards.Use(library, ts.Setenv)
	ts.Check(cards.Set(settings...))
}
