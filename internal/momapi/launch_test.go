package momapi

import (
	"testing"
	"time"

	"github.com/kerf-hpc/kerf/internal/wire"
)

func TestAKillDelayKeepsItsMeaningOnTheWire(t *testing.T) {
	for _, c := range []struct {
		sent map[int]any
		want time.Duration
	}{
		{map[int]any{}, 10 * time.Second}, // as version 0.1.0 sends and stores it
		{map[int]any{2: 3}, 3 * time.Second},
		{map[int]any{3: true}, 0},
	} {
		var launch Launch
		err := wire.Decode(wire.Encode(c.sent), &launch)
		if err != nil || launch.Grace() != c.want {
			t.Errorf("%v: got %v, %v; want %v", c.sent, launch.Grace(), err, c.want)
		}
	}
}
