package report

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
)

const hour, day = 3600, 24 * 3600

var epoch = time.Date(2026, 3, 2, 0, 0, 0, 0, time.Local).Unix()

type logs struct {
	*accounting.Log
	Reader
	serial uint64
	must   func(error)
}

func newLogs(t interface{ Fatal(...any) }, root string) *logs {
	l := &logs{must: func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}}
	dir, err := os.MkdirTemp(root, "")
	l.must(err)
	l.Reader = Reader{Dir: dir, Privileged: true, Now: epoch + 400*day}
	l.Log, err = accounting.Open(dir)
	l.must(err)
	return l
}

// run logs a job of 16 cores and 2 GPUs, at half their power.
func (l *logs) run(user string, start, end int64, kinds string) *job.Job {
	j := &job.Job{
		ID: job.ID{Seq: l.serial + 1, Index: job.Single}, Name: "train", Queue: "qgpu", Created: start, Eligible: start, RunCount: 1,
		Spec: &job.Spec{Server: "head", User: user, Group: "lab", Account: "A", Resources: selectspec.Resources{
			{Name: "mem", Value: selectspec.SizeOf(64 << 30).Value()}, {Name: "ncpus", Value: selectspec.Count(16)}, {Name: "ngpus", Value: selectspec.Count(2)},
			{Name: "select", Value: selectspec.Label("1:ncpus=16:ngpus=2:mem=64gb")}, {Name: "walltime", Value: selectspec.Duration(day).Value()},
		}},
		Run: &job.Run{Started: start, ExecHost: "acn01/0*16", ExecVnode: "(acn01[0]:ncpus=8:ngpus=1+acn01[1]:ncpus=8:ngpus=1)",
			Used: job.Usage{Walltime: end - start, GPUs: 2, GPUPercent: 50}},
		End: &job.End{Ran: true},
	}
	for _, kind := range []byte(kinds) {
		l.serial++
		l.Write(accounting.Record{Serial: l.serial, Time: end, Kind: kind, Job: j})
	}
	return j
}

func TestUsage(t *testing.T) {
	l := newLogs(t, t.TempDir())
	l.run("alice", epoch-hour, epoch+hour, "QSR")
	over := l.run("alice", epoch+2*hour, epoch+3*hour, "SE")
	l.run("bob", epoch+day-hour, epoch+9*day, "QSE")
	running := l.run("carol", epoch+day-2*hour, l.Now, "QS")
	l.must(l.Close())
	row := func(user string, jobs int64, hours float64) api.UsageRow {
		return api.UsageRow{User: user, Account: "A", Queue: "qgpu", Jobs: jobs, CoreSeconds: 16 * hours * hour,
			GPUSeconds: 2 * hours * hour, MeasuredGPUSeconds: 2 * hours * hour, WorkedGPUSeconds: hours * hour}
	}
	check := func(want ...api.UsageRow) {
		report, err := l.Usage(api.Period{From: epoch, To: epoch + day}, []*job.Job{running, over}, nil)
		if diff := cmp.Diff(want, report.Rows, cmpopts.EquateApprox(1e-9, 0)); diff != "" || err != nil {
			t.Error(err, diff)
		}
	}
	check(row("alice", 1, 2), row("bob", 0, 1), row("carol", 0, 2))
	l.Privileged, l.User = false, "bob"
	check(row("bob", 0, 1))
	if _, err := l.Trace(api.TraceQuery{Job: "1"}); err == nil {
		t.Error("bob traced alice's job")
	}
}

func TestGPUTimeAddsUpToCapacity(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		const gpus = 8
		l, now, busySeconds := newLogs(t, root), epoch-300, int64(0)
		start, busy := now, 0
		write := func() {
			l.must(l.WriteGPUs(now, []accounting.GPUCount{{Model: "A 100;", State: "busy", Count: busy}, {Model: "A 100;", State: "idle", Cause: "no demand", Count: gpus - busy}}))
		}
		write()
		for i, step := range append([]int64{1}, rapid.SliceOf(rapid.SampledFrom([]int64{0, 1, 17, 60, 2 * day})).Draw(t, "steps")...) {
			if now += step; step < day { // else the server was down
				busySeconds += step * int64(busy)
			}
			busy = (i * 5) % (gpus + 1)
			write()
		}
		l.must(l.Close())
		l.Now = now
		sum := func(from, to int64) (all, busy float64) {
			report, err := l.Idle(api.Period{From: from, To: to})
			l.must(err)
			for _, row := range report.Rows {
				if all += row.GPUSeconds; row.State == "busy" {
					busy += row.GPUSeconds
				}
			}
			return all, busy
		}
		if all, busy := sum(0, 0); math.Abs(all-float64(gpus*(now-start))) > 1e-3 || busy != float64(busySeconds) {
			t.Fatalf("%v GPU-seconds in %d s, %v of them busy and not %d", all, now-start, busy, busySeconds)
		}
		from := rapid.Int64Range(start, now-1).Draw(t, "from")
		to := rapid.Int64Range(from+1, now).Draw(t, "to")
		if all, _ := sum(from, to); math.Abs(all-float64(gpus*(to-from))) > 1e-3 {
			t.Fatalf("%v GPU-seconds in %d s", all, to-from)
		}
	})
}

func TestUsageCountsWhatIsHeldOnce(t *testing.T) {
	l := newLogs(t, t.TempDir())
	write := func(kind byte, j *job.Job, charged bool) {
		l.serial++
		l.Write(accounting.Record{Serial: l.serial, Time: epoch + hour, Kind: kind, Job: j, Charged: charged})
	}
	alone := l.run("alice", epoch, epoch+hour, "")
	alone.Run.Held = job.Amount{CPUs: 128, GPUs: 8, Mem: 1 << 40}
	write(accounting.Ended, alone, false)
	inside, reservation, operators := l.run("bob", epoch, epoch+hour, ""), l.run("bob", epoch, epoch+hour, ""), l.run("olga", epoch, epoch+hour, "")
	inside.Queue, inside.Spec.Holding.Prepaid = "R5", true
	reservation.Queue, reservation.Run.Held, operators.Queue = "R5", job.Amount{CPUs: 64, GPUs: 4, Mem: 1 << 30}, "R6"
	write(accounting.Ended, inside, false)
	write(accounting.Finished, reservation, true)
	write(accounting.Finished, operators, false)
	l.must(l.Close())
	report, err := l.Usage(api.Period{}, nil, nil)
	l.must(err)
	var got []string
	for _, row := range report.Rows {
		got = append(got, fmt.Sprint(row.User, " ", row.Jobs, row.CoreSeconds/hour, row.GPUSeconds/hour, row.WorkedGPUSeconds/hour))
	}
	if want := []string{"alice 1 128 8 1", "bob 1 64 4 0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSeedDecays(t *testing.T) {
	l := newLogs(t, t.TempDir())
	l.run("alice", epoch-100, epoch, "E")
	l.run("bob", epoch+7*day-100, epoch+7*day, "E")
	l.must(l.Close())
	seeded, err := Seed(Seeding{Path: l.Dir, Now: epoch + 7*day, HalfLife: 7 * day, Counted: Coverage{}.Has})
	if err != nil || seeded.Seeded != (api.Seeded{Runs: 2, Users: 2}) || seeded.Uses[0].Seconds != 50 || seeded.Uses[1].Seconds != 100 {
		t.Error(seeded, err)
	}
}

func TestLogsThatHaveGrownSeedOnlyWhatIsNew(t *testing.T) {
	l, covered := newLogs(t, t.TempDir()), Coverage{}
	seed := func(want api.Seeded) {
		t.Helper()
		l.must(l.Flush())
		seeded, err := Seed(Seeding{Path: l.Dir, Now: epoch + 7*day, HalfLife: 7 * day, Counted: covered.Has})
		if err != nil || seeded.Seeded != want {
			t.Errorf("got %+v, %v; want %+v", seeded.Seeded, err, want)
		}
		covered = covered.With(seeded.Covered)
	}
	l.run("alice", epoch, epoch+100, "E")
	l.run("alice", epoch+2*day, epoch+2*day+100, "E")
	seed(api.Seeded{Runs: 2, Users: 1})
	seed(api.Seeded{Known: 2})
	l.run("bob", epoch+day, epoch+day+100, "E")
	l.run("bob", epoch+2*day, epoch+2*day+200, "E")
	seed(api.Seeded{Runs: 2, Users: 1, Known: 2})
}

// BenchmarkAMillionJobs reports on a year's logs, beside only reading them.
func BenchmarkAMillionJobs(b *testing.B) {
	const jobs = 1_000_000
	l := newLogs(b, b.TempDir())
	for i := range int64(jobs) {
		l.run("user"+strconv.FormatInt(i%500, 10), epoch+31*i, epoch+31*i+hour, "QSE")
	}
	l.must(l.Close())
	b.Run("report", func(b *testing.B) {
		for b.Loop() {
			if report, err := l.Usage(api.Period{}, nil, nil); err != nil || len(report.Rows) != 500 || report.Rows[0].Jobs != jobs/500 {
				b.Fatal(err, len(report.Rows))
			}
		}
	})
	b.Run("count-lines", func(b *testing.B) {
		for b.Loop() {
			paths, _ := filepath.Glob(filepath.Join(l.Dir, "*"))
			lines := 0
			for _, path := range paths {
				text, err := os.ReadFile(path)
				l.must(err)
				lines += bytes.Count(text, []byte("\n"))
			}
			if lines != 3*jobs {
				b.Fatal(lines)
			}
		}
	})
}
