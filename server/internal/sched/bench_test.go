package sched

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/vnode"
)

var (
	benchHosts = flag.Int("hosts", 10_000, "hosts of 8 GPUs in the benchmarks")
	benchJobs  = flag.Int("jobs", 1_000_000, "waiting jobs in the benchmarks")
)

const benchUsers = 1000

// site is a large cluster in a steady state: each step submits a job or ends the one that is due next.
type site struct {
	*Scheduler
	random   *rand.Rand
	now      int64
	seq      uint64
	request  func(*site) string
	queue    string
	specs    map[string]*job.Spec
	ends     heap[ending]
	preempts []job.ID
}

type ending struct {
	at int64
	id job.ID
}

func mixedRequest(s *site) string {
	chunks := pick(s.random, "1:ngpus=1:ncpus=16", "1:ngpus=1:ncpus=16", "1:ngpus=1:ncpus=8", "1:ngpus=1:ncpus=4", "1:ngpus=2:ncpus=32",
		"1:ngpus=4:ncpus=64", "1:ngpus=8:ncpus=128", "4:ngpus=8:ncpus=128")
	return chunks + pick(s.random, "", ":gpu_model=A100", ":gpu_model=H100") + fmt.Sprint(" walltime=", pick(s.random, 1, 4, 12, 24, 48)*hour)
}

func newSite(request func(*site) string, adjust func(int, *Host)) *site {
	s := &site{random: rand.New(rand.NewPCG(1, 2)), now: dawn, request: request, queue: "main", specs: map[string]*job.Spec{}}
	s.ends.before = func(a, b *ending) bool { return a.at < b.at }
	s.Scheduler = schedulerOf(policyOf(Queue{Name: "main"}, Queue{Name: "urgent", Priority: 9},
		Queue{Name: "guest", Priority: -1, Preemptible: "requeue", Grace: 30}))
	for i := range *benchHosts {
		h := hostOf(fmt.Sprint("n", i), 128, 8, []string{"A100", "H100"}[i%2])
		if adjust != nil {
			adjust(i, &h)
		}
		s.SetHost(dawn, h)
	}
	return s
}

func (s *site) nextJob() Job {
	user, request := fmt.Sprint("u", s.random.IntN(benchUsers)), s.request(s)
	if s.specs[user+request] == nil {
		s.specs[user+request] = specOf(user, request)
	}
	s.seq++
	return jobOf(s.seq, s.now, s.queue, s.specs[user+request])
}

func (s *site) submit(n int) *site {
	for range n {
		s.Enqueue(s.now, s.nextJob())
	}
	return s
}

func (s *site) decide() *site {
	for _, d := range settle(s.Pass, s.now) {
		if d.Start != nil {
			s.ends.push(ending{s.now + 1 + s.random.Int64N(s.runs[d.Start.Job].Walltime), d.Start.Job})
		} else if d.Preempt != nil {
			s.preempts = append(s.preempts, d.Preempt.Job)
		}
	}
	return s
}

// fill starts what the cluster holds, a little at a time so that ends are spread out, and then fills the queue.
func (s *site) fill(queue string) *site {
	s.queue = queue
	for len(s.waiting) < *benchHosts/2 {
		s.now += 10
		s.submit(*benchHosts / 10).decide()
	}
	s.queue = "main"
	return s
}

func (s *site) endOne() {
	if len(s.preempts) > 0 {
		s.Release(s.now, s.preempts[0], false)
		s.preempts = s.preempts[1:]
	} else if len(s.ends.items) > 0 {
		next := s.ends.pop()
		s.now = max(s.now, next.at)
		s.Release(s.now, next.id, true)
	}
}

func threadTime() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now); err != nil {
		panic(err)
	}
	return time.Duration(now.Nano())
}

// measure times submits and ends by turns, each up to its last decision.
// Its percentiles are of CPU time, which other work on the machine disturbs less than ns/op.
func (s *site) measure(b *testing.B) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	s.decide()
	runtime.GC()
	var times []time.Duration
	fits := s.fits
	for i := 0; b.Loop(); i++ {
		j, began := s.nextJob(), threadTime()
		if i%2 == 0 {
			s.Enqueue(s.now, j)
		} else {
			s.endOne()
		}
		s.decide()
		times = append(times, threadTime()-began)
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
	b.ReportMetric(float64(s.fits-fits)/float64(len(times)), "fits/op")
}

func BenchmarkEvent(b *testing.B) {
	full := func(request func(*site) string, adjust func(int, *Host)) *site {
		return newSite(request, adjust).fill("main").submit(*benchJobs)
	}
	b.Run("mixed", func(b *testing.B) { full(mixedRequest, nil).measure(b) })
	b.Run("every-job-differs", func(b *testing.B) {
		full(func(s *site) string {
			return fmt.Sprintf("1:ngpus=1:ncpus=8:mem=%dmb walltime=%d", 1000+s.random.IntN(128_000), 600+s.random.IntN(48*hour))
		}, nil).measure(b)
	})
	b.Run("every-host-differs", func(b *testing.B) {
		full(mixedRequest, func(i int, h *Host) {
			for v := range h.Vnodes {
				h.Vnodes[v].Mem += int64(i) << 10
			}
		}).measure(b)
	})
	b.Run("drain", func(b *testing.B) {
		s := newSite(mixedRequest, nil).fill("main")
		everywhere := Reservation{ID: "M1", Start: s.now + hour/2, End: s.now + 100*hour, Maintenance: true}
		for _, h := range s.hosts {
			everywhere.Placement = append(everywhere.Placement, vnode.Chunk{Host: h.Name})
		}
		s.SetReservation(s.now, everywhere)
		for range len(s.runs) / 2 {
			s.Release(s.now, s.ends.pop().id, true)
		}
		s.submit(*benchJobs).measure(b)
	})
	b.Run("wide-job-on-top", func(b *testing.B) {
		s := full(mixedRequest, nil).decide()
		s.Enqueue(s.now, jobOf(1<<40, s.now, "urgent", specOf("wide", fmt.Sprintf("%d:ngpus=8:ncpus=128 walltime=3600", *benchHosts/2))))
		s.measure(b)
	})
	b.Run("limits", func(b *testing.B) {
		s := full(mixedRequest, nil)
		policy := s.policy
		policy.Limits = Limits{{"ngpus", 'u', "", int64(*benchHosts) * 6 / benchUsers}}
		s.Configure(s.now, policy)
		s.measure(b)
	})
	b.Run("preemption", func(b *testing.B) {
		s := newSite(mixedRequest, nil).fill("guest")
		s.queue = "guest"
		s.submit(*benchJobs).queue = "main"
		s.measure(b)
	})
	b.Run("everything", func(b *testing.B) {
		s := newSite(mixedRequest, nil)
		policy := s.policy
		policy.Limits = Limits{{"ngpus", 'u', "", max(32, int64(*benchHosts)*12/benchUsers)}, {"", 'u', "", 200}}
		policy.UserShares = map[string]int64{"u1": 50, "u2": 20}
		policy.Queues = append(slices.Clone(policy.Queues), Queue{Name: "lab", Started: true, OwnedHosts: int64(*benchHosts) / 20})
		s.Configure(s.now, policy)
		repairs := Reservation{ID: "M1", Start: s.now + 6*hour, End: s.now + 12*hour, Maintenance: true}
		for _, h := range s.hosts[:*benchHosts/10] {
			repairs.Placement = append(repairs.Placement, vnode.Chunk{Host: h.Name})
		}
		s.SetReservation(s.now, repairs)
		s.fill("guest")
		s.queue = "guest"
		s.submit(*benchJobs)
		s.request = func(s *site) string {
			s.queue = pick(s.random, "guest", "main", "lab", "urgent")
			return mixedRequest(s)
		}
		s.measure(b)
	})
}

// BenchmarkAllEnd times the pass after a job on every GPU has ended in the same second.
func BenchmarkAllEnd(b *testing.B) {
	s := newSite(func(*site) string { return "1:ngpus=1:ncpus=16 walltime=3600" }, nil).submit(*benchJobs).decide()
	starts := 0
	for b.Loop() {
		b.StopTimer()
		s.submit(len(s.runs)).now += hour
		b.StartTimer()
		for len(s.ends.items) > 0 {
			s.Release(s.now, s.ends.pop().id, true)
		}
		starts += len(s.decide().runs)
	}
	b.ReportMetric(float64(starts)/b.Elapsed().Seconds(), "starts/s")
}

// BenchmarkAllEvicted times a sweep that takes the whole cluster from preemptible jobs, until it runs.
func BenchmarkAllEvicted(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		s := newSite(mixedRequest, nil).fill("guest")
		s.submit(8 * *benchHosts)
		b.StartTimer()
		for s.decide(); len(s.preempts) > 0; s.decide() {
			for i := 0; i < 100 && len(s.preempts) > 0; i++ {
				s.endOne()
			}
		}
	}
}

// BenchmarkOracle is the baseline: a submit on a small cluster, decided with and without the shortcuts.
func BenchmarkOracle(b *testing.B) {
	defer func(hosts, jobs int) { *benchHosts, *benchJobs = hosts, jobs }(*benchHosts, *benchJobs)
	*benchHosts, *benchJobs = 100, 1000
	for _, name := range []string{"scheduler", "oracle"} {
		b.Run(name, func(b *testing.B) {
			s := newSite(mixedRequest, nil).fill("main").submit(*benchJobs).decide()
			pass := map[string]func(int64) Plan{"scheduler": s.Pass, "oracle": oracle{s.Scheduler}.Pass}[name]
			for b.Loop() {
				settle(pass, s.submit(1).now)
			}
		})
	}
}

func BenchmarkQueuedJob(b *testing.B) {
	heapBytes := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		s, jobs := newSite(mixedRequest, nil), make([]Job, *benchJobs)
		for i := range jobs {
			jobs[i] = s.nextJob()
		}
		before, began := heapBytes(), time.Now()
		for _, j := range jobs {
			s.Enqueue(s.now, j)
		}
		b.ReportMetric(float64(time.Since(began).Nanoseconds())/float64(len(jobs)), "ns/job")
		b.ReportMetric((heapBytes()-before)/float64(len(jobs)), "B/job")
		runtime.KeepAlive(jobs)
		runtime.KeepAlive(s)
	}
}
