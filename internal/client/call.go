package client

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// unstampedLimit is how long a change without a stamp may be repeated. Any server keeps its reply for longer.
const unstampedLimit = 40 * time.Second

// Call asks one question. While no server answers it asks again, under the same key, so that it takes effect once.
// An error from the server is an *api.Error.
func Call[Q, A any](c *Conn, op api.Op[Q, A], question Q) (A, error) {
	var answer A
	// The runtime seeds this generator from the kernel, and it costs no start-up time.
	key := strconv.FormatUint(rand.Uint64(), 36) + strconv.FormatUint(rand.Uint64(), 36)
	request := api.Request{Version: api.Version, Op: string(op), Key: key, Body: wire.Encode(question), TellStamp: api.IsChange(string(op))}
	c.turn.Lock()
	defer c.turn.Unlock()
	err := (&call{Conn: c, request: request}).persist(&answer)
	return answer, err
}

// call is all the attempts at one request.
type call struct {
	*Conn
	request api.Request
	// doubtSince is when the first attempt at a change was sent that got no answer, and so may have taken effect.
	doubtSince time.Time
}

func (c *call) inDoubt() bool { return !c.doubtSince.IsZero() }

func (c *call) persist(answer any) error {
	var giveUp time.Time
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		again, err := c.attempt(answer)
		if !again {
			return err
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(c.Patience)
		}
		if !time.Now().Before(giveUp) {
			return c.withDoubt(unavailable(c.dir, fmt.Sprintf("no answer for %v: %v", c.Patience, err)))
		}
		time.Sleep(pause)
		if c.inDoubt() && c.request.Stamp.IsZero() && time.Since(c.doubtSince) > unstampedLimit {
			return c.withDoubt(api.Errorf(api.TooLate, "the request got no answer, and it is too late to send it again"))
		}
	}
}

// attempt sends the request once, and reports whether it should be sent again.
func (c *call) attempt(answer any) (again bool, err error) {
	frame := wire.Encode(c.request)
	if len(frame) > wire.MaxMessage {
		return false, api.Errorf(api.InvalidRequest, "the request has %d bytes, over the limit of %d MiB", len(frame), wire.MaxMessage>>20)
	}
	began := time.Now()
	reply, sentOn, err := c.exchange(frame)
	_, refused := errors.AsType[*api.Error](err)
	if refused || errors.Is(err, errClosed) {
		return false, err
	}
	if err == nil {
		err = reply.Open(answer)
		if !IsOutage(err) {
			return c.answered(err)
		}
	}
	if sentOn && c.request.TellStamp && !c.inDoubt() {
		c.doubtSince = began
	}
	return true, err
}

// answered judges an answer that is no outage. Some refusals say nothing of the attempts before.
func (c *call) answered(err error) (again bool, _ error) {
	refusal, refused := errors.AsType[*api.Error](err)
	switch {
	case refused && refusal.Code == api.TooLate && !c.inDoubt():
		c.request.Stamp = api.Stamp{} // no other attempt is under way, so it may begin anew
		return true, err
	case refused && (refusal.Code == api.TooLate || refusal.Code == api.Busy || refusal.Code == api.NoResources):
		return false, c.withDoubt(err)
	}
	return false, err
}

func (c *call) withDoubt(err error) error {
	if !c.inDoubt() {
		return err
	}
	return api.AsError(fmt.Errorf("%w; %s", err, api.OutcomeUnknown(c.request.Op)))
}

// exchange returns the daemon's answer, and whether a change may have gone on to a server.
func (c *call) exchange(frame []byte) (reply api.Reply, sentOn bool, err error) {
	link, err := c.connect()
	if err != nil {
		return reply, false, err
	}
	defer func() {
		if err != nil {
			c.drop()
		}
	}()
	err = errors.Join(link.SetDeadline(time.Now().Add(answerLimit)), wire.WriteFrame(link, frame))
	if err != nil {
		return reply, false, err
	}
	for {
		frame, err = wire.ReadFrame(link)
		if err == nil {
			reply, err = api.ReadReply(frame)
		}
		if err != nil || reply.Stamp == nil {
			// A daemon of version 0.1.0 gives no notice that it sends a change on.
			return reply, sentOn || err != nil || reply.Version == 0, err
		}
		sentOn = true
		if !c.inDoubt() { // a stamp says nothing of the attempts before it
			c.request.Stamp = *reply.Stamp
		}
	}
}
