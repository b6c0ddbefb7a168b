package mom

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
)

// sites are a host with everything on, and the same without cgroups and namespaces.
func sites(b *testing.B, measure func(*site)) {
	needRoot(b)
	b.Run("confined", func(b *testing.B) { measure(machine(b, "count=8")) })
	b.Run("emulated", func(b *testing.B) { measure(emulated(b)) })
	b.Run("unconfined", func(b *testing.B) {
		full := abilities
		b.Cleanup(func() { abilities = full })
		abilities = func() powers { return powers{} }
		measure(emulated(b))
	})
}

func cpuTime(who int) time.Duration {
	var used syscall.Rusage
	must(0, syscall.Getrusage(who, &used))
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// reportCPU gives figures that hold on a busy machine too.
func reportCPU(b *testing.B) (done func()) {
	self, children := cpuTime(syscall.RUSAGE_SELF), cpuTime(syscall.RUSAGE_CHILDREN)
	return func() {
		b.ReportMetric((cpuTime(syscall.RUSAGE_SELF)-self).Seconds()*1000/float64(b.N), "MOM-cpu-ms")
		b.ReportMetric((cpuTime(syscall.RUSAGE_CHILDREN)-children).Seconds()*1000/float64(b.N), "job-cpu-ms")
	}
}

// BenchmarkStart is the time from a Start to the report that the login shell has been started.
func BenchmarkStart(b *testing.B) {
	sites(b, func(s *site) {
		b := s.t.(*testing.B)
		var total time.Duration
		for b.Loop() {
			began := time.Now()
			o := s.job("").start()
			o.running()
			total += time.Since(began)
			o.ends(0, "")
			s.send(momapi.Command{Forget: []job.RunID{o.id}})
		}
		b.ReportMetric(total.Seconds()*1000/float64(b.N), "ms/start")
	})
}

// BenchmarkShortJobs keeps 8 empty scripts running. The floor is their login shell alone.
func BenchmarkShortJobs(b *testing.B) {
	b.Run("floor", func(b *testing.B) {
		defer reportCPU(b)()
		b.RunParallel(func(each *testing.PB) {
			for each.Next() {
				must(0, exec.Command("/bin/sh", "-lc", "exec /bin/sh /dev/null").Run())
			}
		})
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
	})
	sites(b, func(s *site) {
		b := s.t.(*testing.B)
		defer reportCPU(b)()
		var running []*order
		for b.Loop() {
			if running = append(running, s.job("").start()); len(running) == 8 {
				running[0].ends(0, "")
				s.send(momapi.Command{Forget: []job.RunID{running[0].id}})
				running = running[1:]
			}
		}
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
	})
}

// BenchmarkAtRest watches a MOM with 8 GPU jobs for 30 s. The share of a core includes the test's NATS server.
func BenchmarkAtRest(b *testing.B) {
	s := machine(b, "count=8")
	var shepherd string
	for v := range 8 {
		shepherd = strings.Fields(s.job("echo $PPID up; sleep 3600").onGPUs(v).start().says("up").output())[0]
	}
	before := cpuTime(syscall.RUSAGE_SELF)
	for b.Loop() {
		time.Sleep(30 * time.Second)
	}
	b.ReportMetric(100*(cpuTime(syscall.RUSAGE_SELF)-before).Seconds()/b.Elapsed().Seconds(), "%core")
	var kilobytes float64
	_, own, _ := strings.Cut(string(must(os.ReadFile("/proc/"+shepherd+"/status"))), "RssAnon:")
	must(fmt.Sscan(own, &kilobytes))
	b.ReportMetric(kilobytes/1024, "MB/shepherd")
}
