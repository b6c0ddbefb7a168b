package journal

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/server/internal/broker"
)

// list is a Machine whose state is every record so far.
type list struct {
	mu      sync.Mutex
	records []string
	log     Log // while it leads
	failed  chan error
}

func (l *list) Restore(snapshot io.Reader) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.records = nil; snapshot == nil {
		return nil
	}
	return json.NewDecoder(snapshot).Decode(&l.records)
}

func (l *list) Apply(record []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records = append(l.records, string(record))
	return nil
}

func (l *list) Snapshot() func(io.Writer) error {
	records := slices.Clone(l.records)
	return func(w io.Writer) error { return json.NewEncoder(w).Encode(records) }
}

func (l *list) Lead(ctx context.Context, _ uint64, log Log) (err error) {
	failed := make(chan error, 1)
	l.mu.Lock()
	l.log, l.failed = log, failed
	l.mu.Unlock()
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log = nil
	return err
}

func (l *list) Export(io.Writer) error { return nil }
func (l *list) Import(io.Reader) error { return nil }

func (l *list) add(record string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.log == nil {
		return errors.New("not leading")
	}
	if err := l.log.Append([]byte(record)); err != nil {
		l.log = nil
		l.failed <- err
		return err
	}
	l.records = append(l.records, record)
	l.log.Settled()
	return nil
}

func (l *list) leads() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.log != nil
}

func (l *list) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.records)
}

// node is a running journal.
type node struct {
	*Journal
	*list
	stop   func()
	exited chan error
}

func start(t *testing.T, dir string, network *broker.Network, join broker.Cluster) *node {
	t.Helper()
	return startWith(t, dir, network, join, func(l *list) Machine { return l })
}

// startWith lets a test put a machine of its own around the list.
func startWith(t *testing.T, dir string, network *broker.Network, join broker.Cluster, wrap func(*list) Machine) *node {
	t.Helper()
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	journal, err := Open(Options{Dir: dir, Broker: broker.New(network, log), Log: log, Join: join, SnapshotBytes: 10 * recordSize})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	n := &node{Journal: journal, list: &list{}, exited: make(chan error, 1)}
	var running sync.WaitGroup
	running.Go(func() { n.exited <- journal.Run(ctx, wrap(n.list)) })
	n.stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		journal.Close()
	})
	t.Cleanup(n.stop)
	return n
}

// alone starts a journal with no network, and waits for it to lead.
func alone(t *testing.T, dir string) *node {
	t.Helper()
	n := start(t, dir, nil, broker.Cluster{})
	eventually(t, "the journal to lead", func() bool { return n.leads() || len(n.exited) > 0 })
	if !n.leads() {
		t.Fatal(<-n.exited)
	}
	return n
}

const recordSize = 1000

func numbered(count int) (records []string) {
	for i := range count {
		records = append(records, fmt.Sprintf("record %04d ", i)+strings.Repeat("x", recordSize))
	}
	return records
}

func (n *node) addAll(t *testing.T, records []string) {
	t.Helper()
	for _, record := range records {
		if err := n.add(record); err != nil {
			t.Fatal(err)
		}
		n.snapshots.wait()
	}
}

func (n *node) mustHold(t *testing.T, want []string) {
	t.Helper()
	if got := n.all(); !slices.Equal(got, want) {
		t.Fatalf("the machine holds %d records, want %d", len(got), len(want))
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatal("waited a minute for", what)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func rewrite(path string, change func([]byte) []byte) {
	must(0, os.WriteFile(path, change(must(os.ReadFile(path))), 0o600))
}

type credentials struct{ chain *tls.Certificate }

func (c credentials) Authority() string             { return pki.Hash(c.chain.Certificate[1]) }
func (c credentials) Certificate() *tls.Certificate { return c.chain }

// newNetwork gives a server a certificate, and two free ports on loopback.
func newNetwork(authority pki.Authority) *broker.Network {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 10000+2*rand.N(5000))
		if free(address) && free(broker.PeerAddress(address)) {
			key := pki.NewKey()
			certificate := must(authority.Issue(must(pki.Own(address, key)), true, time.Now()))
			return &broker.Network{Listen: address, Advertise: address, Own: credentials{must(pki.Chain(key, certificate, authority.Certificate))}}
		}
	}
}

func free(address string) bool {
	listener, err := net.Listen("tcp", address)
	return err == nil && listener.Close() == nil
}
