package state

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/kerf-hpc/kerf/internal/job"
)

func TestASnapshotIsNotTouchedByLaterChanges(t *testing.T) {
	for seed := range uint64(10) {
		random, c := rand.New(rand.NewPCG(seed, 0)), newBusyCluster(t)
		act := func(round string) {
			for i := range 100 {
				c.act(random)
				c.Remember(c.now, "alice", fmt.Sprint(round, i), []byte("done"))
			}
		}
		act("before")
		taken, then := c.Snapshot(), c.reloaded()
		act("after")
		c.State = then
		c.sameAs(c.load(taken), "changes that came after its snapshot")
	}
}

func TestASnapshotOfSeveralListsIsWhole(t *testing.T) {
	c := newCluster(t, "")
	first := *c.job(c.submit("Hold_Types=u"))
	for seq := uint64(2); seq <= jobsPerList+1; seq++ {
		j := first
		j.ID.Seq = seq
		c.Apply(Event{Time: c.now, Submitted: (*job.Shared)(&j)})
	}
	if held := c.reloaded().Counts("").Held; held != jobsPerList+1 {
		t.Errorf("%d jobs are held, want %d", held, jobsPerList+1)
	}
}
