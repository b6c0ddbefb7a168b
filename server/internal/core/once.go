package core

import (
	"strconv"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// attempt is what tells a change from its earlier attempts.
type attempt struct {
	key   string
	stamp api.Stamp
	// first is set, in the loop, once it is known that no earlier attempt has taken effect.
	first bool
}

var errTooLate = api.Errorf(api.TooLate, "the request was first sent too long ago, or before a restore, and the server no longer has its answer")

func (r *request) takeStamp(api.None) (api.Stamp, error) {
	return read(r, func(int64, state.Caller) (api.Stamp, error) { return r.state.Stamp(), nil })
}

// alone runs a change, unless an earlier attempt at it is under way, whose answer it then shares.
// So a change that is on time when it arrives stays so, however long its hooks take.
func (r *request) alone(change func() (any, error)) (any, error) {
	result, err, _ := r.attempts.Do(r.user.User+"\x00"+r.key, func() (any, error) {
		r.enqueue(task{readOnly: true, run: func(int64) { r.noteIfFirst() }})
		return change()
	})
	return result, err
}

func (r *request) noteIfFirst() {
	if !r.first && r.state.RecallsAllSince(r.stamp) {
		r.first = r.state.Recall(r.user.User, r.key) == nil
	}
}

// tooLate reports whether an earlier attempt may have taken effect, and its reply be forgotten.
func (r *request) tooLate() bool {
	r.noteIfFirst()
	return !r.first && !r.stamp.IsZero() && !r.state.RecallsAllSince(r.stamp)
}

// once is ask for a change. A retry of one that succeeded gets the same answer, and changes nothing.
func once[A any](r *request, answer func(now int64, caller state.Caller) (A, error)) (A, error) {
	return oncePart(r, 0, answer)
}

// oncePart is once for one part of a change that is too large for one turn of the loop.
// Parts are numbered from 0. A retry must go on from where the last part that it recalls has ended.
func oncePart[A any](r *request, part int, answer func(now int64, caller state.Caller) (A, error)) (A, error) {
	key := r.key
	if part > 0 {
		key += "\x00" + strconv.Itoa(part)
	}
	return ask(r, false, func(now int64, caller state.Caller) (result A, err error) {
		if earlier := r.state.Recall(caller.User, key); earlier != nil {
			err = wire.Decode(earlier, &result)
			return result, err
		}
		if r.tooLate() {
			return result, errTooLate
		}
		result, err = answer(now, caller)
		if err == nil && r.key != "" {
			r.state.Remember(now, caller.User, key, wire.Encode(result))
		}
		return result, err
	})
}
