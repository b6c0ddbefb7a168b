package journal

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/broker"
)

// trio is three servers that share a journal.
type trio struct {
	*testing.T
	nodes    []*node
	networks []*broker.Network
}

func newTrio(t *testing.T) *trio {
	c, authority := &trio{T: t}, must(pki.NewAuthority(time.Now()))
	var servers []string
	for seat := range 3 {
		c.networks = append(c.networks, newNetwork(authority))
		servers = append(servers, c.networks[seat].Listen)
	}
	c.nodes = []*node{start(t, t.TempDir(), c.networks[0], broker.Cluster{})}
	c.nodes[0].SetCluster(broker.Cluster{Servers: servers})
	for seat := 1; seat < 3; seat++ {
		c.nodes = append(c.nodes, start(t, t.TempDir(), c.networks[seat], broker.Cluster{Seat: seat, Servers: servers}))
	}
	eventually(t, "three current replicas", func() bool {
		return !slices.ContainsFunc(c.nodes, func(n *node) bool { return !n.Replicated() || !n.Current() })
	})
	return c
}

func (c *trio) leader() (seat int) {
	eventually(c.T, "a leader", func() bool {
		seat = slices.IndexFunc(c.nodes, (*node).leads)
		return seat >= 0
	})
	return seat
}

func (c *trio) start(seat int) {
	c.nodes[seat] = start(c.T, c.nodes[seat].Dir, c.networks[seat], broker.Cluster{})
}

// commit adds records, and waits until the machines and replicas in some seats have them.
func (c *trio) commit(records []string, seats ...int) {
	leader := c.nodes[c.leader()]
	leader.addAll(c.T, records)
	for _, seat := range seats {
		eventually(c.T, "a server to have every record", func() bool {
			status := c.nodes[seat].Status()
			return min(status.Applied, status.Stored) == leader.Status().Applied
		})
	}
}

// The stores are put as quick restarts in turn leave them. One server has the longest Raft log, but not the messages that
// its snapshot stands for, and only a leader sends those. Another missed the last records, so the first will not vote for it.
func TestTwoServersElectALeaderThoughOneIsStuck(t *testing.T) {
	t.Parallel()
	c, records := newTrio(t), numbered(9)
	first := c.leader()
	c.commit(records[:2], 0, 1, 2)
	c.nodes[first].stop()
	gone := slices.IndexFunc(c.nodes, func(n *node) bool { return n.Status().Leading })
	if gone < 0 {
		t.Fatal("the leader stopped before another led")
	}
	stuck, late := first, 3-first-gone
	messages, earlier := filepath.Dir(blocks(c.nodes[stuck].Dir)[0]), filepath.Join(t.TempDir(), "msgs")
	must(0, os.CopyFS(earlier, os.DirFS(messages)))
	c.start(stuck)
	c.commit(records[2:4], 0, 1, 2)
	c.nodes[late].stop()
	c.commit(records[4:6], stuck)
	c.nodes[stuck].stop()
	c.nodes[gone].stop()
	must(0, errors.Join(os.RemoveAll(messages), os.Rename(earlier, messages)))

	c.start(stuck)
	c.start(late)
	eventually(t, "the replica to be stuck", func() bool { return c.nodes[stuck].Broker.Replica(streamName).Paused })
	if c.nodes[stuck].Current() {
		t.Error("a stuck replica is called current")
	}
	c.commit(records[6:], stuck, late)
	c.start(gone)
	c.commit(nil, gone)
	for _, n := range c.nodes {
		n.mustHold(t, records)
	}
}

// picky is a list that fails at some records: once with ErrReload, and always at one that it does not know.
type picky struct {
	*list
	reloaded bool
}

func (p *picky) Apply(record []byte) error {
	if string(record) == "unknown" {
		return errors.New("no such event")
	}
	err := p.list.Apply(record)
	if string(record) == "poison" && !p.reloaded {
		p.reloaded = true
		return ErrReload
	}
	return err
}

func TestAFollowerReloadsWhenAskedAndStopsAtAnUnknownRecord(t *testing.T) {
	t.Parallel()
	c, records := newTrio(t), []string{"first", "poison", "next"}
	seat := (c.leader() + 1) % 3
	c.nodes[seat].stop()
	follower := startWith(t, c.nodes[seat].Dir, c.networks[seat], broker.Cluster{}, func(l *list) Machine { return &picky{list: l} })
	c.nodes[seat] = follower
	eventually(t, "the follower to be current", follower.Current)
	c.commit(records, seat)
	follower.mustHold(t, records)

	c.commit([]string{"unknown"})
	eventually(t, "the follower to stop", func() bool { return len(follower.exited) > 0 })
	if err := <-follower.exited; err == nil || !regexp.MustCompile(`record \d+ .*no such event`).MatchString(err.Error()) {
		t.Errorf("got %v, want the record and the cause", err)
	}
	follower.stop()
	c.commit([]string{"the others go on"}, (seat+1)%3, (seat+2)%3)
	follower.mustHold(t, records)
}

func TestVerdicts(t *testing.T) {
	leading := func(applied uint64) []Status { return []Status{{Up: true, Leading: true, Applied: applied, Epoch: 1}} }
	following := func(applied uint64) []Status { return []Status{{Up: true, Applied: applied}} }
	inStep := func(last uint64) broker.Replica { return broker.Replica{Last: last, InStep: true} }
	paused, at9 := broker.Replica{Last: 5, Paused: true}, Status{Up: true, Applied: 9}
	for name, test := range map[string]struct {
		seen func(second uint64) sight
		// The first second at which each verdict is given, or -1.
		current, stuck, yield int
	}{
		"a follower":                    {func(uint64) sight { return sight{at9, inStep(9), false, leading(9)} }, 0, -1, -1},
		"a follower that has no leader": {func(uint64) sight { return sight{at9, inStep(9), false, following(9)} }, -1, -1, -1},
		"a follower just behind a busy leader": {func(s uint64) sight {
			return sight{Status{Applied: 9 + s}, inStep(9 + s), false, leading(10 + s)}
		}, 1, -1, -1},
		"a follower far behind": {func(s uint64) sight {
			return sight{Status{Applied: 9 + s}, inStep(9 + s), false, leading(20 + s)}
		}, -1, -1, -1},
		"a machine ahead of its replica":  {func(uint64) sight { return sight{at9, inStep(5), false, leading(9)} }, -1, 21, -1},
		"a replica ahead of its machine":  {func(uint64) sight { return sight{at9, inStep(12), false, leading(12)} }, -1, -1, -1},
		"paused under a leader":           {func(uint64) sight { return sight{at9, paused, false, leading(9)} }, -1, 21, -1},
		"paused with no leader":           {func(uint64) sight { return sight{at9, paused, false, following(1)} }, -1, 4, -1},
		"paused and alone":                {func(uint64) sight { return sight{at9, paused, false, nil} }, -1, -1, -1},
		"elected, and unable to lead":     {func(uint64) sight { return sight{at9, inStep(9), true, following(9)} }, -1, -1, 11},
		"elected, and ahead of the other": {func(uint64) sight { return sight{at9, inStep(9), true, following(8)} }, -1, -1, -1},
	} {
		var j judge
		var verdicts []verdict
		for second := range uint64(60) {
			verdicts = append(verdicts, j.weigh(time.Unix(1e9+int64(second), 0), test.seen(second)))
		}
		got := [3]int{
			slices.IndexFunc(verdicts, func(v verdict) bool { return v.current }),
			slices.IndexFunc(verdicts, func(v verdict) bool { return v.stuck }),
			slices.IndexFunc(verdicts, func(v verdict) bool { return v.yield }),
		}
		if want := [3]int{test.current, test.stuck, test.yield}; got != want {
			t.Errorf("%s: current, stuck and yields at seconds %v, want %v", name, got, want)
		}
	}
}

func TestANewerPeerIsNotMisread(t *testing.T) {
	newer := Status{Up: true, Leading: true, Current: true, Applied: 9, Format: 7, Build: "9.0.0", Version: peerVersion + 1}
	if got, want := readStatus(wire.Encode(newer)), (Status{Up: true, Format: 7, Build: "9.0.0", Version: peerVersion + 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	n := alone(t, t.TempDir())
	for version, wantsCopy := range map[int]bool{0: true, peerVersion: true, peerVersion + 1: false} {
		asked := wire.Encode(question{Version: version})
		if refused := errors.Is(checkQuestion(asked), durable.ErrNewer); refused == wantsCopy {
			t.Errorf("version %d: refused is %t", version, refused)
		}
		piece := must(n.stream.conn.Request(peerSubject("copy", 0), asked, time.Minute))
		if copied := len(piece.Data) > 0; copied != wantsCopy {
			t.Errorf("version %d: copied is %t", version, copied)
		}
		_ = piece.Respond(nil)
	}
}
