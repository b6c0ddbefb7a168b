package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/internal/uplink"
	"github.com/kerf-hpc/kerf/mom"
	"github.com/kerf-hpc/kerf/vnode"
)

// realServer is a "kerf server" for Go tests that play the hosts themselves.
type realServer struct {
	tb    testing.TB
	dir   string
	token pki.Token
}

func startRealServer(tb testing.TB) *realServer {
	s := &realServer{tb: tb, dir: filepath.Join(publicDir(tb), "server")}
	s.kerf("server", "--detach", "--listen", freeAddress())
	tb.Cleanup(func() { s.kerf("down") })
	var err error
	s.token, err = pki.ParseToken(s.kerf("token", "mom"))
	check(tb, err)
	return s
}

func (s *realServer) kerf(args ...string) string {
	out, err := exec.Command(filepath.Join(binDir(s.tb), "kerf"), append(args, "--dir", s.dir)...).CombinedOutput()
	if err != nil {
		s.tb.Fatalf("kerf %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func (s *realServer) pid() int {
	text, err := os.ReadFile(filepath.Join(s.dir, "kerf.pid"))
	check(s.tb, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	check(s.tb, err)
	return pid
}

func (s *realServer) counts() clusterapi.Counts {
	conn, err := client.DialDir(s.dir)
	check(s.tb, err)
	defer conn.Close()
	overview, err := client.Call(conn, clusterapi.Status, api.None{})
	check(s.tb, err)
	return overview.Pulse.Counts
}

// enrol gives a new host a folder and a certificate.
func (s *realServer) enrol(ctx context.Context, name string) (dir string, identity *uplink.Identity, err error) {
	dir = filepath.Join(filepath.Dir(s.dir), name)
	if err = daemon.Prepare(dir); err == nil {
		identity, err = uplink.Open(dir, name)
	}
	if err == nil {
		err = identity.Join(ctx, &s.token)
	}
	return dir, identity, err
}

// awaitHost returns once the leader has had a report from a host.
func awaitHost(ctx context.Context, link *uplink.Link, name string) error {
	return clusterapi.Persist(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		_, err := clusterapi.Ask(ctx, link.Conn, name, clusterapi.Ping, clusterapi.PulseQuery{AwaitHost: true})
		return err
	})
}

func TestAnExpiredCertificateRenewsItself(t *testing.T) {
	t.Parallel()
	s := startRealServer(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, identity, err := s.enrol(ctx, "cn1")
	check(t, err)

	// The host was off for a year. It knows the CA by its hash alone, so any stale certificate will do.
	stale, err := pki.NewAuthority(time.Now())
	check(t, err)
	self, err := pki.Own("cn1", identity.Papers().Key)
	check(t, err)
	expired, err := stale.Issue(self, false, time.Now().AddDate(-1, 0, 0))
	check(t, err)
	check(t, identity.Update(func(p *uplink.Papers) { p.Certificate = expired }))

	link, err := uplink.Dial(identity, nil, slog.New(slog.DiscardHandler), new(slog.LevelVar))
	check(t, err)
	defer link.Conn.Close()
	go link.Keep(ctx) //nolint:errcheck // the roster fails if this does
	check(t, clusterapi.Persist(ctx, func() error {
		_, err := link.Roster(ctx)
		return err
	}))
	if identity.Due(time.Now().Add(pki.Lifetime/3)) || !identity.Due(time.Now().Add(2*pki.Lifetime/3)) {
		t.Errorf("the new certificate lasts until %v", identity.Certificate().Leaf.NotAfter)
	}
}

// BenchmarkManyHosts connects real MOMs of 8 emulated GPUs to one server, each with its own key and TLS connection.
// It reports the server's peak memory, the time to change the CA, and the time from killing it until every host takes jobs again.
func BenchmarkManyHosts(b *testing.B) {
	for _, count := range []int{1, 2000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) { benchmarkHosts(b, count) })
	}
}

func benchmarkHosts(b *testing.B, count int) {
	s, quiet := startRealServer(b), slog.New(slog.DiscardHandler)
	ctx, cancel := context.WithTimeout(b.Context(), 10*time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	links := make([]*uplink.Link, count)
	forEach := func(do func(i int, name string) error) {
		var all errgroup.Group
		all.SetLimit(64)
		for i := range count {
			all.Go(func() error { return do(i, fmt.Sprint("cn", i)) })
		}
		check(b, all.Wait())
	}
	began := time.Now()
	forEach(func(i int, name string) error {
		dir, identity, err := s.enrol(ctx, name)
		if err != nil {
			return err
		}
		hardware, err := vnode.Emulate(name, vnode.Shape{CPUs: 128, Sockets: 2, Mem: 1 << 40, GPUs: 8, GPUModel: "A100"})
		if err != nil {
			return err
		}
		if links[i], err = uplink.Dial(identity, nil, quiet, new(slog.LevelVar)); err != nil {
			return err
		}
		b.Cleanup(links[i].Conn.Close)
		host, err := mom.New(mom.Options{Dir: dir, Name: name, Emulated: &hardware, Conn: links[i].Conn, Log: quiet})
		if err != nil {
			return err
		}
		running.Go(func() { _ = host.Run(ctx) })
		running.Go(func() { _ = links[i].Keep(ctx) })
		return awaitHost(ctx, links[i], name)
	})
	joined := time.Since(began)

	time.Sleep(4 * momapi.Heartbeat) // long enough for a silent host to be marked down
	var reconnects uint64
	for _, link := range links {
		reconnects += link.Conn.Stats().Reconnects
	}
	if counts := s.counts(); counts.Hosts != count || counts.HostsDown > 0 {
		b.Fatalf("of %d hosts: %+v", count, counts)
	}
	peak := peakMemory(b, s.pid())
	began = time.Now()
	s.kerf("ca", "change", "--wait", "5m")
	changed := time.Since(began)
	for b.Loop() {
		check(b, syscall.Kill(s.pid(), syscall.SIGKILL))
		s.kerf("server", "--detach")
		forEach(func(i int, name string) error { return awaitHost(ctx, links[i], name) })
		peak = max(peak, peakMemory(b, s.pid()))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s-to-return")
	b.ReportMetric(joined.Seconds(), "s-to-join")
	b.ReportMetric(changed.Seconds(), "s-to-change-CA")
	b.ReportMetric(float64(reconnects), "reconnects-while-idle")
	b.ReportMetric(float64(peak)/1e6, "peak-MB")
}

func peakMemory(tb testing.TB, pid int) uint64 {
	process, err := procfs.NewProc(pid)
	check(tb, err)
	status, err := process.NewStatus()
	check(tb, err)
	return status.VmHWM
}
