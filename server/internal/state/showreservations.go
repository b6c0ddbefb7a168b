package state

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
)

func (s *State) listReservations(now int64, caller Caller, page *api.ObjectPage, names []string) {
	var chosen []*Reservation
	for _, name := range names {
		r, err := s.reservation(name)
		if err == nil && !s.showsReservation(caller, r) {
			err = about(name, api.Errorf(api.Unauthorized, "Unauthorized Request: the reservation is not yours"))
		}
		if err != nil {
			page.Errors = append(page.Errors, api.AsError(err))
		} else {
			chosen = append(chosen, r)
		}
	}
	if len(names) == 0 {
		chosen = slices.DeleteFunc(sortedValues(s.config.Reservations), func(r *Reservation) bool { return r.Closed || !s.showsReservation(caller, r) })
		slices.SortFunc(chosen, func(a, b *Reservation) int { return cmp.Compare(a.Seq, b.Seq) })
	}
	for _, r := range chosen {
		var out attr.List
		out.AddText("Reserve_Name", cmp.Or(r.Name, "NULL"))
		out.AddText("Reserve_Owner", r.Spec.User+"@"+r.Spec.Host)
		name, substate := s.reservationState(now, r)
		out.AddText("reserve_state", name)
		out.AddNumber("reserve_substate", substate)
		out.AddTime("reserve_start", r.Start)
		out.AddTime("reserve_end", r.End)
		out.AddNumber("reserve_duration", r.End-r.Start)
		out.AddText("queue", r.ID)
		out.AddText("Account_Name", r.Spec.Account)
		out.AddText("project", namedProject(r.Spec))
		out.AddResources("Resource_List", r.Spec.Resources)
		out.AddResources("resources_held", r.Spec.HeldResources(r.Spec.Holding.Least))
		out.AddText("schedselect", r.Spec.Select.String())
		out.AddText("resv_nodes", s.execVnode(r.Placement, r.Spec.Select))
		out.AddText("Authorized_Users", strings.Join(s.config.Queues[r.ID].Rules.Users.Entries, ","))
		out.AddText("server", s.name)
		out.AddTime("ctime", r.Created)
		out.AddText("euser", r.Spec.User)
		page.Records = append(page.Records, attr.Record{Name: r.ID + "." + s.name, Attrs: out})
	}
}

// showsReservation reports whether a caller may see a reservation. Maintenance concerns everybody.
func (s *State) showsReservation(caller Caller, r *Reservation) bool {
	return r.Maintenance || s.config.Shows(caller, r.Spec) || s.config.Queues[r.ID].Rules.Users.Allows(caller.Host, caller.User)
}

// reservationState returns PBS's name and number for how a reservation stands.
func (s *State) reservationState(now int64, r *Reservation) (string, int64) {
	for _, other := range s.config.Reservations {
		if other.Maintenance && !r.Maintenance && other.overlaps(r) {
			return "RESV_IN_CONFLICT", 12
		}
	}
	for _, chunk := range r.Placement {
		for _, slice := range chunk.Slices {
			if h := s.hosts[chunk.Host]; !r.Maintenance && (h == nil || !h.serves(slice.Vnode)) {
				return "RESV_DEGRADED", 10
			}
		}
	}
	if now >= r.Start {
		return "RESV_RUNNING", 5
	}
	return "RESV_CONFIRMED", 2
}

func (h *Host) serves(index int) bool {
	offline, _ := h.Offline(index)
	return !offline && !h.Down
}
