package core

import (
	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/server/internal/state"
	"github.com/kerf-hpc/kerf/server/internal/why"
)

func (r *request) why(name string) (api.Explanation, error) {
	return read(r, func(now int64, caller state.Caller) (api.Explanation, error) {
		j, err := r.state.One(caller, name)
		if err != nil {
			return api.Explanation{}, r.about(name, err)
		}
		return why.Explain(r.state, now, j), nil
	})
}
