package daemon

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

const (
	leastHeadroom = 12 << 20
	mostSpare     = 64 << 20
	// leastPercent is the garbage that a growing heap may gather between collections, in percent of what is live.
	leastPercent   = 30
	growingPercent = 400
	// mostCollections in a second spares a small daemon that relays much output or takes many jobs.
	mostCollections = 2
	// A daemon is quiet while it allocates less than this share of its heap in a second.
	quietShare = 50
	// With fewer threads, a collection and a snapshot take all, and requests wait behind them.
	largeHeap, leastThreads = 128 << 20, 4
)

var growing atomic.Int32

// GrowHeap holds the collector back during a step that keeps much of what it allocates.
func GrowHeap() (done func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	growing.Add(1)
	runtime.GC() // the step may replace something as large
	debug.SetGCPercent(growingPercent)
	return sync.OnceFunc(func() {
		go func() {
			runtime.GC() // a heap that is over its goal would make every request wait for this
			growing.Add(-1)
		}()
	})
}

// paceCollector follows the heap's size until ctx ends, unless GOGC is set. At Go's own pace a small daemon
// collects all the time, and a large queue takes twice its memory. While a queue drains, garbage may fill
// the room that it leaves. That goes back to the system once the daemon is quiet.
func paceCollector(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	var room, allocatedBefore uint64
	for ticks := time.Tick(time.Second); os.Getenv("GOGC") == ""; {
		metrics.Read(samples)
		live, allocated := max(samples[0].Value.Uint64(), 4<<20), samples[1].Value.Uint64()
		needed := live + max(leastHeadroom, live*leastPercent/100)
		if quiet := allocated-allocatedBefore < room/quietShare; quiet && room > needed+mostSpare {
			debug.FreeOSMemory() // the runtime would take minutes
			room = 0
		} else if room = max(room, needed); growing.Load() == 0 {
			churn := min((allocated-allocatedBefore)/mostCollections, mostSpare)
			debug.SetGCPercent(int(100 * max(room-live, churn) / live))
		}
		if allocatedBefore = allocated; live > largeHeap && runtime.GOMAXPROCS(0) < leastThreads {
			runtime.GOMAXPROCS(leastThreads)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}
