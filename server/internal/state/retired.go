package state

import (
	"maps"
	"slices"

	"github.com/kerf-hpc/kerf/internal/hostname"
)

// RetireHost is RemoveHost for one that is revoked. It has its settings back if it is ever let in again.
func (s *State) RetireHost(now int64, name string) (removed bool) {
	if s.hosts[name] == nil || len(s.runsOn[name]) > 0 || s.inFormat1() {
		return s.RemoveHost(now, name)
	}
	s.emit(Event{Time: now, Retired: name})
	return true
}

func (s *State) applyRetired(now int64, name string) {
	h := s.hosts[name]
	s.applyHosts(now, map[string]*Host{name: nil})
	s.retired[name] = &Host{Node: h.Node, Vnodes: h.Vnodes}
}

// retiredName returns the name under which a host was retired, which it may now spell otherwise, or "".
func (s *State) retiredName(name string) string {
	if len(s.retired) == 0 || s.hosts[name] != nil {
		return ""
	}
	return hostname.Find(slices.Collect(maps.Keys(s.retired)), name)
}
