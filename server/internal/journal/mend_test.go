package journal

import (
	"log/slog"
	"testing"

	"github.com/kerf-hpc/kerf/server/internal/broker"
)

// A replica may get going again after it was found stuck, and overtake the machine, which stands still while it is mended.
func TestMendingKeepsRecordsThatTheMachineLacks(t *testing.T) {
	t.Parallel()
	records, log := numbered(3), slog.New(slog.NewTextHandler(t.Output(), nil))
	dir := written(t, records)
	j := must(Open(Options{Dir: dir, Broker: broker.New(nil, log), Log: log}))
	j.machine = &list{}
	_, first, err := j.stream.next(t.Context(), 1)
	must(0, err)
	must(0, j.apply(first))
	must(0, j.skipMessages(t.Context()))
	j.Close()
	if kept, _, err := recordsIn(folder(dir).store(1)); len(kept) <= len(records) {
		t.Fatalf("the store has %d records (%v), want an epoch and %d more", len(kept), err, len(records))
	}
	alone(t, dir).mustHold(t, records)
}
