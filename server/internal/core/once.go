package core

import (
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// once is ask for a change. A retry of one that succeeded gets the same answer, and changes nothing.
func once[A any](r *request, answer func(now int64, caller state.Caller) (A, error)) (A, error) {
	return ask(r, false, func(now int64, caller state.Caller) (result A, err error) {
		if earlier := r.state.Recall(caller.User, r.key); earlier != nil {
			err = wire.Decode(earlier, &result)
			return result, err
		}
		if result, err = answer(now, caller); err == nil && r.key != "" {
			r.state.Remember(now, caller.User, r.key, wire.Encode(result))
		}
		return result, err
	})
}
