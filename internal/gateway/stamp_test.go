package gateway

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/wire"
)

func TestEveryAttemptAtAChangeBearsItsFirstStamp(t *testing.T) {
	lost, late, busy := api.Errorf(api.Unavailable, "lost"), api.Errorf(api.TooLate, "late"), api.Errorf(api.Busy, "busy")
	for name, c := range map[string]struct {
		olderLeader bool
		answers     []error
		stamps      []uint64
		code        api.Code
	}{
		"answered at last":         {answers: []error{lost, lost, nil}, stamps: []uint64{1, 1, 1}},
		"a late retry":             {answers: []error{lost, late}, stamps: []uint64{1, 1}, code: api.TooLate},
		"a retry that is not seen": {answers: []error{lost, busy}, stamps: []uint64{1, 1}, code: api.Busy},
		"a late first attempt":     {answers: []error{late, nil}, stamps: []uint64{1, 2}},
		"a leader of 0.1.0":        {olderLeader: true, answers: []error{lost, nil}, stamps: []uint64{0, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			var mu sync.Mutex
			var given uint64
			var stamps []uint64
			r := newRig(t, nil, func(ask api.Forwarded) []byte {
				mu.Lock()
				defer mu.Unlock()
				switch {
				case ask.Request.Op != string(api.TakeStamp):
					stamps = append(stamps, ask.Request.Stamp.Next)
					return api.Answer(api.Submitted{ID: "1.head"}, c.answers[len(stamps)-1])
				case c.olderLeader:
					return api.Answer(nil, api.Errorf(api.InvalidRequest, "this command is newer than the server"))
				}
				given++
				return api.Answer(api.Stamp{Next: given}, nil)
			})
			submitted, err := client.Call(r.dial(t), api.Submit, api.Submission{})
			mu.Lock()
			defer mu.Unlock()
			if !slices.Equal(stamps, c.stamps) {
				t.Errorf("the attempts bore the stamps %v, want %v", stamps, c.stamps)
			}
			if c.code == 0 && (err != nil || submitted.ID != "1.head") {
				t.Errorf("got %+v and %v", submitted, err)
			}
			if c.code != 0 && (err == nil || api.AsError(err).Code != c.code || !strings.Contains(err.Error(), "not known whether")) {
				t.Errorf("got %v, want the code %d and that the outcome is unknown", err, c.code)
			}
		})
	}
}

func TestACommandThatGivesUpSaysWhetherItsChangeWasSent(t *testing.T) {
	for _, sent := range []bool{false, true} {
		conn := newRig(t, nil, func(ask api.Forwarded) []byte {
			if sent && ask.Request.Op == string(api.TakeStamp) {
				return api.Answer(api.Stamp{Next: 1}, nil)
			}
			return api.Answer(nil, api.Errorf(api.Unavailable, "no leader"))
		}).dial(t)
		conn.Patience = 0
		_, err := client.Call(conn, api.Submit, api.Submission{})
		if !client.IsOutage(err) || strings.Contains(err.Error(), "look with qstat") != sent {
			t.Errorf("sent %v: got %v", sent, err)
		}
	}
}

func TestACommandOf010GetsOneReplyToAChange(t *testing.T) {
	r := newRig(t, nil, func(ask api.Forwarded) []byte { return api.Answer(api.Stamp{Next: ask.Request.Stamp.Next + 7}, nil) })
	var frame bytes.Buffer
	must(0, wire.WriteFrame(&frame, wire.Encode(api.Request{Version: 1, Op: string(api.Submit), Key: "k"})))
	replies := r.exchange(frame.Bytes())
	var stamp api.Stamp
	if len(replies) != 1 || replies[0].Open(&stamp) != nil || stamp.Next != 14 {
		t.Errorf("got %+v", replies)
	}
}

func TestNewerRequestsAndRepliesAreRefused(t *testing.T) {
	r := newRig(t, nil, func(api.Forwarded) []byte { return wire.Encode(map[int]any{2: "of another type", 3: api.Version + 1}) })
	if _, err := client.Call(r.dial(t), whoAmI, api.None{}); err == nil || !strings.Contains(err.Error(), "upgrade the older Kerf") {
		t.Errorf("a newer reply gave %v", err)
	}
	var frame bytes.Buffer
	must(0, wire.WriteFrame(&frame, wire.Encode(map[int]any{1: api.Version + 1, 2: 99})))
	if replies := r.exchange(frame.Bytes()); len(replies) != 1 || replies[0].Error.Text != errNewer.Error() {
		t.Errorf("a newer request gave %+v", replies)
	}
}

func TestARequestOfTooManyValuesNeverReachesTheServer(t *testing.T) {
	const count api.Op[[]api.None, int] = "count"
	conn := newRig(t, nil, func(ask api.Forwarded) []byte { return api.Answer(len(ask.Request.Body), nil) }).dial(t)
	if _, err := client.Call(conn, count, make([]api.None, wire.MaxItems-1)); err != nil {
		t.Errorf("within the limit: %v", err)
	}
	_, err := client.Call(conn, count, make([]api.None, wire.MaxItems))
	if refusal, _ := errors.AsType[*api.Error](err); refusal == nil || refusal.Code != api.OverLimit {
		t.Errorf("past the limit: %v", err)
	}
}
