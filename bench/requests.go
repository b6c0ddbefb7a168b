package main

import (
	"fmt"
	"log"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
)

// load is a request, or a run of them, whose work grows with one number.
type load struct {
	name  string // with %d for that number
	limit int
	hosts int
	// prepare sets a fresh server up, and returns what is measured.
	prepare func(s *stage, n int) func()
}

// stage is a server with its hosts, and a login host whose users include a manager.
type stage struct{ *site }

const manager = "boss"

// cost is what a load takes from the server.
type cost struct{ cpu, wait, memory float64 }

func measureRequests(l *lab) {
	for _, load := range loads {
		n := l.scaled(load.limit)
		name := fmt.Sprintf(load.name, n)
		if !strings.Contains(name, *loadNamed) {
			continue
		}
		log.Print(" ", name)
		tenth, full := l.costOf(load, max(n/10, 1)), l.costOf(load, n)
		l.report(figure{name + ": CPU", "ms", full.cpu, baseline{"at a tenth", tenth.cpu}, atMost(15).times()})
		l.report(figure{"  longest wait of another user", "ms", full.wait, baseline{"at a tenth", tenth.wait}, atMost(100)})
		l.report(figure{"  growth of peak memory", "MB", full.memory, baseline{"at a tenth", tenth.memory}, atMost(200)})
	}
}

func (l *lab) costOf(load load, n int) (c cost) {
	_, err := inLab(l.ctx, part{name: "request", measure: func(l *lab) {
		k := l.startServer("server")
		s := &stage{&site{kerfd: k, login: k.joinLogin()}}
		k.set("managers = " + manager + "@*, max_array_size = 1000000")
		s.hosts = k.joinFleet(max(load.hosts, 2))
		s.awaitHosts()
		request := load.prepare(s, n)
		k.profiled(fmt.Sprint(n), func() { c = s.measure(request) })
	}}, l.size)
	check(err)
	return c
}

// measure runs a request while another user asks a small question again and again.
func (s *stage) measure(request func()) (c cost) {
	var over atomic.Bool
	forgetPeak(s.pid())
	memory, used := peakBytes(s.pid()), cpuSeconds(s.pid())
	wait := background(func() {
		for !over.Load() {
			c.wait = max(c.wait, timed(func() { must(call(s.login, "other", api.ListObjects, api.ObjectQuery{Object: api.Sched})) }))
			s.sleep(5 * time.Millisecond)
		}
	})
	defer over.Store(true)
	request()
	over.Store(true)
	wait()
	c.cpu = (cpuSeconds(s.pid()) - used) * 1e3
	c.memory = (peakBytes(s.pid()) - memory) / megabyte
	return c
}
