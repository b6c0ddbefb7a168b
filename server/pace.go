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
	mostSpare     = 64 << 20
	// leastPercent is the garbage that a large heap may gather between collections, in percent of what is live.
	leastPercent = 40
)

// paceCollector follows the heap's size until ctx ends, unless GOGC is set. At Go's own pace a small
// server collects all the time, and a large queue takes twice its memory.
func paceCollector(ctx context.Context) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/free:bytes"}}
	for ticks := time.Tick(time.Second); os.Getenv("GOGC") == ""; {
		metrics.Read(heap)
		live, free := heap[0].Value.Uint64(), heap[1].Value.Uint64()
		debug.SetGCPercent(max(leastPercent, int(100*leastHeadroom/max(live, 4<<20))))
		if free > live+mostSpare {
			debug.FreeOSMemory() // a long queue has run, and the runtime would take minutes to return its memory
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}
