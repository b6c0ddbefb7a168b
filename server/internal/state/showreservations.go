package state

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
)

const reservationsPerPage, numberWidth = 128, 20

// numberedReservations names those that a caller may see, each after a number of one width, so that they sort as they were made.
func (s *State) numberedReservations(caller Caller) (names []string) {
	for _, r := range s.config.Reservations {
		if !r.Closed && s.showsReservation(caller, r) {
			names = append(names, fmt.Sprintf("%0*d%s", numberWidth, r.Seq, r.ID))
		}
	}
	slices.Sort(names)
	return names
}

func (s *State) listReservations(now int64, caller Caller, page *api.ObjectPage, query api.ObjectQuery) {
	var chosen []*Reservation
	for _, name := range onPage(page, query, reservationsPerPage, func() []string { return s.numberedReservations(caller) }) {
		if len(query.Names) == 0 {
			name = name[numberWidth:]
		}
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
	var maintenance []*Reservation
	for _, r := range s.config.Reservations {
		if r.Maintenance {
			maintenance = append(maintenance, r)
		}
	}
	for _, r := range chosen {
		var out attr.List
		out.AddText("Reserve_Name", cmp.Or(r.Name, "NULL"))
		out.AddText("Reserve_Owner", r.Spec.User+"@"+r.Spec.Host)
		name, substate := s.reservationState(now, r, maintenance)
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
func (s *State) reservationState(now int64, r *Reservation, maintenance []*Reservation) (string, int64) {
	if !r.Maintenance && len(r.overlapping(maintenance)) > 0 {
		return "RESV_IN_CONFLICT", 12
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
