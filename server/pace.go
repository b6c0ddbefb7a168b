package server

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	leastHeadroom = 12 << 20
	// leastPercent is the garbage that a large heap may gather between collections, in percent of what is live.
	leastPercent = 40
)

// paceCollector follows the heap's size until ctx ends, unless GOGC is set. At Go's own pace a small
// server collects all the time, and a large queue takes twice its memory.
func paceCollector(ctx context.Context) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for ticks := time.Tick(time.Second); os.Getenv("GOGC") == ""; {
		metrics.Read(live)
		debug.SetGCPercent(max(leastPercent, int(100*leastHeadroom/max(live[0].Value.Uint64(), 4<<20))))
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}
