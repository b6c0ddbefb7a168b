package state

import (
	"reflect"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
)

// Version is the newest format of events and snapshots. Format 2 only adds to 1: its keys have the tag since:"2".
//
// A state has the format of its last event until Upgrade. While that is 1, each event does what it does on a server
// of version 0.1.0, and the leader writes only what such a server can read. So three servers can be upgraded in turn.
const Version = 2

// Format returns the format in which the state writes its events and snapshots.
func (s *State) Format() int { return s.format }

// Upgrade moves on to the newest format. The outbox must be empty, since all events of a batch have one format.
func (s *State) Upgrade(now int64) {
	s.format = Version
	s.emit(Event{Time: now})
}

func (s *State) inFormat1() bool { return s.format == 1 }

// errUpgrading refuses what format 1 cannot hold.
func errUpgrading(feature string) error {
	return api.Errorf(api.BadState, `%s must wait until every server is upgraded; "kerf status" shows which is not`, feature)
}

// asFormat1 returns the event that comes nearest to e in format 1.
func asFormat1(e Event) Event {
	if e.Amended != nil {
		e.Altered = e.Amended
	}
	if step := e.Reserved; step != nil {
		id := step.Reservation.ID
		e.Objects = &Objects{Queues: map[string]*config.Queue{id: step.Queue}, Reservations: map[string]*Reservation{id: step.Reservation}}
	}
	e = withoutNewKeys(e)
	if e.Stopped != nil && e.Stopped.Stop.Cause == job.OverTime {
		e.Stopped.Stop.Cause = job.Reclaimed // which, like it, ends the job
	}
	if e.Submitted != nil {
		fitFormat1((*job.Job)(e.Submitted))
	}
	if e.Altered != nil {
		fitFormat1(e.Altered)
	}
	return e
}

// fitFormat1 replaces the values that format 1 does not know.
func fitFormat1(j *job.Job) {
	if j.Holds&job.UnpaidHold != 0 {
		j.Holds = j.Holds&^job.UnpaidHold | job.SystemHold
	}
	for _, spec := range specsOf(j) {
		spec.Select = spec.Select.WithDefaults(oneCore)
	}
}

// withoutNewKeys returns a deep copy that lacks what format 1 has no key for.
func withoutNewKeys[T any](value T) T {
	clearNewKeys(reflect.ValueOf(&value).Elem())
	return value
}

// clearNewKeys first copies whatever v points to, which others may share.
func clearNewKeys(v reflect.Value) {
	if v.IsZero() || !v.CanSet() {
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Tag.Get("since") != "" {
				value.SetZero()
			}
			clearNewKeys(value)
		}
	case reflect.Pointer:
		v.Set(copyWithoutNewKeys(v.Elem()).Addr())
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return
		}
		items := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		reflect.Copy(items, v)
		for i := range items.Len() {
			clearNewKeys(items.Index(i))
		}
		v.Set(items)
	case reflect.Map:
		entries := reflect.MakeMap(v.Type())
		for key, value := range v.Seq2() {
			entries.SetMapIndex(key, copyWithoutNewKeys(value))
		}
		v.Set(entries)
	}
}

func copyWithoutNewKeys(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	clearNewKeys(copied)
	return copied
}
