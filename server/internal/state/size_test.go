package state

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// terms joins so many chunks, each made from its number.
func terms(count int, format string) string {
	all := make([]string, count)
	for i := range all {
		all[i] = fmt.Sprintf(format, i+1)
	}
	return strings.Join(all, "+")
}

func (c *cluster) create(object api.Object, count int, settings ...attr.Setting) error {
	names := strings.Split(terms(count, fmt.Sprint("x", c.now, "_%d")), "+")
	c.now++
	_, err := c.Manage(c.now, admin, api.Directive{Verb: api.Create, Object: object, Names: names, Settings: settings})
	c.Drain()
	return err
}

func (c *cluster) createMany(object api.Object, count int, settings ...attr.Setting) error {
	const atOnce = 10_000
	for ; count > atOnce; count -= atOnce {
		c.must(c.create(object, atOnce, settings...))
	}
	return c.create(object, count, settings...)
}

func (c *cluster) tryCommand(bytes int, words string) error {
	_, err := c.propose(alice, Submitting(&api.Submission{Command: []string{strings.Repeat("x", bytes-16)}, Settings: settings(words)}))
	return err
}

func TestEachLimitOfTheStateHoldsAtItsNumber(t *testing.T) {
	submit := func(c *cluster, words string) error {
		_, err := c.try(alice, words)
		return err
	}
	execution := attr.Setting{Name: "queue_type", Value: "execution"}
	for _, test := range []struct {
		words string // of the refusal
		limit int
		try   func(c *cluster, n int) error
	}{
		{"chunks with no core", mostCorelessChunks, func(c *cluster, n int) error { return submit(c, fmt.Sprintf("select=%d:ncpus=0:mem=1kb", n)) }},
		{"kinds of chunk", mostChunkKinds, func(c *cluster, n int) error { return submit(c, "select="+terms(n, "1:mem=%dkb")) }},
		{"name their host", mostNamedChunkKinds, func(c *cluster, n int) error { return submit(c, "select="+terms(n, "1:host=n%d")) }},
		{"ranks", momapi.MaxRanks / 1000, func(c *cluster, n int) error { return submit(c, fmt.Sprintf("select=%d:mpiprocs=1000", n)) }},
		{"name fewer values", mostLabelBytes, func(c *cluster, n int) error { return submit(c, "select=1:gpu_model="+strings.Repeat("a", n)) }},
		{"name fewer queues", selectspec.MaxTerms / 2, func(c *cluster, n int) error {
			c.qmgr("create queue other queue_type=e,enabled=True")
			return submit(c, "queue=workq,other select=1"+strings.Repeat("+1", n-1))
		}},
		{"all its elements", mostArrayBulk >> 20, func(c *cluster, n int) error { return c.tryCommand(1<<20, fmt.Sprint("J=1-", n)) }},
		{"unfinished jobs would come to", mostBulkOfUser >> 20, func(c *cluster, n int) error {
			for range n - 1 {
				c.must(c.tryCommand(1<<20, ""))
				c.events = nil
			}
			return c.tryCommand(1<<20, "")
		}},
		{"queues; delete some", mostQueues - 1, func(c *cluster, n int) error { return c.createMany(api.Queue, n, execution) }},
		{"resources; delete some", mostResources, func(c *cluster, n int) error { return c.createMany(api.Resource, n) }},
		{"hooks; delete some", mostResources, func(c *cluster, n int) error { return c.createMany(api.Hook, n) }},
		{"accounts; delete some", mostPayers, func(c *cluster, n int) error { return c.createMany(api.Account, n) }},
		{"one directive makes", mostEdits / 100, func(c *cluster, n int) error {
			return c.create(api.Queue, n, slices.Repeat([]attr.Setting{execution}, 100)...)
		}},
		{"reservations; delete some", mostReservations, func(c *cluster, n int) error {
			c.config = c.config.with(Objects{Reservations: closedReservations(n - 1)})
			_, err := c.Admit(c.now, admin, Reserving(api.Reservation{Start: c.now + 60, End: c.now + 120, Resources: settings("select=1")}))
			return err
		}},
	} {
		t.Run(test.words, func(t *testing.T) {
			fresh := func() *cluster {
				return newCluster(t, "set server scheduling=False,reject_unsatisfiable=False,max_array_size=1000000")
			}
			if err := test.try(fresh(), test.limit); err != nil {
				t.Errorf("at the limit: %.300v", err)
			}
			past := fresh()
			past.refused(test.try(past, test.limit+1), test.words)
		})
	}
}

func closedReservations(count int) map[string]*Reservation {
	all := map[string]*Reservation{}
	for i := range count {
		id := fmt.Sprint("R", 1000+i)
		all[id] = &Reservation{ID: id, Closed: true, Spec: &job.Spec{}}
	}
	return all
}

func TestAStoredJobPastTheLimitsIsHeldUntilItIsAltered(t *testing.T) {
	c := newCluster(t, "")
	stored := *c.job(c.submit("Hold_Types=u J=1-100 select=1:ncpus=0:mem=1kb"))
	spec := *stored.Spec
	spec.Select = selectspec.Select{{Count: 1_000_000, Resources: spec.Select[0].Resources}}
	stored.ID.Seq, stored.Holds, stored.Spec = 2, 0, &spec
	c.Replay(1, []Event{{Time: c.now, Submitted: (*job.Shared)(&stored)}})
	c.Upgrade(c.now)
	c.HoldOversized(c.now)
	c.step()
	if comment := c.job("2[]").Comment; !strings.Contains(comment, "too large: it has 1000000 chunks") {
		t.Errorf("its comment is %q", comment)
	}
	c.refused(c.order(admin, api.Release, "2[]"), "chunks")
	c.are("H", "2[]")
	c.must(c.alter(alice, "2[]", "select=1:ncpus=1"))
	c.must(c.order(alice, api.Release, "2[]"))
	c.are("B", "2[]")
}
