package doctor

import (
	"context"
	"errors"

	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/durable"
)

// StoreCheck reads a server's store. It returns what that holds, in words, and what is wrong; for a folder without one, nothing.
type StoreCheck func(dir string, running bool) (holds string, faults []error)

func (h *host) checkStore(_ context.Context, r *report) {
	if h.foreign {
		r.otherwise("not checked: only the daemon's user can read its files")
		return
	}
	if h.settingsErr != nil {
		r.fault(h.settingsErr)
	}
	if h.Store == nil || h.settings.Kind == daemon.Mom {
		return
	}
	holds, faults := h.Store(h.Dir, h.pid != 0)
	for _, err := range faults {
		r.fault(err)
	}
	if holds != "" && h.settings.Kind == "" && h.settingsErr == nil {
		r.fault(daemon.LostSettings(h.Dir))
	}
	if holds != "" {
		r.otherwise("%s", holds)
	}
}

func (r *report) fault(err error) {
	fault, ok := errors.AsType[*durable.Fault](err)
	switch {
	case !ok:
		r.fail(err.Error(), "")
	case fault.Harmless:
		r.warn(fault.Seen(), fault.Fix)
	default:
		r.fail(fault.Seen(), fault.Fix)
	}
}
