package journal

import (
	"context"
	"slices"
	"time"
)

const (
	// reliefLimit is how long a leader that is asked to stop goes on serving, for followers that are not current.
	reliefLimit = 20 * time.Second
	// handOverLimit is how long it then waits for another to lead.
	handOverLimit = 10 * time.Second
)

// staying returns the other servers that answer and have not been asked to stop.
func (j *Journal) staying(ctx context.Context) []Status {
	return slices.DeleteFunc(j.others(ctx), func(other Status) bool { return other.Leaving })
}

// awaitRelief returns once no follower needs this server to catch up from.
func (j *Journal) awaitRelief(ctx context.Context) {
	j.leaving.Store(true)
	behind := func(other Status) bool { return !other.Current }
	for began := time.Now(); ctx.Err() == nil && j.Replicated() && j.leading.Load(); pause(ctx, followEvery) {
		if !slices.ContainsFunc(j.staying(ctx), behind) {
			return
		}
		if time.Since(began) > reliefLimit {
			j.Log.Warn("stopping, though another server has not caught up")
			return
		}
	}
}

// handOver has another server elected, and stays to vote until that one leads. The machine must have stopped.
func (j *Journal) handOver(ctx context.Context) {
	if !j.Replicated() || !j.Broker.Leads(streamName) {
		return
	}
	for began := time.Now(); time.Since(began) < handOverLimit; pause(ctx, followEvery/2) {
		others := j.staying(ctx)
		if len(others) < 2 { // they have no majority without this one
			return
		}
		if slices.ContainsFunc(others, func(other Status) bool { return other.Leading }) {
			j.Log.Info("handed the lead over")
			return
		}
		j.Broker.StepDown(streamName)
	}
	j.Log.Warn("stopping, though no other server has taken the lead")
}
