package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/unixsock"
	"github.com/kerf-hpc/kerf/internal/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a gateway whose leader is a function.
type rig struct {
	*Gateway
	stop func()
}

// newRig answers each request with what lead returns, and not at all if that is nil.
func newRig(tb testing.TB, backup Source, lead func(api.Forwarded) []byte) rig {
	ns := must(server.NewServer(&server.Options{DontListen: true, NoSigs: true}))
	ns.Start()
	tb.Cleanup(ns.Shutdown)
	conn := must(nats.Connect("", nats.InProcessServer(ns)))
	tb.Cleanup(conn.Close)
	must(conn.Subscribe(bus.Ask.For("login"), func(msg *nats.Msg) {
		var ask api.Forwarded
		must(0, wire.Decode(msg.Data, &ask))
		if reply := lead(ask); reply != nil {
			_ = msg.Respond(reply)
		}
	}))
	g := must(Listen(Options{Dir: tb.TempDir(), Host: "login", Conn: conn, Log: slog.New(slog.DiscardHandler), Backup: backup}))
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { must(0, g.Serve(ctx)) })
	r := rig{g, func() { cancel(); serving.Wait() }}
	tb.Cleanup(r.stop)
	return r
}

func (r rig) dial(tb testing.TB) *client.Conn {
	conn := must(client.DialDir(r.Dir))
	tb.Cleanup(func() { conn.Close() })
	return conn
}

const whoAmI api.Op[api.None, api.Caller] = "who"

func echoCaller(ask api.Forwarded) []byte { return api.Answer(ask.Caller, nil) }

func TestTheKernelNamesTheCaller(t *testing.T) {
	caller := must(client.Call(newRig(t, nil, echoCaller).dial(t), whoAmI, api.None{}))
	if int(caller.UID) != os.Geteuid() || caller.User == "" || len(caller.Groups) == 0 {
		t.Errorf("the caller is %+v", caller)
	}
}

func TestALostRequestIsGivenUpAndNotResent(t *testing.T) {
	for name, loss := range map[string]func(*nats.Conn){
		"a new leader":    func(conn *nats.Conn) { _ = conn.Publish(bus.Leader, nil) },
		"a silent leader": func(*nats.Conn) {},
	} {
		t.Run(name, func(t *testing.T) {
			keys := make(chan string, 10)
			r := newRig(t, nil, func(ask api.Forwarded) []byte {
				if keys <- ask.Request.Key; ask.Request.Op == "lose" {
					return nil
				}
				return echoCaller(ask)
			})
			conn := r.dial(t)
			conn.Patience = 0
			failure := make(chan error)
			go func() {
				_, err := client.Call(conn, api.Op[int, int]("lose"), 0)
				failure <- err
			}()
			<-keys
			loss(r.Conn)
			if err := <-failure; !client.IsOutage(err) || len(keys) > 0 {
				t.Errorf("got %v, after %d more sends; want an outage, and none", err, len(keys))
			}
		})
	}
}

func TestTether(t *testing.T) {
	heard := make(chan api.Tethered, 10)
	r := newRig(t, nil, func(ask api.Forwarded) []byte {
		var tethered api.Tethered
		must(0, wire.Decode(ask.Request.Body, &tethered))
		heard <- tethered
		return api.Answer(api.None{}, nil)
	})
	leaves, stays := r.dial(t), r.dial(t)
	must(client.Call(leaves, api.Tether, api.Tethered{Job: "1"}))
	must(client.Call(stays, api.Tether, api.Tethered{Job: "2"}))
	leaves.Close()
	for _, want := range []api.Tethered{{Job: "1"}, {Job: "2"}, {Job: "1", Dropped: true}} {
		if got := <-heard; got != want {
			t.Fatalf("heard %+v, want %+v", got, want)
		}
	}
	if r.stop(); r.Conn.Flush() != nil || len(heard) > 0 {
		t.Error("a daemon that stops drops its tethers")
	}
}

func TestOneUsersListingsHoldUpNothingElse(t *testing.T) {
	var all users
	greedy, other := all.quota(1), all.quota(2)
	for range listingsAtOnce {
		must(greedy.admit(t.Context(), string(api.ListJobs)))
	}
	if greedy.listings.slots.TryAcquire(1) {
		t.Error("a further listing would not wait")
	}
	must(other.admit(t.Context(), string(api.ListJobs)))
	must(greedy.admit(t.Context(), string(api.Control)))

	other.listings.rate.SetLimit(0.001)
	for other.listings.rate.Allow() {
	}
	if _, err := other.admit(t.Context(), string(api.ListJobs)); !errors.Is(err, errRate) {
		t.Errorf("far past the rate: got %v", err)
	}
}

func TestBackup(t *testing.T) {
	want := bytes.Repeat([]byte("journal"), pieceSize)
	for _, failure := range []error{nil, errors.New("the disk is on fire")} {
		r := newRig(t, func(_ context.Context, w io.Writer) error {
			_, err := w.Write(want)
			return errors.Join(err, failure)
		}, echoCaller)
		var got bytes.Buffer
		err := FetchBackup(r.Dir, &got)
		if failure == nil && (err != nil || !bytes.Equal(got.Bytes(), want)) || failure != nil && err == nil {
			t.Errorf("with %v: got %d of %d bytes and %v", failure, got.Len(), len(want), err)
		}
	}
}

// exchange sends bytes, and returns the replies that come before the gateway hangs up.
func (r rig) exchange(input []byte) (replies []api.Reply) {
	var link *net.UnixConn
	must(0, unixsock.Reach(client.Socket(r.Dir), func(socket string) (err error) {
		link, err = net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: socket})
		return err
	}))
	defer link.Close()
	go func() {
		_, _ = link.Write(input)
		_ = link.CloseWrite()
	}()
	for {
		frame, err := wire.ReadFrame(link)
		if err != nil {
			return replies
		}
		var reply api.Reply
		must(0, wire.Decode(frame, &reply))
		replies = append(replies, reply)
	}
}

func TestAnOversizedRequestIsRefusedUnread(t *testing.T) {
	replies := newRig(t, nil, echoCaller).exchange([]byte{0xff, 0xff, 0xff, 0xff})
	if len(replies) != 1 || !strings.Contains(replies[0].Error.Text, "limit of 24 MiB") {
		t.Errorf("got %+v", replies)
	}
}

// FuzzSocket sends anything. The leader must see no other caller, and the gateway must go on serving.
func FuzzSocket(f *testing.F) {
	frame := func(value any) []byte {
		var buffer bytes.Buffer
		must(0, wire.WriteFrame(&buffer, wire.Encode(value)))
		return buffer.Bytes()
	}
	for _, op := range []string{"who", string(api.Tether), string(clusterapi.Status), string(clusterapi.Backup), string(clusterapi.Profile)} {
		f.Add(frame(api.Request{Version: 1, Op: op, Key: "k", Body: wire.Encode(api.Tethered{Job: "1"})}))
	}
	f.Add(frame(api.Forwarded{Caller: api.Caller{User: "mallory", UID: 4242}, Request: api.Request{Op: "who"}}))
	f.Add([]byte{0, 0, 0, 0, 0, 0, 0, 9, 1})
	f.Add([]byte{0, 0, 0, 9, 0x9b, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff})
	r := newRig(f, nil, func(ask api.Forwarded) []byte {
		if int(ask.Caller.UID) != os.Geteuid() {
			panic("the caller was forged")
		}
		return echoCaller(ask)
	})
	r.users.quota(uint32(os.Geteuid())).listings.rate.SetLimit(1e9)
	witness := r.dial(f)
	f.Fuzz(func(t *testing.T, input []byte) {
		r.exchange(input)
		if _, err := client.Call(witness, whoAmI, api.None{}); err != nil {
			t.Fatal(err)
		}
	})
}
