package hookrun

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	selectspec "github.com/kerf-hpc/kerf/select"
)

const (
	reserveStart    = "reserve_start"
	reserveEnd      = "reserve_end"
	reserveDuration = "reserve_duration"
)

// Reserved returns a new reservation as resvsub hooks see it.
func Reserved(r *api.Reservation, known selectspec.Catalogue) attr.List {
	list := Altered(r.Resources, known)
	list.AddText("Reserve_Name", r.Name)
	list.AddTime(reserveStart, r.Start)
	list.AddTime(reserveEnd, r.End)
	list.AddNumber(reserveDuration, r.End-r.Start)
	list.AddText("Authorized_Users", strings.Join(r.Users, ","))
	list.AddText("Account_Name", r.Account)
	list.AddText("project", r.Project)
	list.AddText("resv_nodes", strings.Join(r.Hosts, ","))
	return list
}

// AmendReservation makes the changes of resvsub hooks, other than those to its resources.
func (r *Result) AmendReservation(reservation *api.Reservation) error {
	// A duration counts from the start, so it comes last.
	ordered := slices.Clone(r.Settings)
	if at := slices.IndexFunc(ordered, func(s attr.Setting) bool { return s.Name == reserveDuration }); at >= 0 {
		ordered = append(slices.Delete(ordered, at, at+1), r.Settings[at])
	}
	for _, setting := range ordered {
		if err := amend(reservation, setting); err != nil {
			return err
		}
	}
	return nil
}

func amend(r *api.Reservation, setting attr.Setting) (err error) {
	switch setting.Name {
	case resourceList:
	case "Reserve_Name":
		r.Name = setting.Value
	case "Account_Name":
		r.Account = setting.Value
	case "project":
		r.Project = setting.Value
	case "Authorized_Users":
		r.Users = strings.FieldsFunc(setting.Value, func(c rune) bool { return c == ',' })
	case reserveStart:
		r.Start, err = strconv.ParseInt(setting.Value, 10, 64)
	case reserveEnd:
		r.End, err = strconv.ParseInt(setting.Value, 10, 64)
	case reserveDuration:
		var seconds selectspec.Duration
		seconds, err = selectspec.ParseDuration(setting.Value)
		r.End = r.Start + int64(seconds)
	default:
		err = errors.New("a hook cannot change that of a reservation")
	}
	return err
}
