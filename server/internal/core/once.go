package core

import (
	"strconv"

	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// once is ask for a change. A retry of one that succeeded gets the same answer, and changes nothing.
func once[A any](r *request, answer func(now int64, caller state.Caller) (A, error)) (A, error) {
	return oncePart(r, 0, answer)
}

// oncePart is once for one part of a change that is too large for one turn of the loop.
// Parts are numbered from 0, and every attempt at a request must divide it in the same way.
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
		result, err = answer(now, caller)
		if err == nil && r.key != "" {
			r.state.Remember(now, caller.User, key, wire.Encode(result))
		}
		return result, err
	})
}
