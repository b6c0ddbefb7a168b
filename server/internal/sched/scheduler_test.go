package sched

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

func TestPlacement(t *testing.T) {
	// NVLink joins the pairs 0-2, 1-3, 4-6 and 5-7.
	paired := hostOf("a", 32, 8, "A100")
	for _, pair := range [][2]int{{0, 2}, {1, 3}, {4, 6}, {5, 7}} {
		paired.Links[pair[0]][pair[1]], paired.Links[pair[1]][pair[0]] = vnode.NVLink, vnode.NVLink
	}
	unlike := hostOf("a", 16, 4, "A100")
	unlike.Vnodes[1].GPU = &vnode.GPU{Model: "A100", Mem: 10 * gb}
	unlike.Vnodes[3].GPU = &vnode.GPU{Model: "L4", Mem: 24 * gb}
	faulty := hostOf("a", 16, 4, "A100")
	faulty.Out = []string{"offline", "", "", ""}
	reserved := hostOf("a", 16, 2, "A100")
	reserved.Reserve.CPUs = 3
	gpuHost := func(name string) Host { return hostOf(name, 16, 4, "A100") }
	for _, test := range []struct {
		name  string
		hosts []Host
		jobs  string // what each asks for, and where it starts; nowhere if it waits
	}{
		{"linked pairs stay whole", []Host{paired}, "1:ngpus=1 > a[0]; 1:ngpus=2:ncpus=2 > a[1,3]; 1:ngpus=1 > a[2]; 2:ngpus=1 > a[4]+a[6]"},
		{"the smallest GPU that will do", []Host{unlike}, "1:ngpus=1:gpu_mem=20gb > a[3]; 1:ngpus=1:gpu_model=a100 > a[1]; 1:ngpus=1:gpu_model=L4|T4 >"},
		{"a vnode by name", []Host{gpuHost("a")}, "1:vnode=a[2]:ncpus=3 > a[2]; 1:vnode=a[2]:ncpus=2 >; 1:host=A:ncpus=2 > a[0]"},
		{"a vnode out of service", []Host{faulty}, "1:ngpus=4 >; 1:ngpus=3:ncpus=12 > a[1,2,3]"},
		{"cores beside the GPU, then on its socket", []Host{gpuHost("a")}, "1:ngpus=1:ncpus=6 > a[0,1]; 1:ngpus=1:ncpus=4 > a[2]"},
		{"each GPU's reserve on its own vnode", []Host{reserved}, "1:ncpus=10 > a[0,1]; 1:ncpus=1 >; 1:ngpus=1:ncpus=3 > a[0]; 1:ngpus=1:ncpus=3 > a[1]"},
		{"no GPU is left without a core", []Host{gpuHost("a"), hostOf("b", 32, 4, "A100")}, "1:ngpus=1:ncpus=15 > b[0,1]"},
		{"the fullest host", []Host{gpuHost("a"), gpuHost("b")}, "1:ngpus=3:host=b > b[0,1,2]; 1:ngpus=1 > b[3]"},
		{"hosts in the order of their numbers", []Host{gpuHost("n10"), gpuHost("n9")}, "1:ngpus=1 > n9[0]"},
		{"CPU work on CPU hosts, be they two", []Host{gpuHost("a"), hostOf("b", 4, 0, ""), hostOf("c", 4, 0, "")}, "2:ncpus=4 > b[0]+c[0]; 1:ncpus=4 > a[0]"},
		{"scatter", []Host{gpuHost("a"), gpuHost("b")}, "1:ncpus=1+1:ngpus=1 scatter > b[0]+a[0]; 3:ncpus=1 scatter >"},
		{"vscatter", []Host{gpuHost("a")}, "4:ncpus=1 vscatter > a[0]+a[1]+a[2]+a[3]"},
		{"pack", []Host{gpuHost("a"), gpuHost("b")}, "5:ngpus=1 pack >; 5:ngpus=1 > a[0]+a[1]+a[2]+a[3]+b[0]"},
		{"excl", []Host{gpuHost("a")}, "1:ncpus=1 > a[0]; 1:ncpus=1 excl > a[1]; 1:ncpus=11 > a[0,2,3]; 1:ncpus=1 >"},
		{"exclhost", []Host{gpuHost("a"), gpuHost("b")}, "1:ncpus=1 > a[0]; 1:ncpus=1 exclhost > b[0]; 1:ncpus=16 >"},
		{"memory follows cores", []Host{hostOf("a", 4, 0, "")}, "1:ncpus=3 > a[0]; 1:mem=5gb >; 1:mem=4gb > a[0]"},
		{"amounts that overflow when multiplied", []Host{gpuHost("a")}, "1:ncpus=9223372036854775807 >; 1:ngpus=4611686018427387904 >; 1:mem=8191pb >"},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := schedulerOf(policyOf(Queue{Name: "q"}), test.hosts...)
			for i, step := range strings.Split(test.jobs, ";") {
				request, want, _ := strings.Cut(step, ">")
				j := jobOf(uint64(i+1), dawn, "q", specOf("ann", request))
				s.Enqueue(dawn, j)
				got := ""
				for _, d := range settle(s.Pass, dawn) {
					got = describePlacement(d.Start.Placement)
				}
				if s.Dequeue(dawn, j.ID); got != strings.TrimSpace(want) {
					t.Errorf("%s starts on %q", step, got)
				}
			}
		})
	}
}

func TestRoundGivesTheLeastOnAnyHost(t *testing.T) {
	s := schedulerOf(policyOf(Queue{Name: "q", WholeVnodes: true}), hostOf("a", 128, 8, "A100"), hostOf("h", 96, 4, "H100"))
	for asked, want := range map[string]string{
		"2:ngpus=1":                         "2:ngpus=1:ncpus=16",
		"1:ngpus=2:gpu_model=H100":          "1:ngpus=2:gpu_model=H100:ncpus=48",
		"1:ncpus=17":                        "1:ncpus=24:ngpus=1",
		"1:ngpus=1:mem=65gb:gpu_model=A100": "1:ngpus=2:mem=128gb:gpu_model=A100:ncpus=32",
		"1:ncpus=129":                       "1:ncpus=129",
	} {
		if got := s.Round(Choice{"q", specOf("ann", asked)}).String(); got != want {
			t.Errorf("%s is rounded to %s, want %s", asked, got, want)
		}
	}
}

// world runs jobs to their walltimes, or to the part of it that runs says.
type world struct {
	*Scheduler
	now     int64
	seq     uint64
	ends    map[job.ID]int64
	started map[job.ID]int64
	runs    func(walltime int64) int64
}

func newWorld(p Policy, hosts ...Host) *world {
	return &world{
		Scheduler: schedulerOf(p, hosts...), now: dawn, ends: map[job.ID]int64{}, started: map[job.ID]int64{},
		runs: func(walltime int64) int64 { return walltime },
	}
}

func (w *world) decide() Plan {
	plan := settle(w.Pass, w.now)
	for _, d := range plan {
		if d.Start != nil {
			w.started[d.Start.Job], w.ends[d.Start.Job] = w.now, w.now+w.runs(w.Scheduler.runs[d.Start.Job].Walltime)
		}
	}
	return plan
}

func (w *world) add(queue string, spec *job.Spec) job.ID {
	w.seq++
	w.Enqueue(w.now, jobOf(w.seq, w.now, queue, spec))
	return single(w.seq)
}

func (w *world) advance(seconds int64) {
	for until := w.now + seconds; w.now < until; w.decide() {
		w.now = slices.Min(append(slices.Collect(maps.Values(w.ends)), until))
		for _, id := range slices.SortedFunc(maps.Keys(w.ends), job.ID.Compare) {
			if w.ends[id] == w.now {
				w.Release(w.now, id, true)
				delete(w.ends, id)
			}
		}
	}
}

func seeds(t *testing.T, n int, test func(*testing.T, *rand.Rand)) {
	for seed := range n {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(uint64(seed), 1))) })
	}
}

func randomGPUJob(r *rand.Rand, label string) *job.Spec {
	chunks := pick(r, "1:ngpus=1", "1:ngpus=1:ncpus=8", "1:ngpus=2", "1:ngpus=4", "2:ngpus=4")
	return specOf(pick(r, "ann", "bob", "cat"), fmt.Sprint(chunks, label, " walltime=", 1+r.IntN(2000)))
}

func fourHosts() []Host {
	return []Host{hostOf("a1", 16, 4, "A100"), hostOf("a2", 16, 4, "A100"), hostOf("h1", 16, 4, "H100"), hostOf("h2", 16, 4, "H100")}
}

func TestLowerJobsNeverDelayABooking(t *testing.T) {
	seeds(t, 20, func(t *testing.T, r *rand.Rand) {
		policy := policyOf(Queue{Name: "low"}, Queue{Name: "high", Priority: 1})
		policy.Order = pick(r, "fair", "fifo", "small_first")
		w := newWorld(policy, fourHosts()...)
		w.runs = func(walltime int64) int64 { return 1 + r.Int64N(walltime) }
		for range 20 {
			w.add("low", randomGPUJob(r, ""))
		}
		w.decide()
		wide, promised := w.add("high", specOf("dan", "3:ngpus=4 walltime=100")), int64(never)
		for w.decide(); w.started[wide] == 0; w.advance(10) {
			_, start := w.Reason(w.now, wide)
			if start == 0 || start > promised {
				t.Fatalf("it was booked for %d, and now for %d", promised, start)
			}
			promised = start
			w.add("low", randomGPUJob(r, ""))
		}
		if w.started[wide] > promised {
			t.Errorf("it was booked for %d, and started at %d", promised, w.started[wide])
		}
	})
}

func TestJobsForOneModelChangeNoStartOnAnother(t *testing.T) {
	seeds(t, 20, func(t *testing.T, r *rand.Rand) {
		policy := policyOf(Queue{Name: "q"})
		policy.Order = "fifo"
		alone, together := newWorld(policy, fourHosts()...), newWorld(policy, fourHosts()...)
		for range 60 {
			spec, pause := randomGPUJob(r, ":gpu_model=A100"), r.Int64N(200)
			together.add("q", randomGPUJob(r, ":gpu_model=H100"))
			alone.seq++
			for _, w := range []*world{alone, together} {
				w.add("q", spec)
				w.decide()
				w.advance(pause)
			}
		}
		alone.advance(100 * hour)
		together.advance(100 * hour)
		for id, start := range alone.started {
			if together.started[id] != start {
				t.Errorf("job %s starts at %d, and beside H100 jobs at %d", id, start, together.started[id])
			}
		}
		if len(alone.started) != 60 {
			t.Errorf("%d of 60 jobs started", len(alone.started))
		}
	})
}

func TestAWideJobOutlastsAStreamOfSmallOnes(t *testing.T) {
	for _, order := range []string{"fair", "fifo", "small_first"} {
		t.Run(order, func(t *testing.T) {
			r, policy := rand.New(rand.NewPCG(1, 1)), policyOf(Queue{Name: "q"})
			policy.Order, policy.AgeLimit = order, 2*hour
			w := newWorld(policy, fourHosts()...)
			w.Seed(w.now, "heavy", "", count("ngpus", 16), 1000*hour, w.now)
			var wide job.ID
			for i := 0; w.started[wide] == 0; i++ {
				for len(w.waiting) < 20 {
					w.add("q", specOf(fmt.Sprint("new", w.seq), fmt.Sprint("1:ngpus=1 walltime=", 1+r.IntN(600))))
				}
				if w.advance(10); i == 100 {
					wide = w.add("q", specOf("heavy", "4:ngpus=4 walltime=3600"))
				} else if w.now > dawn+3*hour {
					t.Fatal("it has not started within its age limit and an hour")
				}
			}
		})
	}
}

func TestNoVictimIsSpare(t *testing.T) {
	seeds(t, 50, func(t *testing.T, r *rand.Rand) {
		w := newWorld(policyOf(Queue{Name: "guest", Preemptible: "cancel"}, Queue{Name: "q", Priority: 1}), fourHosts()...)
		for range 30 {
			w.add("guest", randomGPUJob(r, ""))
			w.advance(1)
		}
		urgent := specOf("dan", pick(r, "1:ngpus=1", "1:ngpus=3", "2:ngpus=2:ncpus=9", "3:ngpus=4"))
		w.add("q", urgent)
		plan := w.decide()
		for _, spared := range plan {
			if spared.Preempt == nil {
				continue
			}
			without := schedulerOf(policyOf(Queue{Name: "q"}), fourHosts()...)
			for id, run := range w.Scheduler.runs {
				if id == spared.Preempt.Job || run.LeavesAt == 0 {
					without.Adopt(w.now, jobOf(id.Seq, w.now, "q", run.spec), 0, run.placement, w.now, false)
				}
			}
			if without.WouldStart(w.now, jobOf(99, w.now, "q", urgent)) {
				t.Errorf("job %s could have stayed:\n%s", spared.Preempt.Job, describePlan(plan))
			}
		}
		if w.advance(5); len(w.decide()) > 0 || len(w.pins) == 0 && w.started[single(w.seq)] == 0 {
			t.Errorf("evictions go on, or there were none")
		}
	})
}

func TestAVictimThatWillNotLeaveIsPassedOver(t *testing.T) {
	w := newWorld(policyOf(Queue{Name: "guest", Preemptible: "cancel", Grace: 30}, Queue{Name: "q", Priority: 1}), fourHosts()[:2]...)
	w.add("guest", specOf("ann", "1:ngpus=4 walltime=9000"))
	w.add("guest", specOf("ann", "1:ngpus=4 walltime=9000"))
	w.decide()
	w.add("q", specOf("bob", "1:ngpus=4"))
	first := describePlan(w.decide())
	if w.now = w.nextEdge(); w.now != dawn+30+cleanupTime {
		t.Errorf("it wakes after %d s", w.now-dawn)
	}
	if second := describePlan(w.decide()); first != "cancel 1 for 3" || second != "cancel 2 for 3" {
		t.Errorf("the plans are %q and %q", first, second)
	}
}

func TestUseFollowsShares(t *testing.T) {
	policy := policyOf(Queue{Name: "q"})
	policy.HalfLife, policy.AccountShares, policy.UserShares = 24*hour, map[string]int64{"big": 3, "small": 1}, map[string]int64{"amy": 2}
	w, owner, starts := newWorld(policy, fourHosts()...), map[job.ID]string{}, map[string]float64{}
	for range 6000 {
		for _, who := range [][2]string{{"amy", "big"}, {"ann", "big"}, {"bob", "small"}} {
			spec := specOf(who[0], "1:ngpus=1 walltime=1800")
			spec.Account = who[1]
			owner[w.add("q", spec)] = who[0]
		}
	}
	w.decide()
	w.advance(200 * hour)
	for id := range w.started {
		starts[owner[id]] += 1 / float64(len(w.started))
	}
	for user, want := range map[string]float64{"amy": 0.5, "ann": 0.25, "bob": 0.25} {
		if math.Abs(starts[user]-want) > 0.03 {
			t.Errorf("%s got %.3f of the cluster, want %.2f", user, starts[user], want)
		}
	}
}

func TestDecayIsExponential(t *testing.T) {
	f := fairshare{halfLife: 168 * hour}
	for _, seconds := range []int64{0, 1, 59, hour, 168 * hour, 1000 * hour, int64(selectspec.MaxDuration)} {
		want := math.Exp2(-float64(seconds) / float64(f.halfLife))
		if got := float64(f.remains(seconds)) / (1 << 60); math.Abs(got-want) > 1e-9 {
			t.Errorf("after %d s there remains %g, want %g", seconds, got, want)
		}
	}
}

func TestBlockedNamesOnlyTheJobsInTheWay(t *testing.T) {
	w := newWorld(policyOf(Queue{Name: "q"}), fourHosts()...)
	for _, request := range []string{"2:ngpus=4:gpu_model=A100", "1:ngpus=4:gpu_model=H100", "1:ngpus=3:gpu_model=H100", "1:ngpus=1:gpu_model=H100"} {
		w.add("q", specOf("ann", request+" walltime=100"))
	}
	w.add("q", specOf("ann", "1:ngpus=2:gpu_model=H100"))
	w.decide()
	for seq, want := range map[uint64]bool{1: false, 2: true, 3: true, 4: false} {
		if got := w.Blocked(w.now, single(seq)); got != want {
			t.Errorf("job %d: %v", seq, got)
		}
	}
}

// The work of a pass must not grow with the queue, even when no two jobs are alike and they come in the worst order.
func TestALongQueueCostsFewFits(t *testing.T) {
	w := newWorld(policyOf(Queue{Name: "q"}), hostOf("a", 16, 4, "A100"))
	w.add("q", specOf("ann", "1:ngpus=1:mem=32gb walltime=1000"))
	w.add("q", specOf("ann", "1:ngpus=4 walltime=1000"))
	w.decide()
	for i := range 20_000 {
		w.add("q", specOf("ann", fmt.Sprintf("1:ngpus=1:mem=%dmb walltime=%d", 1000+i, 30_000-i)))
	}
	last, before := w.add("q", specOf("ann", "1:ngpus=1:mem=30gb walltime=1000")), w.fits
	if plan := w.decide(); len(plan) != 1 || w.started[last] == 0 || w.fits-before > 500 {
		t.Errorf("after %d fits the plan is:\n%s", w.fits-before, describePlan(plan))
	}
}

func TestNoBorrowerStartsOnlyToBeEvicted(t *testing.T) {
	h := hostOf("a", 16, 2, "A100")
	h.Reserve.CPUs = 4
	w := newWorld(policyOf(Queue{Name: "scavenge", Priority: 1, Preemptible: "requeue"}, Queue{Name: "q"}), h)
	w.add("scavenge", specOf("ann", "1:ncpus=16"))
	w.add("q", specOf("bob", "1:ngpus=1:ncpus=4"))
	if plan := w.decide(); len(plan) != 1 || w.started[single(2)] == 0 {
		t.Errorf("the plan is:\n%s", describePlan(plan))
	}
}
