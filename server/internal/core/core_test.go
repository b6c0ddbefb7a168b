package core

import (
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

func TestARecordThatIsNotWhollyUnderstoodStopsAFollower(t *testing.T) {
	type fields = map[int]any
	for name, test := range map[string]struct {
		record fields
		cause  string
	}{
		"a newer format":              {fields{1: state.Version + 1, 2: []fields{{1: 5, 900: "x"}}}, "newer"},
		"an unknown event":            {fields{1: state.Version, 2: []fields{{1: 5, 900: "x"}}}, "does not know"},
		"an unknown part of an event": {fields{1: state.Version, 2: []fields{{1: 5, 14: fields{900: true}}}}, "does not know"},
	} {
		if _, err := readRecord(wire.Encode(test.record)); err == nil || !strings.Contains(err.Error(), test.cause) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
