package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/kerf-hpc/kerf/internal/account"
	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/momapi"
)

const (
	rareUser = "rare"
	rareJobs = 100
	samples  = 51
)

// site is one server with many hosts. One job takes them all, a long queue forms behind it, and then that queue runs.
type site struct {
	*kerfd
	login  login
	hosts  *fleet
	other  shell // of a user who is no manager
	script string
	wide   string // the id of the job on all hosts
	jobs   int
}

func measureQueue(l *lab) {
	k := l.startServer("server")
	s := &site{kerfd: k, login: k.joinLogin(), other: k.users, script: l.file("train.sh", sweepScript), jobs: l.scaled(*queued)}
	if l.user.UID == 0 {
		s.other = k.as(must(account.Lookup("nobody")))
	}
	s.connectHosts()
	k.profiled("wide", s.runWideJob)
	shortHistory := s.runRareJobs()

	memory, submit, status := ownBytes(k.pid()), s.timeSubmit(), s.timeStatus()
	var rate float64
	used := cpuSeconds(k.pid())
	k.profiled("submit", func() { rate = s.login.sweep(s.jobs) })
	l.report(figure{name: fmt.Sprintf("submitting %d separate jobs", s.jobs), unit: "1/s", value: rate})
	l.report(figure{name: "the server's CPU time for each", unit: "µs", value: (cpuSeconds(k.pid()) - used) / float64(s.jobs) * 1e6})
	l.report(figure{name: "memory for each", unit: "bytes", value: (ownBytes(k.pid()) - memory) / float64(s.jobs), target: atMost(1000)})
	k.profile("heap", "queued")
	l.report(figure{"qsub behind them", "ms", s.timeSubmit(), baseline{"without them", submit}, atMost(2).times()})
	l.report(figure{"qstat ID among them", "ms", s.timeStatus(), baseline{"without them", status}, atMost(2).times()})
	k.profiled("list", s.listAll)
	s.restart()
	s.snapshot()
	k.profiled("run", s.runAll)
	s.readHistory(shortHistory, memory)
}

func (s *site) awaitHosts() {
	s.await("every host", 20*time.Millisecond, func() bool {
		counts := s.login.counts()
		return counts.Hosts == len(s.hosts.moms) && counts.HostsDown == 0
	})
}

func (s *site) connectHosts() {
	before, count := ownBytes(s.pid()), s.scaled(2000)
	took := timed(func() {
		s.hosts = s.joinFleet(count)
		s.awaitHosts()
	})
	s.report(figure{name: fmt.Sprintf("%d hosts of 8 GPUs join", count), unit: "s", value: took / 1e3})
	s.sleep(2 * time.Second) // NATS pings each new connection once
	var used float64
	s.profiled("idle", func() {
		used = cpuSeconds(s.pid())
		s.sleep(momapi.Heartbeat)
		used = cpuSeconds(s.pid()) - used
	})
	s.report(figure{name: "the idle server's share of a core", unit: "%", value: 100 * used / momapi.Heartbeat.Seconds(), target: atMost(5)})
	s.report(figure{name: "its memory for each host", unit: "kB", value: (ownBytes(s.pid()) - before) / 1e3 / float64(count)})
	s.profile("heap", "hosts")
}

func (s *site) takeAllHosts() {
	before := s.hosts.begun.Load()
	s.wide = s.other.run("qsub", "-l", fmt.Sprintf("select=%d:ncpus=128:ngpus=8,walltime=24:00:00", len(s.hosts.moms)), s.script)
	s.await("the job on all hosts", time.Millisecond, func() bool { return s.hosts.begun.Load()-before >= int64(len(s.hosts.moms)) })
}

func (s *site) runWideJob() {
	s.report(figure{name: "one job runs on all of them after", unit: "ms", value: timed(s.takeAllHosts), target: atMost(2000)})
}

// release ends the job on all hosts, and returns once whatever waited for it has run.
func (s *site) release() {
	s.hosts.brief.Store(true)
	defer s.hosts.brief.Store(false)
	all := s.hosts.begun.Load() + int64(s.login.counts().Queued)
	s.other.run("qdel", s.wide)
	s.await("the queue to start", 10*time.Millisecond, func() bool { return s.hosts.begun.Load() >= all })
	s.await("the queue to end", 20*time.Millisecond, func() bool { return s.login.counts().Unfinished == 0 })
}

// historyTimes are the milliseconds of qstat -x for one job, and for one user's few.
type historyTimes struct {
	id        string
	job, user float64
}

func (s *site) runRareJobs() historyTimes {
	var id string
	for i := range rareJobs {
		id = must(call(s.login, rareUser, api.Submit, sweepJob(rareUser, i))).ID
	}
	s.release()
	s.takeAllHosts()
	return s.timeHistory(id)
}

func (s *site) timeHistory(id string) historyTimes {
	return historyTimes{
		id:  id,
		job: typical(samples, func() { s.admin.run("qstat", "-x", id) }),
		user: typical(samples, func() {
			listed := strings.Count(s.admin.run("qstat", "-x", "-u", rareUser), " "+rareUser+" ")
			expect(listed == rareJobs, "qstat -x -u lists %d of %d jobs", listed, rareJobs)
		}),
	}
}

func (s *site) submit() string {
	return s.other.run("qsub", "-l", "select=1:ncpus=16:ngpus=1", s.script)
}

func (s *site) timeSubmit() float64 { return typical(samples, func() { s.submit() }) }

func (s *site) timeStatus() float64 {
	id := s.submit()
	return typical(samples, func() { s.other.run("qstat", id) })
}

// reader takes in a listing without keeping it.
type reader struct {
	first time.Time
	tail  []byte
	jobs  int
}

func (r *reader) Write(data []byte) (int, error) {
	const key = `"Job_Name":`
	if r.first.IsZero() {
		r.first = time.Now()
	}
	text := append(r.tail, data...)
	r.jobs += bytes.Count(text, []byte(key))
	r.tail = append(text[:0], text[max(len(text)-len(key)+1, 0):]...)
	return len(data), nil
}

func (s *site) listAll() {
	alone := s.timeSubmit()
	var (
		out       reader
		over      atomic.Bool
		meanwhile []float64
		peak      float64
	)
	qstat := s.admin.command("qstat", "-f", "-F", "json")
	qstat.Stdout = &out
	began := time.Now()
	check(qstat.Start())
	wait := background(func() {
		defer over.Store(true)
		check(qstat.Wait())
	})
	for more := true; more; more = !over.Load() {
		peak = max(peak, peakBytes(qstat.Process.Pid))
		meanwhile = append(meanwhile, timed(func() { s.submit() }))
		s.sleep(10 * time.Millisecond)
	}
	wait()
	expect(out.jobs >= s.jobs, "qstat lists %d of %d jobs", out.jobs, s.jobs)
	s.report(figure{name: "qstat -f -F json of them: first line", unit: "ms", value: millis(out.first.Sub(began)), target: atMost(100)})
	s.report(figure{name: "its last line", unit: "s", value: time.Since(began).Seconds()})
	s.report(figure{name: "its memory", unit: "MB", value: peak / megabyte, target: atMost(50)})
	s.report(figure{"another user's qsub meanwhile", "ms", median(meanwhile), baseline{"before", alone}, atMost(2).times()})
}

func (s *site) restart() {
	queued, pid := s.login.counts().Unfinished, s.pid()
	check(syscall.Kill(pid, syscall.SIGKILL))
	s.await("the server's end", time.Millisecond, func() bool { return !alive(pid) })
	began := time.Now()
	s.admin.run("kerf", "server", "--detach")
	s.other.run("qstat", s.wide)
	s.report(figure{name: "after kill -9 it answers in", unit: "s", value: time.Since(began).Seconds(), target: atMost(10)})
	s.report(figure{name: "its CPU time until then", unit: "s", value: cpuSeconds(s.pid())})
	s.await("the login host", 20*time.Millisecond, s.login.conn.IsConnected)
	s.await("the hosts to return", 20*time.Millisecond, func() bool { return s.hosts.introducedSince(began) })
	s.awaitHosts()
	s.report(figure{name: "every host is back after", unit: "s", value: time.Since(began).Seconds()})
	s.sleep(time.Second)
	counts := s.login.counts()
	expect(counts.Unfinished == queued && counts.Running == 1, "%d jobs before the restart, and after it %+v", queued, counts)
}

// snapshot makes the journal grow, by holding and releasing one large job, until the server has written a whole new snapshot.
func (s *site) snapshot() {
	files := func() []string { return must(filepath.Glob(filepath.Join(s.home, "state", "snapshots", "*"))) }
	writing := func(files []string) bool {
		return slices.ContainsFunc(files, func(name string) bool { return strings.HasSuffix(name, ".part") })
	}
	ballast := api.Submission{Command: []string{strings.Repeat("x", 100<<10)}, Settings: []attr.Setting{{Name: "Hold_Types", Value: "u"}}}
	ids := []string{must(call(s.login, "ballast", api.Submit, ballast)).ID}
	order := func(action api.Action) {
		refusals := must(call(s.login, "ballast", api.Control, api.Order{Action: action, Jobs: ids, Text: "u"})).Errors
		expect(len(refusals) == 0, "%s of a job: %v", action, refusals)
	}
	s.await("the last snapshot", 10*time.Millisecond, func() bool { return !writing(files()) })
	before, longest := files(), 0.0
	s.await("a snapshot", 0, func() bool {
		longest = max(longest, timed(func() { order(api.Release) }), timed(func() { order(api.Hold) }))
		now := files()
		return !writing(now) && !slices.Equal(now, before)
	})
	order(api.Delete)
	s.report(figure{name: "the longest request around a snapshot", unit: "ms", value: longest, target: atMost(100)})
}

func (s *site) runAll() {
	queued, begun, used := s.login.counts().Queued, s.hosts.begun.Load(), cpuSeconds(s.pid())
	took := timed(s.release)
	ran := int(s.hosts.begun.Load() - begun)
	expect(ran == queued, "%d jobs were queued, and %d ran", queued, ran)
	s.report(figure{name: "the queue is started and ended at", unit: "1/s", value: float64(ran) / took * 1e3, target: atLeast(5000)})
	s.report(figure{name: "the server's CPU time for each job", unit: "µs", value: (cpuSeconds(s.pid()) - used) / float64(ran) * 1e6})
}

func (s *site) readHistory(short historyTimes, memory float64) {
	long := s.timeHistory(short.id)
	s.sleep(3 * time.Second) // a server returns spare memory once it is quiet
	s.report(figure{"qstat -x ID with all of them in history", "ms", long.job, baseline{"with 100", short.job}, atMost(2).times()})
	s.report(figure{"qstat -x -u USER, who has 100", "ms", long.user, baseline{"with 100", short.user}, atMost(2).times()})
	s.report(figure{name: "disk for each, with journal and accounting", unit: "bytes", value: diskBytes(s.home) / float64(s.jobs)})
	s.report(figure{name: "the server's memory then", unit: "MB", value: ownBytes(s.pid()) / megabyte, beside: baseline{"before the jobs", memory / megabyte}})
	s.profile("heap", "finished")
}

func diskBytes(dir string) (total float64) {
	check(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Lstat(path); err == nil { // the server removes files meanwhile
			total += float64(info.Sys().(*syscall.Stat_t).Blocks * 512)
		}
		return nil
	}))
	return total
}
