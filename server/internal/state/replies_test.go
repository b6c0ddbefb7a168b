package state

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/kerf-hpc/kerf/internal/api"
)

func TestAReplyIsRecalledOrItsStampIsTooOld(t *testing.T) {
	type given struct {
		at    int64
		stamp api.Stamp
	}
	for seed := range uint64(6) {
		random, c := rand.New(rand.NewPCG(seed, 0)), newCluster(t, "")
		clockJumps, now := seed%2 == 1, int64(1_000_000)
		var all []given
		for i := range 300 {
			now += random.Int64N(4)
			switch chance := random.IntN(30); {
			case chance == 0:
				c.State = c.reloaded()
			case chance == 1:
				now += 100
				c.Apply(Event{Time: now})
			case chance == 2 && clockJumps:
				now += random.Int64N(20_000) - 10_000
			}
			all = append(all, given{now, c.Stamp()})
			c.Remember(now, "alice", fmt.Sprint(i), make([]byte, 1+random.IntN(20_000)))
			for then, g := range all {
				recalled := c.Recall("alice", fmt.Sprint(then)) != nil
				if recalled != c.RecallsAllSince(g.stamp) || !recalled && !clockJumps && now-g.at <= replySeconds {
					t.Fatalf("seed %d: after %d s reply %d of %d is recalled: %t", seed, now-g.at, then, i, recalled)
				}
			}
		}
		c.replies = c.replies.aged(now + 100_000)
		if !c.replies.settled() || c.RecallsAllSince(all[0].stamp) || c.reloaded().Stamp().Next != 301 {
			t.Errorf("seed %d: %d bytes of replies stay, with the stamp %v", seed, c.replies.size(), c.Stamp())
		}
	}
}

func TestAQuietClusterKeepsAReplyForAnyTime(t *testing.T) {
	c := newCluster(t, "")
	for day := range int64(1000) {
		c.Remember(c.now+day*86400, "alice", fmt.Sprint(day), []byte("17.head"))
	}
	if c.Recall("alice", "0") == nil || len(c.replies) != 1 {
		t.Errorf("of %d bundles, the first reply is %q", len(c.replies), c.Recall("alice", "0"))
	}
}

func TestNoStampOutlivesARestore(t *testing.T) {
	c := newCluster(t, "")
	before, backup := c.Stamp(), c.reloaded()
	c.Remember(c.now, "alice", "discarded", []byte("1.head"))
	after := c.Stamp()
	if backup.RecallsAllSince(after) {
		t.Error("a state knows what came after it")
	}
	backup.NoteRestore(c.now, c.now)
	backup.Remember(c.now, "alice", "other", []byte("2.head"))
	if backup.RecallsAllSince(before) || backup.RecallsAllSince(after) || !backup.RecallsAllSince(backup.Stamp()) {
		t.Error("stamps from before the restore and after it are not told apart")
	}
}

func TestFormat1KeepsRepliesByTimeAlone(t *testing.T) {
	c := newCluster(t, "")
	c.format = 1
	c.Remember(c.now, "alice", "old", []byte("1.head"))
	c.Remember(c.now+50, "alice", "recent", []byte("2.head"))
	if !c.Stamp().IsZero() || c.replies[0].numbered() || c.Recall("alice", "old") != nil {
		t.Errorf("it has the stamp %v and the replies %+v", c.Stamp(), c.replies)
	}
	c.Upgrade(c.now + 51)
	stamp := c.Stamp()
	c.Remember(c.now+51, "alice", "new", []byte("3.head"))
	if c.Recall("alice", "recent") == nil || !c.RecallsAllSince(stamp) {
		t.Error("the upgrade lost a reply")
	}
}
