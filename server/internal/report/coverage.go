package report

import (
	"maps"
	"strconv"
	"strings"

	"github.com/kerf-hpc/kerf/internal/hostname"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
)

// Coverage is which runs have been seeded: for each server and day, when the first and the last of them ended.
// So logs can be given again, in another place or with further days, and no run counts twice. It is journalled.
type Coverage map[string][2]int64

func coverageKey(run *accounting.Run) string {
	const day = 24 * 3600
	_, server, _ := strings.Cut(run.ID, ".")
	return hostname.Key(server) + " " + strconv.FormatInt(run.End/day, 10)
}

// Has reports whether a run is covered.
func (c Coverage) Has(run *accounting.Run) bool {
	span, known := c[coverageKey(run)]
	return known && span[0] <= run.End && run.End <= span[1]
}

func (c Coverage) add(run *accounting.Run) { c.widen(coverageKey(run), [2]int64{run.End, run.End}) }

func (c Coverage) widen(key string, span [2]int64) {
	if old, known := c[key]; known {
		span = [2]int64{min(old[0], span[0]), max(old[1], span[1])}
	}
	c[key] = span
}

// With returns what either covers, and changes neither.
func (c Coverage) With(other Coverage) Coverage {
	both := Coverage{}
	maps.Copy(both, c)
	for key, span := range other {
		both.widen(key, span)
	}
	return both
}
