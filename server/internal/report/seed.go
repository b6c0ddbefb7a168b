package report

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
)

// forgotten is the number of half-lives after which a run weighs under a millionth.
const forgotten = 20

// PastUse weighs as much today as all of a user's runs of one size in one account. It is journalled.
type PastUse struct {
	User    string `cbor:"1,keyasint,omitempty"`
	Account string `cbor:"2,keyasint,omitempty"`
	CPUs    int64  `cbor:"3,keyasint,omitempty"`
	GPUs    int64  `cbor:"4,keyasint,omitempty"`
	Mem     int64  `cbor:"5,keyasint,omitempty"`
	Seconds int64  `cbor:"6,keyasint,omitempty"` // already decayed, as if they had just ended
}

// Resources returns what was held for Seconds.
func (p PastUse) Resources() selectspec.Resources {
	return selectspec.Resources{
		{Name: "mem", Value: selectspec.SizeOf(p.Mem).Value()},
		{Name: "ncpus", Value: selectspec.Count(p.CPUs)},
		{Name: "ngpus", Value: selectspec.Count(p.GPUs)},
	}
}

// Seeding is a reading of logs, Kerf's or PBS's, for fairshare.
type Seeding struct {
	Path          string
	Now, HalfLife int64
	// Counted reports whether fairshare has a run already.
	Counted func(*accounting.Run) bool
}

// Seeded is what fairshare should remember of some logs.
type Seeded struct {
	api.Seeded
	Uses    []PastUse
	Covered Coverage
}

// Seed condenses the runs that fairshare does not have yet.
func Seed(order Seeding) (Seeded, error) {
	path, now, halfLife := order.Path, order.Now, order.HalfLife
	seeded := Seeded{Covered: Coverage{}}
	seconds, users := map[PastUse]float64{}, map[string]bool{}
	weight := func(moment int64) float64 { return math.Exp2(float64(min(0, moment-now)) / float64(max(1, halfLife))) }
	damaged, err := accounting.ReadRuns(path, now-forgotten*halfLife, func(run *accounting.Run) error {
		if order.Counted(run) {
			seeded.Known++
			return nil
		}
		seeded.Covered.add(run)
		if run.Prepaid() {
			return nil
		}
		mean := weight(run.End)
		if lives := float64(run.End-run.Start) / float64(max(1, halfLife)); lives > 0 {
			mean *= (1 - math.Exp2(-lives)) / (lives * math.Ln2)
		}
		use := PastUse{User: strings.Clone(run.User), Account: strings.Clone(run.Account), CPUs: run.Held.CPUs, GPUs: run.Held.GPUs, Mem: run.Held.Mem}
		seconds[use] += mean * float64(run.Seconds)
		users[use.User] = true
		seeded.Runs++
		return nil
	})
	if err != nil {
		return seeded, api.Errorf(api.BadValue, "the server cannot read the logs: %v", err)
	}
	if seeded.Runs+seeded.Known == 0 {
		return seeded, api.Errorf(api.BadValue, "%s has no job that ended within %d half-lives; name a folder of logs called YYYYMMDD", path, forgotten)
	}
	seeded.Users, seeded.Damaged = int64(len(users)), damaged
	var uses []PastUse
	for use, sum := range seconds {
		if use.Seconds = int64(math.Round(sum)); use.Seconds > 0 {
			uses = append(uses, use)
		}
	}
	slices.SortFunc(uses, func(a, b PastUse) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Account, b.Account), cmp.Compare(a.Seconds, b.Seconds))
	})
	seeded.Uses = uses
	return seeded, nil
}
