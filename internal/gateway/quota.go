package gateway

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// What one user may take of one host's daemon, and through it of the server.
const (
	userConnections = 8192                   // an MPI launcher holds a few for each host of its job
	requestBytes    = 2 * wire.MaxMessage    // as they arrive
	decodedBytes    = wire.MaxWeight + 8<<20 // as the server will hold them
	answerBytes     = 128 << 20

	listingsPerSecond, listingsAtOnce = 500, 2
	changesPerSecond, changesAtOnce   = 10_000, 64
	waitsPerSecond, waitsAtOnce       = 20_000, userConnections

	// longestQueue is how long a request may wait for its turn before it is refused.
	longestQueue = 20 * time.Second
)

var (
	errCrowd    = api.Errorf(api.Busy, "you have %d commands running on this host, which is the limit: wait for some to end", userConnections)
	errUnread   = api.Errorf(api.Busy, "your commands have left %d MiB of answers unread", answerBytes>>20)
	errStopping = api.Errorf(api.Unavailable, "the daemon on this host is stopping")
	errRate     = api.Errorf(api.Busy, "your commands on this host ask for more than one user's share of the server: run fewer at once")
)

// lane lets requests of one kind through at a rate, a few at a time.
type lane struct {
	rate  *rate.Limiter
	slots *semaphore.Weighted
}

func newLane(perSecond, atOnce int) lane {
	return lane{rate.NewLimiter(rate.Limit(perSecond), 2*perSecond), semaphore.NewWeighted(int64(atOnce))}
}

// quota is one user's. Listings have a lane of their own, so that a qstat loop does not delay its user's qdel.
type quota struct {
	connections, incoming, decoded, outgoing *semaphore.Weighted
	listings, changes, waits                 lane
}

// admit waits for a request's turn.
func (q *quota) admit(ctx context.Context, op string) (release func(), err error) {
	lane := q.listings
	switch op {
	case string(api.Submit), string(api.Control), string(api.Manage), string(clusterapi.Backup), string(clusterapi.Profile):
		lane = q.changes
	case string(api.Task), string(api.Wait), string(api.Tether):
		lane = q.waits
	}
	queued, cancel := context.WithTimeout(ctx, longestQueue)
	defer cancel()
	if lane.rate.Wait(queued) == nil && lane.slots.Acquire(queued, 1) == nil {
		return func() { lane.slots.Release(1) }, nil
	}
	if ctx.Err() != nil {
		return nil, errStopping
	}
	return nil, errRate
}

type users struct {
	mu     sync.Mutex
	quotas map[uint32]*quota
}

func (u *users) quota(uid uint32) *quota {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.quotas == nil {
		u.quotas = map[uint32]*quota{}
	}
	if u.quotas[uid] == nil {
		u.quotas[uid] = &quota{
			connections: semaphore.NewWeighted(userConnections),
			incoming:    semaphore.NewWeighted(requestBytes),
			decoded:     semaphore.NewWeighted(decodedBytes),
			outgoing:    semaphore.NewWeighted(answerBytes),
			listings:    newLane(listingsPerSecond, listingsAtOnce),
			changes:     newLane(changesPerSecond, changesAtOnce),
			waits:       newLane(waitsPerSecond, waitsAtOnce),
		}
	}
	return u.quotas[uid]
}
