package core

import (
	"slices"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

func TestABatchIsNotSplitBetweenAJobAndItsReply(t *testing.T) {
	s := state.New()
	if _, err := s.Found(1, "head", "", nil); err != nil {
		t.Fatal(err)
	}
	s.Drain()
	var events []state.Event
	for range 5 {
		p := state.Submitting(&api.Submission{})
		p.Script = blobOf([]byte("true"))
		if _, err := s.Admit(1, owner, p); err != nil {
			t.Fatal(err)
		}
		s.Remember(1, owner.User, "key", []byte("id"))
		events = append(events, s.Drain().Events...)
		for from := 0; from < len(events); from += 3 {
			for to := from + 3; to <= len(events); to++ {
				if batch := events[from:to]; middle(batch) == 0 || batch[middle(batch)].Reply != nil {
					t.Errorf("events %d to %d are split at %d", from, to, middle(batch))
				}
			}
		}
	}
}

func TestARetriedOrderGoesOnFromWhereItsPortionsEnded(t *testing.T) {
	_, l := serving(t, Options{Owner: "alice"})
	r := &request{leader: l, user: owner.Caller}
	order := api.Order{Action: api.Delete}
	for range 3 {
		submitted, err := r.submit(api.Submission{Settings: []attr.Setting{{Name: "Hold_Types", Value: "u"}}})
		if err != nil {
			t.Fatal(err)
		}
		order.Jobs = append(append(order.Jobs, submitted.ID), slices.Repeat([]string{"999"}, 3000)...)
	}
	r.key = "same"
	for range 2 {
		outcome, err := r.control(order)
		if err != nil || len(outcome.Errors) != 9000 {
			t.Fatalf("got %d refusals, and %v", len(outcome.Errors), err)
		}
	}
}
