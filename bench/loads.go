package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
)

// loads has each thing that a request multiplies, at its limit in docs/limits.md or at a large site's size.
var loads = []load{
	{"pbsnodes of %d names in ranges", 100_000, 0, listRanges},
	{"pbsnodes -o of %d hosts", 2000, 2000, offlineHosts},
	{"qdel of %d scattered elements", 100_000, 0, deleteScattered},
	{"qdel of an array with %d running", 50_000, 400, deleteRunning},
	{"qdel of %d jobs", 100_000, 0, ordering(api.Order{Action: api.Delete})},
	{"qalter of %d jobs", 100_000, 0, ordering(api.Order{Action: api.Alter, Settings: []attr.Setting{resource("walltime", "02:00:00")}})},
	{"qstat -t of %d elements", 1_000_000, 0, listElements},
	{"qstat -B and -Q with %d running", 50_000, 400, countRunning},
	{"a job of %d chunks starts", 100_000, 800, startChunks},
	{"a job of %d terms starts", 10_000, 100, startTerms},
	{"%d elements of 100 chunks start", 800, 800, startWideElements},
	{"%d elements of a 16 MB script start", 100, 0, startLargeScripts},
	{"a job's %d parents are deleted", 20_000, 0, endParents},
	{"a job's %d dependents go with it", 50_000, 0, endDependents},
	{"a runone group of %d", 10_000, 0, growGroup},
	{"%d queues, one by one", 9990, 0, createQueues},
	{"%d reservations, one by one", 10_000, 100, createReservations},
	{"100 qmgr settings with %d jobs waiting", 200_000, 400, changeSettings},
}

func resource(name, value string) attr.Setting {
	return attr.Setting{Name: "Resource_List", Key: name, Value: value}
}

func indices(n int) attr.Setting {
	return attr.Setting{Name: "array_indices_submitted", Value: fmt.Sprint("1-", n)}
}

func depend(kind string, ids ...string) attr.Setting {
	return attr.Setting{Name: "depend", Value: kind + ":" + strings.Join(ids, ":")}
}

var held = attr.Setting{Name: "Hold_Types", Value: "u"}

func (s *stage) qsub(settings ...attr.Setting) string {
	return must(call(s.login, "ann", api.Submit, api.Submission{Script: []byte(sweepScript), Settings: settings})).ID
}

func (s *stage) qsubMany(n int, settings ...attr.Setting) []string {
	ids := make([]string, n)
	inParallel(n, 256, func(i int) { ids[i] = s.qsub(settings...) })
	return ids
}

func (s *stage) order(order api.Order, jobs ...string) {
	order.Jobs = jobs
	refusals := must(call(s.login, "ann", api.Control, order)).Errors
	expect(len(refusals) == 0, "%s: %.500v", order.Action, fmt.Sprint(refusals))
}

func (s *stage) qdel(jobs ...string) { s.order(api.Order{Action: api.Delete}, jobs...) }

func (s *stage) qmgr(verb api.Verb, object api.Object, name string, settings ...attr.Setting) {
	must(call(s.login, manager, api.Manage, api.Directive{Verb: verb, Object: object, Names: []string{name}, Settings: settings}))
}

func (s *stage) awaitBegun(parts int) {
	s.await("jobs to begin", 5*time.Millisecond, func() bool { return s.hosts.begun.Load() >= int64(parts) })
}

func (s *stage) awaitEmpty() {
	s.await("jobs to end", 50*time.Millisecond, func() bool { return s.login.counts().Unfinished == 0 })
}

func listRanges(s *stage, n int) func() {
	query := api.ObjectQuery{Object: api.Node}
	for i := range 10 {
		query.Names = append(query.Names, fmt.Sprintf("rack%d-[00001-%05d]", i, n/10))
	}
	return func() {
		for more := true; more; more = query.Cursor != "" {
			query.Cursor = must(call(s.login, "ann", api.ListObjects, query)).Cursor
		}
	}
}

func offlineHosts(s *stage, n int) func() {
	return func() {
		s.qmgr(api.Set, api.Node, fmt.Sprintf("gpu[0000-%04d]", n-1), attr.Setting{Name: "state", Value: "offline"})
	}
}

func deleteScattered(s *stage, n int) func() {
	array, _, _ := strings.Cut(s.qsub(held, indices(1_000_000)), "[")
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("%s[%d]", array, 1+9*i+i*i%7)
	}
	return func() { s.qdel(names...) }
}

func deleteRunning(s *stage, n int) func() {
	array := s.qsub(indices(n))
	s.awaitBegun(n)
	return func() {
		s.qdel(array)
		s.awaitEmpty()
	}
}

func ordering(order api.Order) func(*stage, int) func() {
	return func(s *stage, n int) func() {
		ids := s.qsubMany(n, held)
		return func() { s.order(order, ids...) }
	}
}

func listElements(s *stage, n int) func() {
	query := api.JobQuery{Operands: []string{s.qsub(held, indices(n))}, Subjobs: true}
	return func() {
		for more := true; more; more = query.Cursor != nil {
			query.Cursor = must(call(s.login, "ann", api.ListJobs, query)).Cursor
		}
	}
}

func countRunning(s *stage, n int) func() {
	s.qsub(indices(n))
	s.awaitBegun(n)
	return func() {
		for range 100 {
			must(call(s.login, "ann", api.ListObjects, api.ObjectQuery{Object: api.Server}))
			must(call(s.login, "ann", api.ListObjects, api.ObjectQuery{Object: api.Queue}))
		}
	}
}

// starting submits a job, and waits until that many of its parts have begun.
func (s *stage) starting(parts int, settings ...attr.Setting) func() {
	return func() {
		s.qsub(settings...)
		s.awaitBegun(parts)
	}
}

func hostsFor(cores int) int { return (cores + 127) / 128 }

func startChunks(s *stage, n int) func() {
	return s.starting(hostsFor(n), resource("select", fmt.Sprint(n, ":ncpus=1")))
}

func startTerms(s *stage, n int) func() {
	terms := make([]string, n)
	for i := range terms {
		terms[i] = fmt.Sprintf("1:ncpus=1:mem=%dmb", 1+i%64)
	}
	return s.starting(hostsFor(n), resource("select", strings.Join(terms, "+")))
}

func startWideElements(s *stage, n int) func() {
	return s.starting(n, indices(n), resource("select", "100:ncpus=1"), resource("place", "pack"))
}

func startLargeScripts(s *stage, n int) func() {
	script := []byte(strings.Repeat("#", 16_000_000))
	return func() {
		must(call(s.login, "ann", api.Submit, api.Submission{Script: script, Settings: []attr.Setting{indices(n)}}))
		s.awaitBegun(n)
	}
}

func endParents(s *stage, n int) func() {
	parents := s.qsubMany(n, held)
	return func() {
		s.qsub(held, depend("afterany", parents...))
		s.qdel(parents...)
	}
}

func endDependents(s *stage, n int) func() {
	parent := s.qsub(held)
	s.qsubMany(n, depend("afterok", parent))
	return func() {
		s.qdel(parent)
		s.awaitEmpty()
	}
}

func growGroup(s *stage, n int) func() {
	first := s.qsub(held)
	return func() { s.qsubMany(n, held, depend("runone", first)) }
}

func createQueues(s *stage, n int) func() {
	return func() {
		for i := range n {
			s.qmgr(api.Create, api.Queue, fmt.Sprint("q", i), attr.Setting{Name: "queue_type", Value: "execution"})
		}
	}
}

func createReservations(s *stage, n int) func() {
	start := time.Now().Unix() + 3600
	return func() {
		for i := range int64(n) {
			reservation := api.Reservation{Start: start + 600*i, End: start + 600*(i+1), Resources: []attr.Setting{resource("select", "1:ngpus=8")}}
			must(call(s.login, manager, api.Reserve, reservation))
		}
	}
}

func changeSettings(s *stage, n int) func() {
	s.qsub(resource("select", "400:ncpus=128:ngpus=8"))
	s.login.sweep(n)
	return func() {
		for i := range 100 {
			s.qmgr(api.Set, api.Queue, "workq", attr.Setting{Name: "max_run", Value: fmt.Sprintf("[u:PBS_GENERIC=%d]", 1000+i)})
		}
	}
}
