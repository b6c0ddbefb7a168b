package journal

import (
	"context"
	"sync"
	"time"
)

const (
	// firstFormat is what every release reads. Kerf 0.1.0 names none.
	firstFormat  = 1
	askFormatsIn = time.Second
)

// formats is what the leader of one epoch has heard from its peers about the records that they can read.
type formats struct {
	mu    sync.Mutex
	heard map[string]int // by address, so that a new server in an old seat must speak for itself
}

// learnFormats asks the peers again and again, until all of them read this program's format.
func (l leader) learnFormats(ctx context.Context) {
	for ; ctx.Err() == nil; pause(ctx, askFormatsIn) {
		if l.CommonFormat() == l.j.Format {
			continue
		}
		servers := l.j.Servers()
		peers := l.j.Peers(ctx)
		l.formats.mu.Lock()
		for seat, peer := range peers {
			if peer.Up {
				l.formats.heard[servers[seat]] = peer.Format
			}
		}
		l.formats.mu.Unlock()
	}
}

// CommonFormat returns the newest format that every seated server can read. It is cheap.
// A server that has not been heard in this epoch counts as one that reads only the first.
func (l leader) CommonFormat() int {
	cluster := l.j.currentMode().Cluster
	l.formats.mu.Lock()
	defer l.formats.mu.Unlock()
	common := l.j.Format
	for seat, address := range cluster.Servers {
		if address != "" && seat != cluster.Seat {
			common = min(common, l.formats.heard[address])
		}
	}
	return max(common, firstFormat)
}
