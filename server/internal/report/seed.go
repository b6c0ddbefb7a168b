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

// Seed condenses the logs at path, Kerf's or PBS's, into what fairshare should remember of them.
func Seed(path string, now, halfLife int64) ([]PastUse, api.Seeded, error) {
	var seeded api.Seeded
	seconds, users := map[PastUse]float64{}, map[string]bool{}
	weight := func(moment int64) float64 { return math.Exp2(float64(min(0, moment-now)) / float64(max(1, halfLife))) }
	damaged, err := accounting.ReadRuns(path, now-forgotten*halfLife, func(run *accounting.Run) error {
		mean := weight(run.End)
		if lives := float64(run.End-run.Start) / float64(max(1, halfLife)); lives > 0 {
			mean *= (1 - math.Exp2(-lives)) / (lives * math.Ln2)
		}
		use := PastUse{User: strings.Clone(run.User), Account: strings.Clone(run.Account), CPUs: run.CPUs, GPUs: run.GPUs, Mem: run.Mem}
		seconds[use] += mean * float64(run.Seconds)
		users[use.User] = true
		seeded.Runs++
		return nil
	})
	if err != nil {
		return nil, seeded, api.Errorf(api.BadValue, "the server cannot read the logs: %v", err)
	}
	if seeded.Runs == 0 {
		return nil, seeded, api.Errorf(api.BadValue, "%s has no job that ended within %d half-lives; name a folder of logs called YYYYMMDD", path, forgotten)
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
	return uses, seeded, nil
}
