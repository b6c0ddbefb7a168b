package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// stampLife is how long one stamp serves all changes. It comes off the time for which they can be retried.
const stampLife = 5 * time.Second

// takenStamp is a stamp, with when and from which leader it came.
type takenStamp struct {
	stamp api.Stamp
	at    time.Time
	era   context.Context
}

// stamp returns a recent stamp of the present leader's.
func (r *relay) stamp(ctx context.Context, caller api.Caller) (api.Stamp, error) {
	if last := r.lastStamp.Load(); last != nil && last.era.Err() == nil && time.Since(last.at) < stampLife {
		return last.stamp, nil
	}
	era, _ := r.currentEra()
	began := time.Now()
	stamp, err := forward(ctx, r, caller, api.TakeStamp, api.None{})
	refusal, refused := errors.AsType[*api.Error](err)
	olderLeader := refused && refusal.Code == api.InvalidRequest
	if err != nil && !olderLeader {
		return api.Stamp{}, err
	}
	r.lastStamp.Store(&takenStamp{stamp, began, era})
	return stamp, nil
}

// change sends a change on, once its command knows the stamp that any further attempt must bear.
func (s *session) change(ctx context.Context, ask api.Forwarded) (reply []byte, err error) {
	request := &ask.Request
	if request.Stamp.IsZero() {
		request.Stamp, err = s.relay.stamp(ctx, ask.Caller)
	}
	if err == nil && request.TellStamp {
		err = s.write(wire.Encode(api.Reply{Version: api.Version, Stamp: &request.Stamp}))
	}
	if err != nil {
		return nil, err
	}
	reply, err = s.relay.send(ctx, ask)
	answer, _ := api.ReadReply(reply) // the command reports one that cannot be read
	if answer.Error != nil && answer.Error.Code == api.TooLate {
		s.relay.lastStamp.Store(nil)
	}
	return reply, err
}
