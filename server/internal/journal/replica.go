package journal

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/kerf-hpc/kerf/server/internal/broker"
)

const (
	tendEvery = 200 * time.Millisecond
	// mostLag is how far a current replica may be behind. A follower hears of a commit only with the next heartbeat.
	mostLag = 5 * time.Second
	// pausedPatience is how long a paused replica waits for its messages while no server leads.
	pausedPatience = 3 * time.Second
	// stuckPatience is how long a replica may stand still for any other reason. It doubles with each mending that does not help.
	stuckPatience, longestStuckPatience = 20 * time.Second, 5 * time.Minute
	// electedPatience is how long an elected server may take to begin its epoch, if another could.
	electedPatience = 10 * time.Second
)

// replica is what tend has found out about this server's own copy of the stream. What the machine has
// applied says nothing about it, since any server may answer the machine's reads.
type replica struct {
	stored  atomic.Uint64
	current atomic.Bool
	stuck   atomic.Bool
}

// Current reports whether this server leads, or could take over: its own replica and its machine keep up with a leader.
func (j *Journal) Current() bool {
	return j.leading.Load() || j.loaded.Load() && j.replica.current.Load()
}

// tend watches the replica until ctx ends.
func (j *Journal) tend(ctx context.Context) {
	var verdicts judge
	for ; ctx.Err() == nil; pause(ctx, tendEvery) {
		mode := j.currentMode()
		if !mode.Cluster.Replicated() || mode.Seed {
			continue
		}
		seen := sight{others: j.others(ctx), self: j.Status(), replica: j.Broker.Replica(streamName), elected: j.Broker.Leads(streamName)}
		verdict := verdicts.weigh(time.Now(), seen)
		j.replica.stored.Store(seen.replica.Last)
		j.replica.current.Store(verdict.current)
		if verdict.stuck || seen.replica.InStep && verdict.current {
			j.replica.stuck.Store(verdict.stuck)
		}
		if verdict.yield {
			j.Log.Warn("this server was elected but cannot lead, and lets another")
			j.Broker.StepDown(streamName)
		}
	}
}

// sight is one look at this server and at the others that answer.
type sight struct {
	self    Status
	replica broker.Replica
	elected bool
	others  []Status
}

// leader returns the server that leads in the newest epoch. One that was deposed takes a while to notice.
func (s sight) leader() (leader Status) {
	for _, server := range append([]Status{s.self}, s.others...) {
		if server.Leading && server.Epoch >= leader.Epoch {
			leader = server
		}
	}
	return leader
}

// furthest returns the last record that another server has applied.
func (s sight) furthest() (sequence uint64) {
	for _, other := range s.others {
		sequence = max(sequence, other.Applied)
	}
	return sequence
}

type verdict struct {
	current bool
	stuck   bool // the replica needs mending
	yield   bool // this server was elected, and keeps another from leading
}

// judge turns a series of sights into verdicts.
//
// Under load a follower never has the leader's very last record. So it is given a goal, the leader's last record
// at some moment, and once it has that, it is known to have all that the leader had then.
type judge struct {
	goal    uint64 // 0 while there is none
	goalSet time.Time
	hadAll  time.Time

	stored   uint64
	moved    time.Time // when the replica last was well or made progress
	hopeful  time.Time // when it last moved, or had a leader to wait for
	patience time.Duration

	blameless time.Time // when this server last led, or stood in no other's way
}

func (j *judge) weigh(now time.Time, seen sight) verdict {
	return verdict{stuck: j.stuck(now, seen), current: j.current(now, seen), yield: j.yield(now, seen)}
}

func (j *judge) current(now time.Time, seen sight) bool {
	leader := seen.leader()
	if j.goal == 0 && leader.Leading {
		j.goal, j.goalSet = leader.Applied, now
	}
	if j.goal > 0 && min(seen.replica.Last, seen.self.Applied) >= j.goal {
		j.goal, j.hadAll = 0, j.goalSet
	}
	return leader.Leading && seen.replica.InStep && now.Sub(j.hadAll) < mostLag
}

func (j *judge) stuck(now time.Time, seen sight) bool {
	well := seen.replica.InStep && seen.replica.Last >= j.goal
	if well || j.patience == 0 {
		j.patience = stuckPatience
	}
	if well || len(seen.others) == 0 || seen.replica.Last != j.stored || j.moved.IsZero() {
		j.stored, j.moved = seen.replica.Last, now
	}
	// Only a leader sends the missing messages, and this replica's vote may be what keeps one from being elected.
	deadlocked := seen.replica.Paused && !seen.leader().Leading && max(seen.self.Applied, seen.furthest()) > seen.replica.Last
	if !deadlocked || j.moved.After(j.hopeful) {
		j.hopeful = now
	}
	switch {
	case now.Sub(j.moved) > j.patience:
		j.patience = min(2*j.patience, longestStuckPatience)
	case now.Sub(j.hopeful) <= pausedPatience:
		return false
	}
	j.moved = now
	return true
}

func (j *judge) yield(now time.Time, seen sight) bool {
	inTheWay := seen.elected && !seen.self.Leading && seen.furthest() >= max(seen.self.Applied, 1)
	overdue := inTheWay && !j.blameless.IsZero() && now.Sub(j.blameless) > electedPatience
	if !inTheWay || overdue || j.blameless.IsZero() {
		j.blameless = now
	}
	return overdue
}
